//! The softmax of a block of scores, whose rows are whole vectors.

use crate::kernels::math::exp_down_to;
use crate::kernels::{largest_lane, simd, sum_inline};

/// The length of a row is a multiple of this.
pub(super) const LANES: usize = 16;
/// A score so far below the largest gets no weight. Its weight could turn subnormal, which is slow.
const NEGLIGIBLE: f32 = -60.0;
/// About so many scores go through all loops together, and so stay in the L1 cache.
const SCORES_PER_GROUP: usize = 1_024;

/// Hides, in every row, the scores of the keys whose mask is 0.
pub(super) fn hide(scores: &mut [f32], stride: usize, mask: &[f32]) {
    simd!(for row in scores.chunks_exact_mut(stride) {
        for (score, &kept) in row.iter_mut().zip(mask) {
            // A plain choice would compile to a masked store, which some CPUs are slow at.
            *score += if kept == 0.0 { f32::NEG_INFINITY } else { 0.0 };
        }
    });
}

/// Replaces each row by the softmax of `scale` times its first `visible(row)` scores, and zeros. A
/// row whose scores are all hidden becomes zeros.
#[inline(always)]
pub(super) fn forward(
    scores: &mut [f32],
    stride: usize,
    scale: f32,
    visible: impl Fn(usize) -> usize,
) {
    let rows_per_group = SCORES_PER_GROUP.div_ceil(stride);
    simd!(for (group, scores) in scores.chunks_mut(rows_per_group * stride).enumerate() {
        for (row, scores) in (group * rows_per_group..).zip(scores.chunks_exact_mut(stride)) {
            let largest = hide_rest(scores, visible(row));
            scores.iter_mut().for_each(|score| *score = (*score - largest) * scale);
        }
        // One loop over several rows keeps several vectors in flight.
        scores.iter_mut().for_each(|score| *score = exp_down_to(NEGLIGIBLE, *score));
        for row in scores.chunks_exact_mut(stride) {
            let sum = sum_inline([row], |[weight]| weight);
            let share = if sum == 0.0 { 0.0 } else { sum.recip() };
            row.iter_mut().for_each(|weight| *weight *= share);
        }
    });
}

/// Hides the scores from place `visible` on, and returns a finite bound on the others: their largest.
#[inline(always)]
fn hide_rest(row: &mut [f32], visible: usize) -> f32 {
    let mut largest = [f32::MIN; LANES];
    let (whole, rest) = row.as_chunks_mut::<LANES>().0.split_at_mut(visible / LANES);
    for &mut scores in whole {
        for lane in 0..LANES {
            largest[lane] = if scores[lane] > largest[lane] { scores[lane] } else { largest[lane] };
        }
    }
    let mut left = (visible % LANES) as i32;
    for chunk in rest {
        let mut scores = *chunk;
        for lane in 0..LANES {
            scores[lane] = if (lane as i32) < left { scores[lane] } else { f32::NEG_INFINITY };
            largest[lane] = if scores[lane] > largest[lane] { scores[lane] } else { largest[lane] };
        }
        *chunk = scores;
        left -= LANES as i32;
    }
    largest_lane(largest)
}

/// Turns the gradient of the weights into that of the scores: `dS = scale · P ∘ (dP − Σ P ∘ dP)`.
pub(super) fn backward(gradient: &mut [f32], weights: &[f32], stride: usize, scale: f32) {
    simd!(for (dp, p) in gradient.chunks_exact_mut(stride).zip(weights.chunks_exact(stride)) {
        let shared = sum_inline([dp, p], |[dp, p]| dp * p);
        dp.iter_mut().zip(p).for_each(|(dp, p)| *dp = scale * p * (*dp - shared));
    });
}
