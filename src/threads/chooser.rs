//! Choosing between one thread and several by the times that they take.
//!
//! Whether a second thread repays a short pass depends on how far apart the cores are and on what
//! else they run, which no formula knows. The choice cannot change a result.

use std::time::{Duration, Instant};

use super::{MIN_WORK_PER_THREAD, Threads};

/// After a change, this many passes move the weights between caches, and are not counted.
const SETTLING_PASSES: usize = 2;
/// A trial is the median of this many passes.
const TIMED_PASSES: usize = 5;
/// A pass this long on several threads dwarfs the cost of sharing it, so one thread is not tried.
const LONG_PASS: Duration = Duration::from_millis(2);
/// Trials are so far apart that they cost about one part in this many.
const TIME_PER_TRIAL_COST: f64 = 300.0;
/// The first choice, and one that differs from the last, is checked after this many passes.
const MIN_PASSES_BETWEEN_TRIALS: u32 = 100;

/// Times similar passes now and then, on all the threads allowed and on one, and takes the faster.
#[derive(Clone, Debug, Default)]
pub(crate) struct ThreadChooser {
    /// The work and the limit on threads that the choice was made for.
    situation: (u64, usize),
    chose_one: Option<bool>,
    passes_until_trial: u32,
    /// The passes of the trial under way: first on several threads, then on one.
    passes: usize,
    times: [[Duration; TIMED_PASSES]; 2],
}

impl ThreadChooser {
    /// Runs a pass of about `work` multiplications on the threads that it chooses.
    #[inline]
    pub fn run<R>(&mut self, limit: Threads, work: u64, pass: impl FnOnce(Threads) -> R) -> R {
        // Products with few rows share out their weights, and so use threads for less work.
        let may_share = limit.count() > 1 && work >= (MIN_WORK_PER_THREAD / 8) as u64;
        let (threads, start) = if may_share { self.next_pass(limit, work) } else { (limit, None) };
        let result = pass(threads);
        if let Some(start) = start {
            self.record(start.elapsed());
        }
        result
    }

    /// Returns the threads for the next pass, and the time of its start if it belongs to a trial.
    fn next_pass(&mut self, limit: Threads, work: u64) -> (Threads, Option<Instant>) {
        let (known_work, known_limit) = self.situation;
        let is_similar =
            limit.count() == known_limit && work.max(known_work) / 2 < work.min(known_work);
        if !is_similar {
            // An odd pass, such as a short last batch, is no reason to forget the choice.
            if self.chose_one.is_some()
                && self.passes_until_trial > 0
                && limit.count() == known_limit
            {
                self.passes_until_trial -= self.passes_until_trial.div_ceil(8);
                return (limit, None);
            }
            *self = Self { situation: (work, limit.count()), ..Self::default() };
        }
        let is_trial = self.passes_until_trial == 0;
        self.passes_until_trial = self.passes_until_trial.saturating_sub(1);
        let uses_one = if is_trial {
            self.passes >= SETTLING_PASSES + TIMED_PASSES
        } else {
            self.chose_one == Some(true)
        };
        (if uses_one { Threads::ONE } else { limit }, is_trial.then(Instant::now))
    }

    fn record(&mut self, time: Duration) {
        const HALF: usize = SETTLING_PASSES + TIMED_PASSES;
        if let Some(place) = (self.passes % HALF).checked_sub(SETTLING_PASSES) {
            self.times[self.passes / HALF][place] = time;
        }
        self.passes += 1;
        let [several, one] =
            self.times.map(|mut times| *times.select_nth_unstable(TIMED_PASSES / 2).1);
        if self.passes == HALF && several > LONG_PASS {
            self.choose(false, 0.0);
        } else if self.passes == 2 * HALF {
            let excess = one.abs_diff(several).div_duration_f64(one.min(several));
            self.choose(one < several, HALF as f64 * excess);
        }
    }

    /// Ends a trial that cost as much as `wasted` passes.
    fn choose(&mut self, one: bool, wasted: f64) {
        let is_confirmed = self.chose_one.replace(one) == Some(one);
        let passes = if is_confirmed { (wasted * TIME_PER_TRIAL_COST) as u32 } else { 0 };
        self.passes = 0;
        self.passes_until_trial = passes.max(MIN_PASSES_BETWEEN_TRIALS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many of 10,000 passes ran on one thread, given the microseconds of each kind.
    fn passes_on_one(chooser: &mut ThreadChooser, one: u64, several: u64) -> usize {
        let pass = |_: &usize| {
            let (threads, start) = chooser.next_pass(Threads(2), 1 << 20);
            let is_one = threads.count() == 1;
            if start.is_some() {
                chooser.record(Duration::from_micros(if is_one { one } else { several }));
            }
            is_one
        };
        (0..10_000).filter(pass).count()
    }

    #[test]
    fn it_settles_on_the_faster_and_follows_a_change() {
        let chooser = &mut ThreadChooser::default();
        assert!(passes_on_one(chooser, 100, 60) < 100);
        assert!(passes_on_one(chooser, 100, 150) > 8_000);
        assert!(passes_on_one(chooser, 100, 150) > 9_900);
        assert_eq!(passes_on_one(&mut ThreadChooser::default(), 9_000, 5_000), 0);
    }
}
