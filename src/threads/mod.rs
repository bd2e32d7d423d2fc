//! The one place that hands disjoint parts of arrays to threads.
#![allow(unsafe_code)]

mod borders;
mod chooser;
mod cores;
mod divide;
mod pool;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result, require};
pub(crate) use borders::Blocks;
pub use borders::Borders;
pub(crate) use chooser::ThreadChooser;
pub(crate) use divide::Divide;
use pool::MAX_THREADS;

/// The least work that repays a thread. Work is counted in multiplications of a product.
const MIN_WORK_PER_THREAD: usize = 400_000;
/// A few tasks for each thread even out the load.
const TASKS_PER_THREAD: usize = 4;
/// A sum over rows has at most this many partial sums, which is enough for every thread.
const MAX_PARTIAL_SUMS: usize = MAX_THREADS;

/// An upper limit on the threads that share a piece of work. It never changes a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threads(usize);

impl Threads {
    pub const ONE: Self = Self(1);

    pub fn new(count: usize) -> Result<Self> {
        require::at_least_one("threads", count)?;
        Ok(Self(count.min(MAX_THREADS)))
    }

    /// Returns a thread for each core that this process may use.
    pub fn available() -> Self {
        Self(MAX_THREADS.min(cores::count()))
    }

    #[inline]
    pub fn or_available(count: Option<usize>) -> Result<Self> {
        count.map_or_else(|| Ok(Self::available()), Self::new)
    }

    #[inline]
    pub fn count(self) -> usize {
        self.0
    }

    #[inline]
    pub fn at_most(self, limit: usize) -> Self {
        Self(self.0.min(limit).max(1))
    }

    /// Returns as many of these threads as `work` multiplications repay.
    #[inline]
    pub fn for_work(self, work: usize) -> Self {
        self.at_most(work / MIN_WORK_PER_THREAD)
    }

    fn run(self, tasks: usize, task: impl Fn(usize) + Sync) {
        match self.0.min(tasks) {
            0 | 1 => (0..tasks).for_each(task),
            threads => pool::run(threads, Self::available().0, tasks, &task),
        }
    }

    /// Calls `task` on spans of rows, with those rows of `arrays`. Every array holds `rows` rows of
    /// its own width. Where the spans end depends on the threads, so rows must be independent.
    #[inline]
    pub fn for_rows<A: Divide<Part = A>>(
        self,
        rows: usize,
        work_per_row: usize,
        arrays: A,
        task: impl Fn(Range<usize>, A) + Sync,
    ) {
        match self.for_work(rows.saturating_mul(work_per_row)) {
            Self(1) => task(0..rows, arrays),
            threads => {
                let span = rows.div_ceil(TASKS_PER_THREAD * threads.0);
                threads.for_spans(rows, span, arrays, task);
            }
        }
    }

    /// Runs a task that can fail, as [`for_rows`](Self::for_rows) does. Of several errors, that of
    /// the first rows is returned.
    pub fn try_for_rows<A: Divide<Part = A>>(
        self,
        rows: usize,
        work_per_row: usize,
        arrays: A,
        task: impl Fn(Range<usize>, A) -> Result<()> + Sync,
    ) -> Result<()> {
        let failure = FirstFailure::default();
        self.for_rows(rows, work_per_row, arrays, |span, part| {
            failure.note(span.start, task(span, part));
        });
        failure.into_result()
    }

    /// Adds up what `task` returns for spans of rows. The spans depend on the work alone, so the sum
    /// is the same on any number of threads.
    pub fn sum_over_rows<A: Divide<Part = A>>(
        self,
        rows: usize,
        work_per_row: usize,
        arrays: A,
        task: impl Fn(Range<usize>, A) -> f64 + Sync,
    ) -> f64 {
        let work = rows.saturating_mul(work_per_row);
        let spans = (work / MIN_WORK_PER_THREAD * TASKS_PER_THREAD).min(MAX_PARTIAL_SUMS);
        if work < 2 * MIN_WORK_PER_THREAD {
            return task(0..rows, arrays);
        }
        let span = rows.div_ceil(spans);
        let sums = Mutex::new([0.0; MAX_PARTIAL_SUMS]);
        self.for_work(work).for_spans(rows, span, arrays, |rows, part| {
            let index = rows.start / span;
            let sum = task(rows, part);
            sums.lock().unwrap_or_else(PoisonError::into_inner)[index] = sum;
        });
        sums.into_inner().unwrap_or_else(PoisonError::into_inner).iter().sum()
    }

    /// Calls `task` on each span of `span` rows, with those rows of `arrays`.
    pub fn for_spans<A: Divide>(
        self,
        rows: usize,
        span: usize,
        arrays: A,
        task: impl Fn(Range<usize>, A::Part) + Sync,
    ) {
        let handle = arrays.into_handle(rows);
        self.run(rows.div_ceil(span), |index| {
            let span = index * span..rows.min((index + 1) * span);
            // SAFETY: the span lies within the rows, and each index is run once.
            task(span.clone(), unsafe { A::part(&handle, span) });
        });
    }

    /// Gives each task some consecutive items, one at a time and each with its part of `outputs`.
    #[inline]
    pub fn for_items<A: Divide>(
        self,
        items: usize,
        outputs: A,
        task: impl Fn(Parts<'_, A>) + Sync,
    ) {
        let handle = &outputs.into_handle(items);
        if self.0 == 1 {
            return task(Parts { handle, items: 0..items });
        }
        let span = items.div_ceil(TASKS_PER_THREAD * TASKS_PER_THREAD * self.0).max(1);
        self.run(items.div_ceil(span), |index| {
            task(Parts { handle, items: index * span..items.min((index + 1) * span) });
        });
    }
}

/// Some consecutive items of [`Threads::for_items`], each with its part of the outputs.
pub(crate) struct Parts<'a, A: Divide> {
    handle: &'a A::Handle,
    items: Range<usize>,
}

impl<A: Divide> Iterator for Parts<'_, A> {
    type Item = (usize, A::Part);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let item = self.items.next()?;
        // SAFETY: `for_items` gives each item to one iterator, which yields it once.
        Some((item, unsafe { A::part(self.handle, item..item + 1) }))
    }
}

/// The error of the earliest task that failed, whichever thread ran it.
#[derive(Default)]
pub(crate) struct FirstFailure(Mutex<Option<(usize, Error)>>);

impl FirstFailure {
    #[inline]
    pub fn note(&self, place: usize, outcome: Result<()>) {
        if let Err(error) = outcome {
            let mut first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if first.as_ref().is_none_or(|&(earliest, _)| place < earliest) {
                *first = Some((place, error));
            }
        }
    }

    #[inline]
    pub fn into_result(self) -> Result<()> {
        let first = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::Threads;

    #[test]
    fn a_panic_in_a_task_reaches_the_caller_and_leaves_the_pool_working() {
        let threads = Threads::new(3).unwrap();
        let fail = |_, ()| panic!("in a task");
        assert!(std::panic::catch_unwind(|| threads.for_rows(64, 1 << 20, (), fail)).is_err());
        let rows = AtomicUsize::new(0);
        threads.for_rows(64, 1 << 20, (), |span, ()| {
            rows.fetch_add(span.len(), Ordering::Relaxed);
        });
        assert_eq!(rows.into_inner(), 64);
    }
}
