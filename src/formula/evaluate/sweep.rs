//! Running a kernel over a whole shape on several threads, and reducing what it gives.

use std::ops::Range;

use super::kernel::{Arrays, BLOCK, Kernel, MAX_RESULTS, ResultSet};
use super::runs::Runs;
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{each, max, simd, sum_inline};
use crate::memory::{Sink, reserve};
use crate::threads::{FirstFailure, Threads};

/// A task takes about this many values.
const TASK_LEN: usize = 32 * BLOCK;
/// A reduction over the outermost axis has at most this many partial results.
const MAX_PARTS: usize = 16;

/// How the values that fall on one place of a smaller result are combined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fold {
    Sum,
    Mean,
    Max,
}

impl Fold {
    fn start(self) -> f64 {
        if self == Self::Max { f64::NEG_INFINITY } else { 0.0 }
    }

    #[inline(always)]
    fn combine(self, total: f64, value: f64) -> f64 {
        match self {
            Self::Max if (total > value) | total.is_nan() => total,
            Self::Max => value,
            Self::Sum | Self::Mean => total + value,
        }
    }

    /// Combines values that all fall on one place.
    #[inline(always)]
    fn of_run(self, values: &[f32]) -> f32 {
        match self {
            Self::Max if values.iter().fold(false, |any, value| any | value.is_nan()) => f32::NAN,
            Self::Max => max(values),
            Self::Sum | Self::Mean => sum_inline([values], |[value]| value),
        }
    }
}

/// Where one result of a kernel goes. It is folded along the axes on which `shape` has the extent 1.
pub(super) struct Target<'t> {
    pub fold: Fold,
    pub shape: Shape,
    pub sink: Sink<'t>,
}

/// The target of each of a kernel's results that is wanted.
pub(super) type Targets<'t> = [Option<Target<'t>>; MAX_RESULTS];

impl<'t> Target<'t> {
    pub fn sum(shape: Shape, sink: impl Into<Sink<'t>>) -> Self {
        Self { fold: Fold::Sum, shape, sink: sink.into() }
    }

    /// Makes this the target of a kernel's first result, and wants no other.
    pub fn alone(self) -> Targets<'t> {
        let mut targets = Targets::default();
        targets[0] = Some(self);
        targets
    }
}

/// A kernel, and the shape that its arrays are broadcast to.
pub(super) struct Sweep<'s, 'a> {
    pub kernel: &'s Kernel,
    pub domain: &'s Shape,
    pub arrays: &'s Arrays<'a>,
    pub threads: Threads,
}

impl Sweep<'_, '_> {
    /// Gives each of the kernel's results to its target, if it has one. `totals` is room to fold in.
    pub fn run(&self, targets: Targets<'_>, totals: &mut Vec<f64>) -> Result<()> {
        let mut unfolded = [const { None }; MAX_RESULTS];
        let mut wanted = 0;
        for (result, target) in targets.into_iter().enumerate() {
            let Some(target) = target.filter(|target| target.shape.elements() > 0) else {
                continue;
            };
            if target.shape.elements() == self.domain.elements() {
                unfolded[result] = Some(target.sink);
                wanted |= 1 << result;
            } else {
                self.reduce(result, target, totals)?;
            }
        }
        if wanted == 0 { Ok(()) } else { self.write(wanted, unfolded) }
    }

    fn threads_for(&self, wanted: ResultSet) -> Threads {
        self.threads.for_work(self.domain.elements().saturating_mul(self.kernel.work(wanted)))
    }

    /// Computes several results in one pass over the arrays.
    fn write(&self, wanted: ResultSet, sinks: [Option<Sink<'_>>; MAX_RESULTS]) -> Result<()> {
        let len = self.domain.elements();
        let threads = self.threads_for(wanted);
        let failure = FirstFailure::default();
        let task_len = if threads.count() == 1 { len } else { TASK_LEN };
        threads.for_spans(len, task_len, sinks, |span, mut sinks| {
            let outcome = self.kernel.with_runner(self.domain, self.arrays, |runner| {
                for block in blocks(span.clone()) {
                    let own = block.start - span.start..block.end - span.start;
                    let overwritten = sinks.each_mut().map(|sink| {
                        let sink = sink.as_mut().filter(|sink| !sink.accumulate)?;
                        Some(&mut sink.values[own.start..])
                    });
                    runner.run(wanted, block, overwritten);
                    for (result, sink) in sinks.iter_mut().enumerate() {
                        if let Some(Sink { values: sums, accumulate: true }) = sink {
                            let values = runner.result(result);
                            each!(Sink::adding_to(&mut sums[own.clone()]), [values] => values);
                        }
                    }
                }
            });
            failure.note(span.start, outcome);
        });
        failure.into_result()
    }

    fn reduce(&self, result: usize, target: Target<'_>, totals: &mut Vec<f64>) -> Result<()> {
        let Target { fold, shape, sink } = target;
        let len = shape.elements();
        totals.clear();
        if self.domain.elements() > 0 {
            self.add_up(result, fold, &shape, totals)?;
        }
        let count = if fold == Fold::Mean { self.domain.elements() / len } else { 1 };
        for (place, to) in sink.into_sum().iter_mut().enumerate() {
            let parts = totals.iter().skip(place).step_by(len);
            let total = parts.fold(fold.start(), |total, &part| fold.combine(total, part));
            *to += (total / count as f64) as f32;
        }
        Ok(())
    }

    /// Fills `totals` with one or more partial results of this shape.
    ///
    /// Tasks take rows of the outermost axis. If the result has that axis, each task has its own rows
    /// of it, and otherwise a partial result of its own. The tasks depend on the shapes alone, so the
    /// bits do not depend on the threads.
    fn add_up(
        &self,
        result: usize,
        fold: Fold,
        shape: &Shape,
        totals: &mut Vec<f64>,
    ) -> Result<()> {
        let threads = self.threads_for(1 << result);
        let axis = self.domain.iter().position(|&extent| extent > 1).unwrap_or(0);
        let rows = self.domain[axis];
        let row_len = self.domain.elements() / rows;
        let keeps_rows = shape.iter().nth_back(self.domain.len() - 1 - axis) == Some(&rows);
        let mut task_rows = TASK_LEN.div_ceil(row_len);
        let mut parts = 1;
        if !keeps_rows {
            task_rows = task_rows.max(rows.div_ceil(MAX_PARTS));
            parts = rows.div_ceil(task_rows);
        }
        reserve(totals, parts * shape.elements(), "the totals of a formula")?;
        totals.resize(parts * shape.elements(), fold.start());

        let runs = Runs::new(self.domain, shape);
        let failure = FirstFailure::default();
        let task = |own_rows: Range<usize>, first_total: usize, totals: &mut [f64]| {
            let outcome = self.kernel.with_runner(self.domain, self.arrays, |runner| {
                for block in blocks(own_rows.start * row_len..own_rows.end * row_len) {
                    runner.run(1 << result, block.clone(), Default::default());
                    let values = &runner.result(result)[..block.len()];
                    fold_block(fold, &runs, block, values, first_total, totals);
                }
            });
            failure.note(own_rows.start, outcome);
        };
        if keeps_rows {
            let width = shape.elements() / rows;
            threads.for_spans(rows, task_rows, &mut totals[..], |own_rows, totals| {
                task(own_rows.clone(), own_rows.start * width, totals);
            });
        } else {
            threads.for_spans(parts, 1, &mut totals[..], |part, totals| {
                task(part.start * task_rows..rows.min(part.end * task_rows), 0, totals);
            });
        }
        failure.into_result()
    }
}

fn blocks(span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    span.clone().step_by(BLOCK).map(move |start| start..span.end.min(start + BLOCK))
}

/// Folds the values of a block into `totals`, which start at place `first_total` of the result.
fn fold_block(
    fold: Fold,
    runs: &Runs,
    block: Range<usize>,
    values: &[f32],
    first_total: usize,
    totals: &mut [f64],
) {
    simd!(runs.for_each(
        block,
        #[inline(always)]
        |piece, place| {
            let totals = &mut totals[place - first_total..];
            if runs.repeats() {
                totals[0] = fold.combine(totals[0], fold.of_run(&values[piece]).into());
                return;
            }
            for (total, &value) in totals.iter_mut().zip(&values[piece]) {
                *total = fold.combine(*total, value.into());
            }
        }
    ));
}
