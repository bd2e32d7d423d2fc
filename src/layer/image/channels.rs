//! Work on each channel of channels-last values, in vector loops that span many pixels.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::lanes::LANES;
use crate::kernels::{ELEMENT_WORK, each};
use crate::memory::{Buffer, Sink};
use crate::threads::Threads;

/// A run has about this many values, so that starting its loop costs little.
const RUN_LEN: usize = 512;
/// A partial sum in f32 takes this many terms, and partial sums are added in f64.
const RUNS_PER_BLOCK: usize = 64;

/// Work on one run: it gets the place of the run's first value, and the run of one or two outputs.
type RunTask<'a> = dyn Fn(usize, &mut [f32], Option<&mut [f32]>) + Sync + 'a;

/// Channels-last values, cut into runs of whole pixels.
#[derive(Clone, Copy)]
pub(crate) struct PixelRuns {
    channels: usize,
    /// The number of values in each run but the last.
    pub len: usize,
}

impl PixelRuns {
    pub fn new(channels: usize) -> Self {
        // A run fills whole vectors, whatever the number of channels.
        let pixels = if channels.is_multiple_of(LANES) { 1 } else { LANES };
        Self { channels, len: RUN_LEN.next_multiple_of(pixels * channels) }
    }

    /// Repeats a value for each channel along a run, for each of several vectors.
    pub fn spread<'a, const N: usize>(
        &self,
        memory: &'a mut Buffer,
        vectors: [&[f32]; N],
    ) -> Result<[&'a [f32]; N]> {
        let mut runs = memory.resize(N * self.len, "the channels' values")?.chunks_mut(self.len);
        Ok(vectors.map(|vector| {
            let run = runs.next().unwrap_or_default();
            run[..self.channels].copy_from_slice(vector);
            self.repeat(run)
        }))
    }

    /// Copies the first pixel of a run to all others.
    pub fn repeat<'a>(&self, run: &'a mut [f32]) -> &'a [f32] {
        for start in (self.channels..run.len()).step_by(self.channels) {
            run.copy_within(..self.channels, start);
        }
        run
    }

    /// Overwrites `totals` with the sum of each channel's values.
    pub fn add_up(
        &self,
        threads: Threads,
        values: &[f32],
        memory: &mut Buffer,
        totals: &mut [f32],
    ) -> Result<()> {
        self.sum(threads, values.len(), memory, &mut [totals], &|span, sums| {
            let values = &values[span];
            each!(Sink::adding_to(&mut sums[..values.len()]), [values] => values);
        })
    }

    /// Calls `task` on each run of one or two outputs.
    pub fn for_each(
        &self,
        threads: Threads,
        outputs: (&mut [f32], Option<&mut [f32]>),
        task: &RunTask<'_>,
    ) {
        let (values, second) = outputs;
        let pixels = values.len() / self.channels;
        let work = self.channels * 2 * ELEMENT_WORK;
        threads.for_rows(pixels, work, (values, second), |pixels, (values, second)| {
            let mut seconds = second.into_iter().flat_map(|second| second.chunks_mut(self.len));
            for (index, run) in values.chunks_mut(self.len).enumerate() {
                task(pixels.start * self.channels + index * self.len, run, seconds.next());
            }
        });
    }

    /// Overwrites each of `totals` with a sum for each channel over `len` values. `add(span, sums)`
    /// adds the terms of a run to `sums`, which has one run's length for each of the totals.
    pub fn sum(
        &self,
        threads: Threads,
        len: usize,
        memory: &mut Buffer,
        totals: &mut [&mut [f32]],
        add: &(dyn Fn(Range<usize>, &mut [f32]) + Sync),
    ) -> Result<()> {
        let block_len = RUNS_PER_BLOCK * self.len;
        let sums_len = totals.len() * self.len;
        let blocks = len.div_ceil(block_len);
        let partial = memory.resize(blocks * sums_len, "the channels' sums")?;
        threads.for_rows(blocks, block_len * ELEMENT_WORK, &mut *partial, |blocks, partial| {
            for (block, sums) in blocks.zip(partial.chunks_exact_mut(sums_len)) {
                sums.fill(0.0);
                let end = len.min((block + 1) * block_len);
                for start in (block * block_len..end).step_by(self.len) {
                    add(start..end.min(start + self.len), sums);
                }
            }
        });
        for (index, totals) in totals.iter_mut().enumerate() {
            for (channel, total) in totals.iter_mut().enumerate() {
                let runs = partial.chunks_exact(self.len).skip(index).step_by(sums_len / self.len);
                let terms = runs.map(|run| run[channel..].iter().step_by(self.channels));
                let sums = terms.map(|terms| terms.map(|&term| f64::from(term)).sum::<f64>());
                *total = sums.sum::<f64>() as f32;
            }
        }
        Ok(())
    }
}
