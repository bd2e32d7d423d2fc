//! Tiles for the AVX-512 kernels that read small operands in place.

use std::ops::RangeInclusive;

use super::LANES;
use crate::blas::Transpose::{self, NoTrans, Trans};

/// OpenBLAS gives at most this many multiplications to a small-matrix kernel.
pub(super) const MAX_WORK: usize = 1_000_000;

/// OpenBLAS gives at most this many outputs to the NT kernel, which takes dot products.
const MAX_DOT_OUTPUTS: usize = 1_200;
/// OpenBLAS gives no shorter dot products to the NT kernel.
const MIN_DOT_LENGTH: usize = 32;
/// Longer dot products are taken in parts, so that their operands stay in the L1 cache.
pub(super) const MAX_DOT_LENGTH: usize = 1_024;
/// A tile of dot products has this many columns.
const DOT_COLUMNS: usize = 64;
/// At these lengths, eight rows of twice as many columns fit one call, and measure faster.
const WIDE_DOT_LENGTHS: RangeInclusive<usize> = 512..=976;

/// The other kernels work on six rows at a time.
pub(super) const KERNEL_ROWS: usize = 6;
/// A band of the right operand this deep and [`BAND_COLUMNS`] wide stays in the L1 cache.
const BAND_DEPTH: usize = 160;
const BAND_COLUMNS: usize = 128;
/// A weight gradient's tile of this many values is still in the L1 cache for the optimizer.
const GRADIENT_TILE: usize = 10_000;

/// Fewer weights than this stay in the L2 cache, where reading them again beats packing them.
const CACHED_WEIGHTS: usize = 1 << 18;
/// Up to this batch, the operands of a cached weight's gradient stay in the cache too.
const CACHED_GRADIENT_BATCH: usize = 256;
/// Up to this batch, a weight is used too few times to repay packing it.
const SMALL_BATCH: usize = 64;
/// Up to this batch, packing does not repay itself in a weight gradient.
const SMALL_GRADIENT_BATCH: usize = 128;
/// A weight with a side this short never repays packing.
const NARROW_WEIGHT: usize = 128;

/// Tells whether a small kernel takes one row times a (k, n) matrix.
#[inline]
pub(super) fn takes_row(matrix: Transpose, k: usize, n: usize) -> bool {
    n * k <= MAX_WORK && (matrix == NoTrans || k >= MIN_DOT_LENGTH && n <= MAX_DOT_OUTPUTS)
}

/// Returns the sizes of a call to the NT kernel. That ends each dot product with a sum across a
/// vector, so it only beats packing where they are long.
pub(super) fn dot_call(m: usize, n: usize, k: usize) -> Option<[usize; 3]> {
    if k < MIN_DOT_LENGTH || k < 2 * m.min(n) || m.min(n) == 0 {
        return None;
    }
    let depth = even_part(k, MAX_DOT_LENGTH);
    let outputs = MAX_DOT_OUTPUTS.min(MAX_WORK / depth);
    if m * n <= outputs {
        return Some([m, n, depth]);
    }
    let widest = if WIDE_DOT_LENGTHS.contains(&depth) { 2 * DOT_COLUMNS } else { DOT_COLUMNS };
    let columns = n.min(widest);
    Some([m.min(1 << (outputs / columns).ilog2()), columns, depth])
}

/// Returns the sizes of a call to the other kernels, unless packing pays for itself.
pub(super) fn call(left: Transpose, m: usize, n: usize, k: usize) -> Option<[usize; 3]> {
    let is_gradient = left == Trans;
    let (batch, weights) = if is_gradient { (k, m * n) } else { (m, n * k) };
    let is_cached = weights < CACHED_WEIGHTS && (!is_gradient || batch <= CACHED_GRADIENT_BATCH);
    let is_small_batch = batch <= if is_gradient { SMALL_GRADIENT_BATCH } else { SMALL_BATCH };
    let is_narrow = n.min(weights / n.max(1)) <= NARROW_WEIGHT;
    if m.min(n).min(k) == 0 || !(is_cached || is_small_batch || is_narrow) {
        return None;
    }
    if (m * n).saturating_mul(k) <= MAX_WORK {
        return Some([m, n, k]);
    }
    let depth = even_part(k, BAND_DEPTH);
    // Whole rows lie together in memory, which is faster for whatever finishes the tile.
    let whole_rows = n * depth * KERNEL_ROWS <= MAX_WORK && (is_gradient || m >= n);
    let columns = if whole_rows { n } else { n.min(BAND_COLUMNS) };
    let most_rows = MAX_WORK / (columns * depth);
    if m <= most_rows {
        return Some([m, columns, depth]);
    }
    let cached_rows = if is_gradient { KERNEL_ROWS.max(GRADIENT_TILE / columns) } else { m };
    Some([most_rows.min(cached_rows) / KERNEL_ROWS * KERNEL_ROWS, columns, depth])
}

/// Returns the length of the fewest nearly equal parts of at most `longest`, in whole vectors.
pub(super) fn even_part(length: usize, longest: usize) -> usize {
    length.div_ceil(length.div_ceil(longest)).next_multiple_of(LANES).min(length)
}
