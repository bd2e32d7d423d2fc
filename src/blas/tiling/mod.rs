//! How a product's output is cut into tiles, of one or a few OpenBLAS calls each.
//!
//! A result's bits change with the tiling, so the plan is a pure function of the shape, the flags
//! and the kernel family: never of timing, the thread count or what is fused with the product.

pub(super) mod narrow;
mod packing;
mod panels;
mod small_matrix;

use std::sync::OnceLock;

use super::factor::Factor;
use super::matrix::Tile;
use super::matrix::Transpose::{self, NoTrans, Trans};
use super::openblas::info;

/// Tile widths are multiples of the widest vector.
const LANES: usize = 16;
/// One row is multiplied by about this many weights at a time, which fit a core's L2 cache.
const WEIGHTS_PER_TILE: usize = 131_072;
/// A few rows are multiplied by about this many weights in turn, which stay in the cache meanwhile.
const WEIGHTS_PER_BLOCK: usize = 32_768;

/// The families of OpenBLAS kernels that want different tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kernels {
    /// Every call first copies its operands into panels, so each cut copies one of them again.
    Packing,
    /// With AVX-512, a small enough call reads its operands in place.
    SmallMatrix,
}

impl Kernels {
    #[inline]
    pub fn in_use() -> Self {
        static KERNELS: OnceLock<Kernels> = OnceLock::new();
        *KERNELS.get_or_init(|| Self::named(&info().kernel))
    }

    pub fn named(core: &str) -> Self {
        match core.to_ascii_lowercase().as_str() {
            "skylakex" | "cooperlake" | "sapphirerapids" => Self::SmallMatrix,
            _ => Self::Packing,
        }
    }

    /// Tells whether a product that no other thread shares is best left in one piece.
    #[inline]
    pub fn prefer_one_call(self, sizes: [usize; 3]) -> bool {
        self == Self::Packing || is_tiny(sizes)
    }

    /// Returns the depth of the parts in which threads share a product's sums, if they should do so
    /// instead of sharing its output.
    #[inline]
    pub fn shared_depth(self, flags: (Transpose, Transpose), sizes: [usize; 3]) -> Option<usize> {
        /// Longer rows can be cut into pieces that are long enough.
        const MAX_ROW: usize = 4_096;
        let [m, n, k] = sizes;
        let parts = match (self, flags) {
            (Self::SmallMatrix, _) => 1,
            // Each thread then reads whole rows, which sgemv does far faster than pieces of them.
            (_, (NoTrans, NoTrans)) if m == 1 && n <= MAX_ROW => (n * k).div_ceil(WEIGHTS_PER_TILE),
            _ => packing::parts_of_sums(m, n, k),
        };
        (parts > 1).then(|| k.div_ceil(parts).next_multiple_of(LANES))
    }

    /// Tells whether one row times a (k, n) matrix is faster in sgemv. Outside its small kernels,
    /// sgemm would pack all of the matrix to use each value once.
    #[inline]
    pub fn suit_sgemv(self, matrix: Transpose, k: usize, n: usize) -> bool {
        self == Self::Packing || !small_matrix::takes_row(matrix, k, n)
    }

    /// Tells whether several rows times a (k, n) matrix are faster in one sgemv each.
    #[inline]
    pub fn suit_sgemv_for_each(self, rows: usize, k: usize, n: usize) -> bool {
        self == Self::Packing && matches!(rows, 2 | 3) && k * n >= WEIGHTS_PER_BLOCK
    }
}

/// Cuts the right operand of a few rows into blocks that keep its lines whole.
pub(super) fn cached_blocks(matrix: Transpose, dim: (usize, usize)) -> Grid {
    let (k, n) = dim;
    let lines = |length: usize| WEIGHTS_PER_BLOCK.div_ceil(length).next_multiple_of(LANES);
    Grid::new(dim, if matrix == Trans { (k, lines(k)) } else { (lines(n), n) })
}

/// Disjoint tiles that cover a matrix.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    matrix: (usize, usize),
    tile: (usize, usize),
    /// The number of tiles down and across.
    counts: (usize, usize),
    /// Neighbouring tiles go to one thread, so they should share the larger operand.
    down_first: bool,
}

impl Grid {
    /// Cuts a matrix into tiles of this size, numbered row by row. The last ones may be smaller.
    #[inline]
    pub fn new(matrix: (usize, usize), tile: (usize, usize)) -> Self {
        let tile = (tile.0.max(1), tile.1.max(1));
        let counts = match matrix == tile {
            true => (1, 1),
            false => (matrix.0.div_ceil(tile.0), matrix.1.div_ceil(tile.1)),
        };
        Self { matrix, tile, counts, down_first: false }
    }

    #[inline]
    pub fn matrix(&self) -> (usize, usize) {
        self.matrix
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.counts.0 * self.counts.1
    }

    /// Returns the number of values in the largest tile.
    pub fn tile_len(&self) -> usize {
        self.tile.0 * self.tile.1
    }

    #[inline]
    pub fn tile(&self, index: usize) -> Tile {
        let (down, across) = self.counts;
        let (row, column) = match self.down_first {
            _ if index == 0 => (0, 0),
            true => (index % down, index / down),
            false => (index / across, index % across),
        };
        let span = |at: usize, size: usize, end: usize| at * size..end.min((at + 1) * size);
        Tile {
            rows: span(row, self.tile.0, self.matrix.0),
            columns: span(column, self.tile.1, self.matrix.1),
        }
    }
}

/// The calls that make up a product.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub grid: Grid,
    /// The terms of each sum that one call adds. A tile takes its calls in order.
    pub depth: usize,
}

impl Tiling {
    #[inline]
    pub fn plan(kernels: Kernels, flags: (Transpose, Transpose), sizes: [usize; 3]) -> Self {
        let call = if is_tiny(sizes) { sizes } else { call(kernels, flags, sizes) };
        Self::of_calls(flags.0, sizes, call)
    }

    /// Plans a product whose right operand may lie in panels, or be narrow.
    #[inline(always)]
    pub fn for_factor(kernels: Kernels, left: Transpose, b: Factor<'_>, sizes: [usize; 3]) -> Self {
        let [m, n, k] = sizes;
        let call = match b {
            Factor::Matrix(b) => return Self::plan(kernels, (left, b.flag()), sizes),
            Factor::Panels(_) => panels::backward_call(m, n),
            Factor::TransposedPanels(_) => panels::forward_call(kernels, m, k),
            Factor::Narrow(_) => narrow::backward_call(m, n, k),
            Factor::TransposedNarrow(_) => narrow::forward_call(kernels, m, n, k),
        };
        Self::of_calls(left, sizes, call)
    }

    #[inline]
    fn of_calls(left: Transpose, sizes: [usize; 3], call: [usize; 3]) -> Self {
        let [m, n, _] = sizes;
        let [rows, columns, depth] = call;
        let down_first = left == NoTrans && m < n;
        Self {
            grid: Grid { down_first, ..Grid::new((m, n), (rows, columns)) },
            depth: depth.max(1),
        }
    }
}

/// Tells whether a product is so small that no plan would cut it, and planning would take a
/// noticeable part of its time.
#[inline]
fn is_tiny(sizes: [usize; 3]) -> bool {
    let [m, n, k] = sizes;
    const MAX_WORK: usize = 1 << 15;
    k <= small_matrix::MAX_DOT_LENGTH && (m * n).saturating_mul(k.max(1)) <= MAX_WORK
}

/// Returns the sizes of one call.
fn call(kernels: Kernels, flags: (Transpose, Transpose), sizes: [usize; 3]) -> [usize; 3] {
    let [m, n, k] = sizes;
    let small = match (kernels, flags) {
        _ if m == 1 => return [1, vector_tile(flags.1, n, k), k],
        (Kernels::Packing, _) => None,
        (Kernels::SmallMatrix, (NoTrans, Trans)) => small_matrix::dot_call(m, n, k),
        (Kernels::SmallMatrix, (left, _)) => small_matrix::call(left, m, n, k),
    };
    small.unwrap_or_else(|| packing::call(flags, m, n, k))
}

/// One row times a matrix packs nothing, so cuts are free where they keep the matrix's lines whole.
fn vector_tile(matrix: Transpose, n: usize, k: usize) -> usize {
    /// Shorter pieces of a row-major matrix's rows defeat the prefetcher.
    const MIN_ROW_PIECE: usize = 128;
    let least = if matrix == Trans { LANES } else { MIN_ROW_PIECE };
    let columns = (WEIGHTS_PER_TILE / k.max(1)).max(least);
    n.min(1 << columns.ilog2())
}
