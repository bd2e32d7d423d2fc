//! Sums, maxima and searches, each in a fixed order.
//!
//! A long sum in `f32` drifts once its total dwarfs its terms. So only a few terms are added in
//! `f32`, and those partial sums are added in `f64`.

use std::ops::Range;

use super::{ELEMENT_WORK, simd};
use crate::threads::Threads;

const LANES: usize = 16;
/// No sum in `f32` has more terms than this.
const TERMS: usize = 64;
/// The partial sums of this many columns fit on the stack.
const COLUMNS: usize = 256;

/// Returns the sum of `term` over the elements of equally long slices, added in independent lanes.
#[inline(always)]
pub(crate) fn sum_by<const N: usize>(slices: [&[f32]; N], term: impl Fn([f32; N]) -> f32) -> f32 {
    if slices[0].len() < LANES { sum_inline(slices, term) } else { simd!(sum_inline(slices, term)) }
}

/// Computes [`sum_by`] inside a loop that has chosen its instruction set already.
#[inline(always)]
pub(crate) fn sum_inline<const N: usize>(
    slices: [&[f32]; N],
    term: impl Fn([f32; N]) -> f32,
) -> f32 {
    let len = slices[0].len();
    let chunks = slices[0].len() / LANES;
    let rest = (chunks * LANES..len).map(|at| term(slices.map(|slice| slice[at]))).sum::<f32>();
    let slices = slices.map(|slice| &slice.as_chunks::<LANES>().0[..chunks]);
    let mut total = f64::from(rest);
    let mut start = 0;
    while start < chunks {
        let mut lanes = [0.0; LANES];
        let end = chunks.min(start + TERMS);
        #[expect(clippy::needless_range_loop, reason = "the index goes into every slice")]
        for chunk in start..end {
            for (lane, sum) in lanes.iter_mut().enumerate() {
                *sum += term(std::array::from_fn(|slice| slices[slice][chunk][lane]));
            }
        }
        total += f64::from(fold_lanes(lanes, |a, b| a + b));
        start = end;
    }
    total as f32
}

/// Combines halves, which is both quicker and more accurate than taking one lane after another.
#[inline(always)]
fn fold_lanes(lanes: [f32; LANES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    let half: [f32; 8] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 8]));
    let quarter: [f32; 4] = std::array::from_fn(|lane| combine(half[lane], half[lane + 4]));
    combine(combine(quarter[0], quarter[2]), combine(quarter[1], quarter[3]))
}

/// Returns the largest of some lanes, of which none is NaN.
#[inline(always)]
pub(crate) fn largest_lane(lanes: [f32; LANES]) -> f32 {
    fold_lanes(lanes, |a, b| if a > b { a } else { b })
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_by([values], |[value]| value)
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_by([a, b], |[a, b]| a * b)
}

/// Adds a term for each of `rows` rows to each column's sum, with a band of columns for each thread.
/// `add(rows, columns, sums)` adds the terms of these rows, in order, to the sums of these columns.
pub(crate) fn sum_columns(
    threads: Threads,
    rows: usize,
    sums: &mut [f32],
    add: impl Fn(Range<usize>, Range<usize>, &mut [f32]) + Sync,
) {
    let add_band = |band: Range<usize>, sums: &mut [f32]| {
        if rows <= TERMS {
            return add(0..rows, band, sums);
        }
        for (start, sums) in band.step_by(COLUMNS).zip(sums.chunks_mut(COLUMNS)) {
            add_in_blocks(rows, sums, &|rows, partial| {
                add(rows, start..start + partial.len(), partial)
            });
        }
    };
    let width = sums.len();
    let threads = threads.for_work(rows.saturating_mul(width * ELEMENT_WORK));
    if threads.count() == 1 {
        return add_band(0..width, sums);
    }
    threads.for_spans(
        width,
        width.div_ceil(threads.count()).next_multiple_of(LANES),
        sums,
        add_band,
    );
}

fn add_in_blocks(rows: usize, sums: &mut [f32], add: &dyn Fn(Range<usize>, &mut [f32])) {
    let mut totals = [0.0_f64; COLUMNS];
    let mut partial = [0.0; COLUMNS];
    let totals = &mut totals[..sums.len()];
    let partial = &mut partial[..sums.len()];
    simd!({
        for start in (0..rows).step_by(TERMS) {
            add(start..rows.min(start + TERMS), partial);
            for (total, partial) in totals.iter_mut().zip(&mut *partial) {
                *total += f64::from(std::mem::take(partial));
            }
        }
        sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum += *total as f32);
    });
}

/// Adds every row of the row-major `matrix` to `sums`.
pub(crate) fn add_rows(threads: Threads, sums: &mut [f32], matrix: &[f32]) {
    let width = sums.len();
    sum_columns(threads, matrix.len() / width, sums, |rows, columns, sums| {
        simd!(for row in rows {
            let values = &matrix[row * width + columns.start..][..sums.len()];
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        });
    });
}

/// Adds the squares in f64, where the square of no finite f32 overflows.
pub(crate) fn sum_of_squares(values: &[f32]) -> f64 {
    let square = |value: f32| f64::from(value) * f64::from(value);
    simd!({
        let mut lanes = [0.0; LANES];
        let (chunks, rest) = values.as_chunks::<LANES>();
        for chunk in chunks {
            for lane in 0..LANES {
                lanes[lane] += square(chunk[lane]);
            }
        }
        lanes.iter_mut().zip(rest).for_each(|(lane, &value)| *lane += square(value));
        lanes.iter().sum()
    })
}

/// Returns the largest value that is not NaN.
#[inline(always)]
pub(crate) fn max(values: &[f32]) -> f32 {
    let larger = |best: f32, &value: &f32| if value > best { value } else { best };
    let (chunks, rest) = values.as_chunks::<LANES>();
    let rest = rest.iter().fold(f32::NEG_INFINITY, larger);
    if chunks.is_empty() {
        return rest;
    }
    simd!({
        let mut lanes = [f32::NEG_INFINITY; LANES];
        for chunk in chunks {
            for lane in 0..LANES {
                lanes[lane] = larger(lanes[lane], &chunk[lane]);
            }
        }
        larger(rest, &largest_lane(lanes))
    })
}

/// Returns the first place of the largest value, or `None` if there is a NaN or no value.
pub(crate) fn argmax(values: &[f32]) -> Option<usize> {
    let largest = max(values);
    let place = values.iter().position(|&value| value == largest);
    place.filter(|_| !values.iter().any(|value| value.is_nan()))
}

#[inline]
pub(crate) fn first_non_finite(values: &[f32]) -> Option<usize> {
    first_beyond(values, f32::MAX)
}

/// Returns the place of the first value that is NaN, or larger in magnitude than `limit`.
pub(crate) fn first_beyond(values: &[f32], limit: f32) -> Option<usize> {
    // Without an early exit the usual case, a clean slice, vectorises.
    let magnitude = |value: &f32| value.abs().to_bits();
    if simd!(values.iter().map(magnitude).fold(0, u32::max)) <= limit.to_bits() {
        return None;
    }
    values.iter().position(|value| magnitude(value) > limit.to_bits())
}
