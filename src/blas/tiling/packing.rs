//! Tiles for the kernels that copy both operands into panels in every call.

use super::LANES;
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
    [rows, columns, k]
}
