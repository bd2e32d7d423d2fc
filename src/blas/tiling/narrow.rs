//! Tiles for a narrow weight. Each tile widens its own part of the weight, so tiles are tall.

use super::packing::for_many_cores;
use super::small_matrix::even_part;
use super::{Kernels, LANES};
use crate::blas::narrow::CHUNK;

/// A block of so many values stays in the L1 cache, beside the rows that it is multiplied by.
const L1_VALUES: usize = 6_144;
/// `sgemv` takes so many outputs at a time.
const OUTPUTS_PER_LOOP: usize = 4;
/// For longer sums `sgemv` takes its buffer from behind a lock, which halves the speed of two threads.
const MAX_UNLOCKED_DEPTH: usize = 448;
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

/// The sizes of one call on a few rows and a widened block.
#[derive(Clone, Copy)]
pub(in crate::blas) struct Call {
    pub rows: usize,
    pub depth: usize,
}

impl Call {
    /// Kernels that pack leave each row to `sgemv`.
    pub fn on_block(kernels: Kernels, rows: usize, depth: usize) -> Self {
        match kernels {
            Kernels::Packing => Self { rows: 1, depth: even_part(depth, MAX_UNLOCKED_DEPTH) },
            Kernels::SmallMatrix => Self { rows, depth },
        }
    }
}

/// Returns how many outputs' weights are widened at a time for a few rows. With the small kernels one
/// row waits for memory, which the smallest blocks keep busy.
pub(in crate::blas) fn outputs_per_block(kernels: Kernels, rows: usize, depth: usize) -> usize {
    let has_room = 2 * OUTPUTS_PER_LOOP * depth <= L1_VALUES;
    let waits_for_memory = kernels == Kernels::SmallMatrix && rows == 1;
    if has_room && !waits_for_memory { 2 * OUTPUTS_PER_LOOP } else { OUTPUTS_PER_LOOP }
}

/// Returns the sizes of a tile of `A·Wᵀ`, and the depth of its calls.
pub(super) fn forward_call(kernels: Kernels, m: usize, n: usize, k: usize) -> [usize; 3] {
    if !are_few(kernels, m) {
        return many_rows_call([m, n, k], LANES);
    }
    let columns = (WEIGHTS_PER_TILE / k).max(1).next_multiple_of(4 * OUTPUTS_PER_LOOP);
    [m, n.min(columns), whole_chunks(k, L1_VALUES / OUTPUTS_PER_LOOP)]
}

/// Returns the sizes of a call of `A·W`, whose columns are the weight's and so start at a chunk.
pub(super) fn backward_call(m: usize, n: usize, k: usize) -> [usize; 3] {
    many_rows_call([m, n, k], CHUNK)
}

/// Returns the sizes of a call on many rows, with columns in multiples of `unit`.
fn many_rows_call(sizes: [usize; 3], unit: usize) -> [usize; 3] {
    let [m, n, k] = sizes;
    let widest = if m <= SMALL_BATCH { 2 * CHUNK } else { 4 * CHUNK };
    // With an odd number of tiles, one of two threads would wait for the last.
    let across = n.div_ceil(widest).next_multiple_of(2);
    let columns = n.div_ceil(across).next_multiple_of(unit).max(CHUNK).min(n);
    let rows = m.div_ceil(m.div_ceil(MAX_ROWS).max(1));
    for_many_cores(sizes, [rows, columns, whole_chunks(k, MAX_DEPTH)])
}

/// Returns the length of the fewest nearly equal parts of at most `longest`, in whole chunks.
fn whole_chunks(length: usize, longest: usize) -> usize {
    length.div_ceil(length.div_ceil(longest)).next_multiple_of(CHUNK).min(length)
}
