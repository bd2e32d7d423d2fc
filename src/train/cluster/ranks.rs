//! The processes of a job, and the small sums that they exchange.
//!
//! A rank that fails just returns its error, as far as [`Ranks::together`], which answers the next
//! roll call with it. Every exchange that follows anything fallible starts with a roll call, so the
//! other ranks learn of the failure there and never wait for data that will not come.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::train::objective::Ratio;
use crate::train::report::Control;

/// MPI counts the values of a message in an `i32`.
pub(crate) const LONGEST_MESSAGE: usize = 1 << 30;

/// The collective operations. Every rank makes the same calls in the same order.
pub(crate) trait World: Sync {
    fn begin_call(&self) -> Result<()>;

    fn end_call(&self);

    /// Kills every rank.
    fn abort(&self) -> !;

    fn rank(&self) -> usize;

    fn count(&self) -> usize;

    /// Fails on every rank if any has failed or ended, and goes on failing until the call ends.
    fn roll_call(&self, failure: Option<&Error>) -> Result<()>;

    fn broadcast(&self, from: usize, bytes: &mut Vec<u8>);

    fn sum_numbers(&self, own: &[f64], sums: &mut [f64]);

    fn sum_values(&self, own: &[f32], sums: &mut [f32]);

    /// Sends to one rank while it receives from another.
    fn send_receive(&self, sent: &[f32], to: usize, received: &mut [f32], from: usize);
}

/// Returns one of `count` consecutive parts of `0..len`, which differ in length by one at most.
pub(super) fn part_of(len: usize, index: usize, count: usize) -> Range<usize> {
    let start = |index: usize| index.min(count) * (len / count) + index.min(len % count);
    start(index)..start(index + 1)
}

/// The processes that share a call of `fit`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ranks(Option<&'static dyn World>);

#[cfg(feature = "mpi")]
impl Ranks {
    pub fn of(world: &'static dyn World) -> Self {
        Self(Some(world))
    }
}

impl Ranks {
    /// Runs one call. If it fails on any rank it fails on all, each with its own error if it has one.
    pub fn together<T>(self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Call(&'static dyn World);
        impl Drop for Call {
            fn drop(&mut self) {
                // A panic may come between any two exchanges, where no roll call is due.
                if std::thread::panicking() && self.0.count() > 1 {
                    self.0.abort();
                }
                self.0.end_call();
            }
        }

        let Some(world) = self.0 else { return call() };
        world.begin_call()?;
        let _call = Call(world);
        let result = call();
        let others = world.roll_call(result.as_ref().err());
        result.and_then(|value| others.map(|()| value))
    }

    /// Returns `None` for a process on its own, with MPI or without.
    pub(super) fn several(self) -> Option<&'static dyn World> {
        self.0.filter(|world| world.count() > 1)
    }

    pub fn rank(self) -> usize {
        self.0.map_or(0, World::rank)
    }

    pub fn count(self) -> usize {
        self.0.map_or(1, World::count)
    }

    /// Returns this rank's share of some rows. The last ranks get none rather than fewer than `least`.
    pub fn share(self, rows: usize, least: usize) -> Range<usize> {
        part_of(rows, self.rank(), self.count().min(rows / least).max(1))
    }

    /// Returns this rank's share of some rows, in the batches that one process would cut them into.
    pub fn share_batches(self, rows: usize, size: usize) -> Range<usize> {
        let batches = self.share(rows.div_ceil(size), 1);
        let row = |batch: usize| rows.min(batch.saturating_mul(size));
        row(batches.start)..row(batches.end)
    }

    /// Replaces each number by its sum over the ranks.
    pub fn sum<'n>(self, numbers: impl IntoIterator<Item = &'n mut f64>) -> Result<()> {
        let Some(world) = self.several() else { return Ok(()) };
        let places: Vec<_> = numbers.into_iter().collect();
        let own: Vec<_> = places.iter().map(|place| **place).collect();
        let mut sums = own.clone();
        world.roll_call(None)?;
        world.sum_numbers(&own, &mut sums);
        places.into_iter().zip(sums).for_each(|(place, sum)| *place = sum);
        Ok(())
    }

    pub fn sum_ratios(self, ratios: &mut [Ratio]) -> Result<()> {
        self.sum(ratios.iter_mut().flat_map(|Ratio { sum, denominator }| [sum, denominator]))
    }

    /// Returns every rank's numbers, of which each has as many, one rank after another.
    pub fn concatenate(self, own: &[f64]) -> Result<Vec<f64>> {
        let mut all = vec![0.0; self.count() * own.len()];
        all[self.rank() * own.len()..][..own.len()].copy_from_slice(own);
        self.sum(&mut all).map(|()| all)
    }

    /// Combines the answers of all ranks' callbacks.
    pub fn vote(self, control: Control) -> Result<Control> {
        let answers = [Control::Stop, Control::Finish];
        let mut votes = answers.map(|answer| f64::from(control == answer));
        self.sum(&mut votes)?;
        let given = answers.into_iter().zip(votes).filter(|&(_, votes)| votes > 0.0);
        Ok(given.fold(Control::Continue, |all, (answer, _)| all.or(answer)))
    }
}
