//! Finding out that a schedule runs out long before its call of `fit` does.

use crate::error::{Error, Result};
use crate::optim::Schedule;
use crate::train::progress::Progress;
use crate::train::settings::Settings;

/// The schedule is looked up at no more than this many steps, which are evenly spaced.
const MAX_SAMPLES: u64 = 1_000;
/// Fewer steps say too little, since a warm-up may start at 0.
const MIN_STEPS_TAKEN: u64 = 10;

/// The steps of one call of `fit`, which are counted from its first.
pub(super) struct Timetable<'a> {
    schedule: &'a Schedule,
    steps_before: u64,
    epochs_before: u64,
    steps_per_epoch: u64,
    planned_steps: u64,
}

impl<'a> Timetable<'a> {
    pub fn new(
        schedule: &'a Schedule,
        progress: &Progress,
        settings: &Settings,
        rows: usize,
    ) -> Self {
        let earlier_epochs = &progress.epochs[..progress.call.first_epoch];
        let steps_per_epoch = rows.div_ceil(settings.step_rows()) as u64;
        Self {
            schedule,
            steps_before: earlier_epochs.last().map_or(0, |epoch| epoch.steps),
            epochs_before: earlier_epochs.len() as u64,
            steps_per_epoch,
            planned_steps: steps_per_epoch.saturating_mul(settings.epochs as u64),
        }
    }

    /// Refuses a call that would take most of its steps after the schedule has run out.
    pub fn check_plan(&self) -> Result<()> {
        if !self.is_mostly_idle(self.planned_steps) {
            return Ok(());
        }
        let cure = if self.schedule.is_per_epoch() {
            "its `per_epoch` lengths count the epochs of all calls, so lengthen it or train for fewer"
        } else {
            "it counts the steps of all calls, so lengthen it or make it count epochs with `per_epoch`"
        };
        Err(Error::invalid(format!(
            "the schedule leaves the learning rate at or next to 0 for most of this call's {} steps: {cure}",
            self.planned_steps
        )))
    }

    /// Refuses such a call once most of the steps that it has taken were idle too. This is for a call
    /// that may end early, and so may never get that far.
    pub fn check_so_far(&self, steps: u64) -> Result<()> {
        let taken = steps.saturating_sub(self.steps_before);
        let has_stalled =
            taken >= MIN_STEPS_TAKEN && self.is_idle(taken) && self.is_mostly_idle(taken);
        if has_stalled { self.check_plan() } else { Ok(()) }
    }

    fn is_mostly_idle(&self, steps: u64) -> bool {
        let samples = steps.min(MAX_SAMPLES);
        let step_at =
            |sample: u64| (u128::from(sample) * u128::from(steps) / u128::from(samples)) as u64;
        let idle = (0..samples).filter(|&sample| self.is_idle(step_at(sample))).count();
        2 * idle as u64 > samples
    }

    fn is_idle(&self, step: u64) -> bool {
        let steps = self.steps_before.saturating_add(step);
        let epochs = self.epochs_before.saturating_add(step / self.steps_per_epoch);
        self.schedule.has_run_out(self.schedule.time(steps, epochs))
    }
}
