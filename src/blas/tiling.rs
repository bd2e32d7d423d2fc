//! How a product's output is cut into tiles, one OpenBLAS call each.
//!
//! A result's bits change with the tiling, so the plan is a pure function of the shape, the flags
//! and the kernel family: never of timing, the thread count or what is fused with the product.

use std::ops::Range;
use std::sync::OnceLock;

use super::layout::Transpose::{self, NoTrans, Trans};
use super::openblas::info;

/// The families of OpenBLAS kernels that want different tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kernels {
    /// Every call first copies its operands into panels, so each cut copies one of them again.
    Packing,
    /// AVX-512: a small enough call reads its operands in place.
    SmallMatrix,
}

impl Kernels {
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
}

/// A rectangle of a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Tile {
    pub fn dim(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }
}

/// Disjoint tiles that cover a matrix.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub matrix: (usize, usize),
    tile: (usize, usize),
    /// Neighbouring tiles go to one thread, so they should share their weights.
    down_first: bool,
}

impl Grid {
    pub fn plan(kernels: Kernels, flags: (Transpose, Transpose), [m, n, k]: [usize; 3]) -> Self {
        let (rows, columns) = match kernels {
            _ if m == 1 => (1, vector_tile(flags.1, n, k)),
            Kernels::SmallMatrix if suits_small_kernels(m, n, k) => small_tile(flags, m, n, k),
            _ => packed_tile(m, n, k),
        };
        Self { matrix: (m, n), tile: (rows.max(1), columns.max(1)), down_first: flags.0 == NoTrans }
    }

    fn counts(&self) -> (usize, usize) {
        if self.matrix == self.tile {
            return (1, 1);
        }
        let (m, n) = self.matrix;
        (m.div_ceil(self.tile.0), n.div_ceil(self.tile.1))
    }

    pub fn len(&self) -> usize {
        let (down, across) = self.counts();
        down * across
    }

    pub fn tile(&self, index: usize) -> Tile {
        let (down, across) = self.counts();
        let (row, column) = match self.down_first {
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

/// The most multiplications that OpenBLAS gives to a small-matrix kernel.
const SMALL_WORK: usize = 1_000_000;
/// The most outputs that it gives to the small NT kernel, which also needs k ≥ 32.
const SMALL_NT_OUTPUTS: usize = 1_200;
/// Tile widths are multiples of the widest vector.
const LANES: usize = 16;

/// Packing pays for itself once every side is long, and a long k leaves no room for a tile.
fn suits_small_kernels(m: usize, n: usize, k: usize) -> bool {
    m.min(n).min(k) <= 128 && (1..=1_024).contains(&k)
}

fn small_tile(flags: (Transpose, Transpose), m: usize, n: usize, k: usize) -> (usize, usize) {
    let (widest, outputs) = match flags {
        (NoTrans, Trans) if k < 32 => return packed_tile(m, n, k),
        (NoTrans, Trans) => (64, SMALL_NT_OUTPUTS.min(SMALL_WORK / k)),
        _ if k <= 128 => (128, SMALL_WORK / k),
        _ => (64, SMALL_WORK / k),
    };
    if m * n <= outputs {
        return (m, n);
    }
    let columns = n.clamp(1, widest);
    (m.min(1 << (outputs / columns).ilog2()), columns)
}

/// Halves the output while the pieces stay large enough to hide the repeated packing.
fn packed_tile(m: usize, n: usize, k: usize) -> (usize, usize) {
    const LEAST_WORK: usize = 400_000;
    let half = |side: usize| side.div_ceil(2).next_multiple_of(LANES);
    let (mut rows, mut columns) = (m, n);
    // The first cut lets a second thread in, which is worth a narrower tile.
    let mut least_side = 64;
    while rows.saturating_mul(columns).saturating_mul(k.max(1)) >= 2 * LEAST_WORK {
        if columns >= rows && columns >= 2 * least_side {
            columns = half(columns);
        } else if rows >= 2 * least_side {
            rows = half(rows);
        } else {
            break;
        }
        least_side = 192;
    }
    (rows, columns)
}

/// One row times a matrix packs nothing, so cuts are free where they keep the matrix's lines whole.
fn vector_tile(matrix: Transpose, n: usize, k: usize) -> usize {
    const WEIGHTS_A_TILE: usize = 32_768;
    let least = if matrix == Trans { LANES } else { 128 };
    let columns = (WEIGHTS_A_TILE / k.max(1)).max(least);
    n.min(1 << columns.ilog2())
}
