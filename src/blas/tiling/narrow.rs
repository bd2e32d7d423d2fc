//! Tiles for a narrow weight. Each tile widens its own part of the weight, so tiles are tall.

use super::Kernels;
use super::packing::for_many_cores;
use crate::blas::narrow::CHUNK;

/// A block of so many values stays in the L1 cache, beside the rows that it is multiplied by.
const L1_VALUES: usize = 6_144;
/// `sgemv` takes so many outputs at a time.
const OUTPUTS_PER_LOOP: usize = 4;
/// With a few rows, a tile has about so many weights, which leaves enough tiles for many threads.
const WEIGHTS_PER_TILE: usize = 32_768;
/// With many rows, a call adds at most so many terms.
const MAX_DEPTH: usize = 640;
/// A tile of so many rows widens its block in a hundredth of its time.
const MAX_ROWS: usize = 512;
/// Up to so many rows, the left operand is cheap to pack again, and a block should fit the L2 cache.
const SMALL_BATCH: usize = 64;

/// Tells whether a product has so few rows that packing the weight would not repay itself.
#[inline]
pub(in crate::blas) fn are_few(kernels: Kernels, rows: usize) -> bool {
    match kernels {
        Kernels::Packing => rows <= 5,
        Kernels::SmallMatrix => rows <= 16,
    }
}

/// Returns how many of a few rows one call takes. Kernels that pack leave each row to `sgemv`.
#[inline]
pub(in crate::blas) fn rows_per_call(kernels: Kernels, rows: usize) -> usize {
    if kernels == Kernels::Packing { 1 } else { rows }
}

/// Returns how many outputs' weights are widened at a time for a few rows. One row waits for memory,
/// which the smallest blocks keep busy.
#[inline]
pub(in crate::blas) fn outputs_per_block(rows: usize, depth: usize) -> usize {
    let has_room = 2 * OUTPUTS_PER_LOOP * depth <= L1_VALUES;
    if rows > 1 && has_room { 2 * OUTPUTS_PER_LOOP } else { OUTPUTS_PER_LOOP }
}

/// Returns the sizes of a tile of `A·Wᵀ`, and the depth of its calls.
pub(super) fn forward_call(kernels: Kernels, m: usize, n: usize, k: usize) -> [usize; 3] {
    if !are_few(kernels, m) {
        return call(m, n, k);
    }
    let columns = (WEIGHTS_PER_TILE / k).max(1).next_multiple_of(4 * OUTPUTS_PER_LOOP);
    [m, n.min(columns), whole_chunks(k, L1_VALUES / OUTPUTS_PER_LOOP)]
}

/// Returns the sizes of a call on many rows, or of any call of `A·W`.
pub(super) fn call(m: usize, n: usize, k: usize) -> [usize; 3] {
    let columns = if m <= SMALL_BATCH { 2 * CHUNK } else { 4 * CHUNK };
    let rows = m.div_ceil(m.div_ceil(MAX_ROWS).max(1));
    for_many_cores([m, n, k], [rows, whole_chunks(n, columns), whole_chunks(k, MAX_DEPTH)])
}

/// Returns the length of the fewest nearly equal parts of at most `longest`, in whole chunks.
fn whole_chunks(length: usize, longest: usize) -> usize {
    length.div_ceil(length.div_ceil(longest)).next_multiple_of(CHUNK).min(length)
}
