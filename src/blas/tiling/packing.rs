//! Tiles for the kernels that copy both operands into panels in every call.

use super::LANES;
use crate::blas::CHUNK;
use crate::blas::Transpose::{self, NoTrans, Trans};

/// A tile of fewer multiplications is not worth another thread.
const MIN_TILE_WORK: usize = 400_000;
/// The first cut lets a second thread in, which is worth a tile this narrow.
const MIN_SIDE_OF_FIRST_CUT: usize = 64;
/// With sides this long, packing an operand again costs a few percent.
const MIN_SIDE: usize = 192;
/// A weight gradient of at least this many rows keeps them whole, for the optimizer to pass through
/// memory in order.
const WHOLE_ROWS_FROM: usize = 128;
/// From this batch on, the optimizer's loop hardly counts, and square tiles give more threads work.
const SQUARE_TILES_FROM: usize = 1_024;
/// Whole rows that are longer than this make a tile too large for the cache.
const MAX_WHOLE_ROW: usize = 2_048;
/// A tile of whole rows has at least this many, if it was not the first cut.
const MIN_WHOLE_ROWS: usize = 96;

/// A product of so many multiplications has at least [`MANY_TILES`], if its output has room for them.
const LARGE_WORK: usize = 1 << 28;
const MANY_TILES: usize = 16;
/// With sides this long, a tile takes about 3% longer than with [`MIN_SIDE`].
const MIN_SIDE_OF_MANY: usize = 128;

/// Halves the output while the pieces stay large enough to hide the repeated packing.
pub(super) fn call(flags: (Transpose, Transpose), m: usize, n: usize, k: usize) -> [usize; 3] {
    let (left, right) = flags;
    let half = |side: usize| side.div_ceil(2).next_multiple_of(LANES);
    let mut rows = m;
    let mut columns = n;
    let mut min_side = MIN_SIDE_OF_FIRST_CUT;
    while rows.saturating_mul(columns).saturating_mul(k.max(1)) >= 2 * MIN_TILE_WORK {
        let whole_rows = left == Trans
            && m >= WHOLE_ROWS_FROM
            && columns <= MAX_WHOLE_ROW
            && k < SQUARE_TILES_FROM;
        // A row-major right operand is packed by plain copying, so it is the cheaper one to repeat.
        let is_wide =
            if (left, right) == (NoTrans, NoTrans) { columns > rows } else { columns >= rows };
        if !whole_rows && is_wide && columns >= 2 * min_side {
            columns = half(columns);
        } else if rows >= 2 * if whole_rows { min_side.min(MIN_WHOLE_ROWS) } else { min_side } {
            rows = half(rows);
        } else {
            break;
        }
        min_side = MIN_SIDE;
    }
    for_many_cores([m, n, k], [rows, columns, k])
}

/// Returns into how many parts the sums are cut. That is one, unless they are long and the output is
/// too small to cut.
#[inline]
pub(super) fn parts_of_sums(m: usize, n: usize, k: usize) -> usize {
    /// A part of so many terms takes a hundred times as long as adding it to the others.
    const MIN_DEPTH: usize = 2_048;
    let is_one_tile = m > 1 && n > 0 && m.max(n) < 2 * MIN_SIDE_OF_FIRST_CUT;
    if is_one_tile { (k / MIN_DEPTH).min(MANY_TILES) } else { 1 }
}

/// Halves the longer side of a large product's tiles, until there are enough for many cores.
pub(super) fn for_many_cores(sizes: [usize; 3], call: [usize; 3]) -> [usize; 3] {
    let [m, n, k] = sizes;
    let [mut rows, mut columns, depth] = call;
    while (m * n).saturating_mul(k) >= LARGE_WORK
        && m.div_ceil(rows) * n.div_ceil(columns) < MANY_TILES
        && rows.max(columns) >= 2 * MIN_SIDE_OF_MANY
    {
        let longer = if columns >= rows { &mut columns } else { &mut rows };
        *longer = longer.div_ceil(2).next_multiple_of(CHUNK);
    }
    [rows, columns, depth]
}
