//! The training loop: epochs of steps.

mod timetable;

use std::time::Instant;

use timetable::Timetable;

use super::checkpoint::{Checkpoints, Start};
use super::metric::{Metric, score};
use super::objective::Ratio;
use super::problem::Problem;
use super::progress::{PartialEpoch, TrainState};
use super::report::{Callback, Control, Epoch, Evaluation, Event, History, LossTerm, Step};
use super::settings::Settings;
use super::step::{StepOutcome, Stepper};
use crate::error::{Error, Result, require};
use crate::network::Network;
use crate::optim::{NonFinite, Sealed};
use crate::random::{Key, Purpose};

/// Scores that differ by less than this share may come from other kernels alone.
const SAME_SCORE: f64 = 1e-5;

/// The epochs of one call of `fit`.
pub(super) struct EpochLoop<'r, 'a> {
    pub network: &'r mut Network,
    pub state: &'r mut TrainState<'a>,
    pub stepper: Stepper<'r>,
    pub validation: Option<Problem<'r>>,
    pub metric: Option<&'r mut Metric<'a>>,
    pub settings: &'r Settings,
    pub checkpoints: &'r Checkpoints,
    pub callbacks: &'r mut [Callback<'a>],
    /// The rows of the epoch under way.
    pub order: Vec<u32>,
    pub notices: Vec<String>,
    /// Whether any rank has a callback for epochs.
    pub has_epoch_callback: bool,
}

impl EpochLoop<'_, '_> {
    pub fn finish_call(mut self, start: Start) -> Result<History> {
        if !self.settings.may_end_early()
            && !self.state.progress.call_is_over(self.settings.epochs, None)
        {
            self.timetable().check_plan()?;
        }
        if start == Start::Resumed {
            self.measure_again()?;
        }
        let prints = self.stepper.cluster.ranks.rank() == 0;
        self.tell(&Event::Start { prints, steps: self.state.progress.steps })?;
        let history = self.epochs();
        self.tell(&Event::End)?;
        history
    }

    fn timetable(&self) -> Timetable<'_> {
        let TrainState { schedule, progress, .. } = &*self.state;
        Timetable::new(schedule, progress, self.settings, self.stepper.problem.loader.data.rows())
    }

    fn epochs(&mut self) -> Result<History> {
        let Settings { epochs, patience, .. } = *self.settings;
        self.stepper.memory.lone_rows = 0;
        let mut control = self.report_epoch()?;
        while control == Control::Continue && !self.state.progress.call_is_over(epochs, patience) {
            control = self.epoch()?;
        }
        let progress = &mut self.state.progress;
        let mut notices = std::mem::take(&mut self.notices);
        let interrupted = !progress.call_is_over(epochs, patience);
        let best_epoch =
            if interrupted { None } else { progress.hand_over_weights(&mut self.network.graph) };
        if !interrupted && self.checkpoints.path().is_some() {
            progress.end_call(epochs, best_epoch);
        }
        if let lone @ 1.. = self.stepper.memory.lone_rows {
            notices.push(format!(
                "{lone} batches had only one row with a weight, and were left out because BatchNorm needs two"
            ));
        }
        Ok(History { epochs: progress.epochs.share(), best_epoch, interrupted, notices })
    }

    /// Finds out whether the score still means what it did when the checkpoint was written. If not,
    /// early stopping and plateaus must not compare with the old figures.
    fn measure_again(&mut self) -> Result<()> {
        let differs = |old: f64, new: f64| (old - new).abs() > SAME_SCORE * old.abs();
        let epochs = self.state.progress.epochs.len();
        let Some(last) = self.state.progress.epochs.last().cloned() else { return Ok(()) };
        let mut changed = false;
        if let Some(mut best) = self.state.progress.call.best.take() {
            best.weights.swap_with(&mut self.network.graph);
            let measured = self.measure(&mut last.clone());
            best.weights.swap_with(&mut self.network.graph);
            if let Ok(score) = measured
                && differs(best.score, score)
            {
                best.score = score;
                best.waits_from = epochs;
                changed = true;
            }
            self.state.progress.call.best = Some(best);
            measured?;
        }
        let TrainState { progress, schedule, .. } = &*self.state;
        let has_last_epochs_weights =
            progress.current.rows_done == 0 && epochs > progress.call.first_epoch;
        if has_last_epochs_weights && (changed || schedule.plateau.best.is_some()) {
            self.with_average(|this| {
                let now = this.measure(&mut last.clone())?;
                changed |= differs(score(&last, this.metric.as_deref()), now);
                if changed && this.settings.patience.is_some() {
                    this.state.progress.keep_if_best(&this.network.graph, now)?;
                }
                Ok(())
            })?;
        }
        if changed {
            let plateau = &mut self.state.schedule.plateau;
            plateau.best = None;
            plateau.waited = 0;
            let notice = "the loss, the metric or the validation data is not the checkpoint's, so the best was measured again";
            self.notices.push(notice.to_owned());
        }
        Ok(())
    }

    fn epoch(&mut self) -> Result<Control> {
        self.start_epoch()?;
        let mut control = Control::Continue;
        while control == Control::Continue
            && self.state.progress.current.rows_done < self.order.len()
        {
            let start = Instant::now();
            let step = self.step()?;
            self.state.progress.current.seconds += start.elapsed().as_secs_f64();
            if self.checkpoints.is_due(&self.state.progress) {
                self.check_weights()?;
                self.write_checkpoint()?;
            }
            control = self.ask(&Event::Step(&step))?;
        }
        self.check_weights()?;
        if self.state.progress.current.rows_done == self.order.len() {
            self.with_average(Self::end_epoch)?;
        }
        self.write_checkpoint()?;
        Ok(control.or(self.report_epoch()?))
    }

    /// Tells the callbacks of the last epoch, unless they have heard of it. The checkpoint is written
    /// before and after, so that a run which dies in a callback repeats only that.
    fn report_epoch(&mut self) -> Result<Control> {
        let progress = &self.state.progress;
        let Some(epoch) = progress.epochs.last().filter(|_| progress.epoch_is_unreported).cloned()
        else {
            return Ok(Control::Continue);
        };
        let control = self.with_average(|this| this.ask(&Event::Epoch(&epoch)))?;
        self.state.progress.epoch_is_unreported = false;
        self.write_checkpoint()?;
        Ok(control)
    }

    /// The order is a function of the seed and the epoch, so an epoch can go on from any row.
    fn start_epoch(&mut self) -> Result<()> {
        let epoch = self.state.progress.epochs.len() as u64;
        let key = self
            .settings
            .shuffle
            .then(|| Key::new(self.settings.seed, Purpose::Shuffle).child(epoch));
        self.stepper.problem.loader.data.epoch_order(
            &mut self.order,
            key,
            self.settings.step_rows(),
        )?;
        let current = &mut self.state.progress.current;
        let targets = self.stepper.problem.terms.len();
        if !current.is_of(self.order.len(), targets) {
            *current = PartialEpoch::new(self.order.len(), targets);
        }
        Ok(())
    }

    fn step(&mut self) -> Result<Step> {
        let progress = &self.state.progress;
        let steps = progress.steps;
        let epochs = progress.epochs.len();
        let learning_rate =
            self.state.schedule.rate_after(self.state.optimizer.learning_rate(), steps, epochs);
        require::non_negative("the scheduled learning rate", learning_rate)?;
        if self.settings.may_end_early() {
            self.timetable().check_so_far(steps)?;
        }
        let span = self.stepper.steps().batch_at(progress.current.rows_done, self.order.len());
        let graph = &mut self.network.graph;
        let rows = &self.order[span.clone()];
        let StepOutcome { loss, gradient_norm } =
            self.stepper.step(graph, self.state, rows, learning_rate)?;

        let progress = &mut self.state.progress;
        let memory = &*self.stepper.memory;
        let current = &mut progress.current;
        current.losses.iter_mut().zip(&memory.losses).for_each(|(total, &loss)| total.add(loss));
        current
            .plain_sums
            .iter_mut()
            .zip(&memory.plain_sums)
            .for_each(|(total, sum)| *total += sum);
        if let Some(norm) = gradient_norm {
            current.gradient_norms.add(Ratio { sum: norm, denominator: 1.0 });
        }
        current.multiplications = current.multiplications.saturating_add(memory.multiplications);
        progress.steps = steps + 1;
        current.rows_done = span.end;
        current.learning_rate = learning_rate;
        let rows_per_epoch = current.rows;
        if let Some(decay) = self.settings.average_decay {
            progress.update_average(graph, decay)?;
        }
        Ok(Step {
            step: steps + 1,
            epoch: epochs + 1,
            rows_done: span.end,
            rows_per_epoch,
            loss,
            gradient_norm,
            learning_rate,
        })
    }

    /// Runs `action` while the network holds the average of its weights, if there is one.
    fn with_average<R>(&mut self, action: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let swap = |this: &mut Self| {
            if let Some(average) = &mut this.state.progress.average {
                average.weights.swap_with(&mut this.network.graph);
            }
        };
        swap(self);
        let outcome = action(self);
        swap(self);
        outcome
    }

    fn end_epoch(&mut self) -> Result<()> {
        let progress = &self.state.progress;
        let PartialEpoch { rows, ref losses, learning_rate, seconds, multiplications, .. } =
            progress.current;
        let term = |index| LossTerm {
            name: self.stepper.problem.term_name(index),
            loss: progress.current.plain_mean(index),
            validation_loss: None,
        };
        let norms = progress.current.gradient_norms;
        let mut epoch = Epoch {
            epoch: progress.epochs.len() + 1,
            steps: progress.steps,
            rows,
            loss: self.stepper.problem.loss(losses),
            terms: (0..losses.len()).map(term).collect(),
            gradient_norm: (norms.denominator > 0.0).then(|| norms.mean()),
            validation: None,
            metric: None,
            learning_rate,
            seconds,
            multiplications,
        };
        let score = self.measure(&mut epoch)?;
        self.tell(&Event::Measured(&epoch))?;
        let TrainState { progress, schedule, .. } = &mut *self.state;
        progress.current = PartialEpoch::default();
        progress.epochs.push(epoch);
        progress.epoch_is_unreported = self.has_epoch_callback;
        schedule.observe(score);
        if self.settings.patience.is_some() {
            progress.keep_if_best(&self.network.graph, score)?;
        }
        Ok(())
    }

    /// Writes how the network does now into `epoch`, and returns its score.
    fn measure(&mut self, epoch: &mut Epoch) -> Result<f64> {
        epoch.validation = self.validate(&mut epoch.terms)?;
        let ranks = self.stepper.cluster.ranks;
        let metric = self.metric.as_deref_mut().zip(epoch.validation.as_ref());
        epoch.metric = metric
            .map(|(metric, validation)| metric.of(validation, self.network, ranks))
            .transpose()?;
        Ok(score(epoch, self.metric.as_deref()))
    }

    /// Measures the validation rows, and notes their loss in each of these terms.
    fn validate(&mut self, terms: &mut [LossTerm]) -> Result<Option<Evaluation>> {
        let (Some(problem), graph) = (&self.validation, &self.network.graph) else {
            return Ok(None);
        };
        let ranks = self.stepper.cluster.ranks;
        let memory = &mut *self.stepper.memory;
        let mut measure = || {
            let size = problem.evaluation_rows(graph, memory, self.settings.batch_size)?;
            let rows = problem.loader.data.own_rows();
            problem.measure(graph, memory, &rows.part(ranks.share_batches(rows.len(), size)), size)
        };
        let mut totals = measure().map_err(|error| error.within("validation"))?;
        ranks.sum_ratios(&mut totals)?;
        let evaluation = problem.evaluation(&totals).map_err(|error| error.within("validation"))?;
        if !evaluation.loss.is_finite() {
            return Err(self.diverged("the validation loss".to_owned()));
        }
        // The validation data may name its targets in another order, or have only some.
        for (index, total) in totals[..problem.terms.len()].iter().enumerate() {
            let name = problem.term_name(index);
            if let Some(term) = terms.iter_mut().find(|term| term.name == name) {
                term.validation_loss = (total.denominator > 0.0).then(|| total.mean());
            }
        }
        Ok(Some(evaluation))
    }

    fn write_checkpoint(&mut self) -> Result<()> {
        if self.checkpoints.path().is_some() {
            self.stepper.cluster.join_moments(&mut *self.state.optimizer)?;
        }
        self.checkpoints.write(self.network, self.state, self.settings)
    }

    /// An overflow in the last update shows in no loss yet.
    fn check_weights(&mut self) -> Result<()> {
        let graph = &self.network.graph;
        let optimizer = &mut self.state.optimizer;
        // A moment that is infinite would keep its weight from ever moving again.
        let checks_moments = optimizer.is_elementwise(Sealed);
        let names = &graph.wiring.param_names;
        let quantity = match optimizer.state_mut().first_non_finite(graph.params(), checks_moments)
        {
            None => return Ok(()),
            Some(NonFinite::Values(index)) => format!("parameter `{}`", names[index]),
            Some(NonFinite::Moment(index)) => {
                format!("the optimizer's moment of `{}`, after a huge gradient,", names[index])
            }
        };
        Err(self.diverged(quantity))
    }

    fn diverged(&self, quantity: String) -> Error {
        let progress = &self.state.progress;
        Error::Diverged {
            step: progress.steps,
            epoch: progress.epochs.len() + 1,
            quantity,
            checkpoint: None,
        }
    }

    /// Returns the answer of the callbacks of all ranks, and remembers if that is to finish.
    fn ask(&mut self, event: &Event<'_>) -> Result<Control> {
        let control = self.stepper.cluster.ranks.vote(self.tell(event)?)?;
        self.state.progress.call.is_finished |= control == Control::Finish;
        Ok(control)
    }

    /// Every callback hears of the event, even if one before it stops the run.
    fn tell(&mut self, event: &Event<'_>) -> Result<Control> {
        let mut control = Control::Continue;
        for callback in &mut *self.callbacks {
            control = control.or(callback(event, self.network)?);
        }
        Ok(control)
    }
}
