//! Softmax over the rows of a matrix.

use super::{ELEMENT_WORK, map_in_place, math, max, simd, sum};

/// The softmax of one value takes about as long as this many multiplications of a product.
pub(crate) const SOFTMAX_WORK: usize = 4 * ELEMENT_WORK;
/// So many values stay in the L1 cache from one loop to the next.
const BLOCK: usize = 2_048;

/// Writes `exp(z - max z)` for each row of `width` logits, which is softmax before its division.
pub(crate) fn shifted_exp(to: &mut [f32], logits: &[f32], width: usize) {
    simd!({
        for (to, row) in to.chunks_exact_mut(width).zip(logits.chunks_exact(width)) {
            let largest = max(row);
            for (to, logit) in to.iter_mut().zip(row) {
                *to = logit - largest;
            }
        }
        // One loop over all rows keeps the vectors full when there are few classes.
        for value in to {
            *value = math::exp(*value);
        }
    });
}

pub(crate) fn softmax(to: &mut [f32], logits: &[f32], width: usize) {
    let block = BLOCK.next_multiple_of(width);
    for (to, logits) in to.chunks_mut(block).zip(logits.chunks(block)) {
        shifted_exp(to, logits, width);
        for row in to.chunks_exact_mut(width) {
            let scale = sum(row).recip();
            map_in_place(row, |value| value * scale);
        }
    }
}
