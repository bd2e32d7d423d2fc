//! A matrix product as a value: a layer declares it, and it is run tile by tile.

use std::cell::RefCell;

use super::call::{multiply, scale};
use super::factor::Factor;
use super::items::{Caller, Item, Items, Tiled};
use super::matrix::{Matrix, MatrixMut, Tile, Transpose};
use super::narrow::NarrowTile;
use super::tiling::{Kernels, Tiling};
use crate::error::{Error, Result};
use crate::kernels::simd;
use crate::memory::Buffer;
use crate::threads::Threads;

/// Below this many rows a product waits for its right operand, not for arithmetic.
const MEMORY_BOUND_ROWS: usize = 8;
/// Updating one weight takes about as long as this many multiplications.
pub(crate) const UPDATE_WORK: usize = 16;

/// The product `op(A) · op(B)`, not yet computed. A layer runs it through its
/// [`Parallel`](crate::layer::Parallel).
#[derive(Clone, Copy)]
pub struct Product<'a> {
    kernels: Kernels,
    alpha: f32,
    a: Matrix<'a>,
    b: Factor<'a>,
}

impl<'a> Product<'a> {
    /// Declares the product of two operands whose sizes agree.
    #[inline]
    pub fn new(
        trans_a: Transpose,
        trans_b: Transpose,
        a: Matrix<'a>,
        b: impl Into<Factor<'a>>,
    ) -> Self {
        Self::with_kernels(Kernels::in_use(), 1.0, trans_a.apply(a), b.into().with_flag(trans_b))
    }

    #[inline]
    pub(super) fn with_kernels(
        kernels: Kernels,
        alpha: f32,
        a: Matrix<'a>,
        b: impl Into<Factor<'a>>,
    ) -> Self {
        Self { kernels, alpha, a, b: b.into() }
    }

    /// Declares `(A·B)ᵀ` as `Bᵀ·Aᵀ`, where `B` is a plain matrix.
    ///
    /// # Panics
    /// If `B` lies in panels, or is narrow.
    #[inline]
    pub fn transposed(self) -> Self {
        let b = self.b.whole().expect("only a plain matrix can be a left operand");
        Self { a: b.transposed(), b: self.a.transposed().into(), ..self }
    }

    /// Returns the rows and columns of the result.
    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        (self.a.dim().0, self.b.dim().1)
    }

    /// Checks that the operands agree, and that the result has so many values.
    #[inline]
    pub(crate) fn check(&self, result_len: usize) -> Result<()> {
        let [m, n, k] = self.sizes();
        let fits = self.b.dim().0 == k && m.checked_mul(n) == Some(result_len);
        if fits { Ok(()) } else { Err(self.misfit(result_len)) }
    }

    #[cold]
    fn misfit(&self, result_len: usize) -> Error {
        let found =
            format!("op(A) {:?}, op(B) {:?}, {result_len} values", self.a.dim(), self.b.dim());
        Error::shape("product", "op(A) (m, k), op(B) (k, n), m · n values", found)
    }

    /// Computes `c = product + beta · c`, where `c` is row-major.
    pub(crate) fn write(&self, threads: Threads, beta: f32, c: &mut [f32]) -> Result<()> {
        self.write_strided(threads, beta, MatrixMut::new(c, self.dim()))
    }

    pub(super) fn write_strided(
        &self,
        threads: Threads,
        beta: f32,
        c: MatrixMut<'_>,
    ) -> Result<()> {
        self.for_each_tile(threads, c, None, |tile, c, _| tile.write(beta, c))
    }

    /// Calls `task` on each tile of the product, with that tile of `c` and of `second`. The task
    /// writes the tile, and whatever else it does then finds the tile in cache.
    #[inline]
    pub(crate) fn for_tiles(
        &self,
        threads: Threads,
        c: MatrixMut<'_>,
        second: Option<MatrixMut<'_>>,
        task: impl Fn(ProductTile<'_>, MatrixMut<'_>, Option<MatrixMut<'_>>) + Sync,
    ) -> Result<()> {
        thread_local!(static PARTIAL_SUMS: RefCell<Buffer> = RefCell::default());
        let shared_depth =
            |b: Matrix<'_>| self.kernels.shared_depth((self.a.flag(), b.flag()), self.sizes());
        let Some(depth) = self.b.whole().and_then(shared_depth) else {
            return self.for_each_tile(threads, c, second, task);
        };
        let [m, n, k] = self.sizes();
        PARTIAL_SUMS.with_borrow_mut(|sums| {
            let items = Items { count: k.div_ceil(depth), work: self.work(0), scratch: 0 };
            let sums = sums.resize(items.count * m * n, "the partial sums of a product")?;
            items.run(threads, &mut *sums, |Item { index, caller, .. }, sums| {
                let terms = index * depth..k.min((index + 1) * depth);
                let a = self.a.part(0..m, terms.clone());
                let b = self.b.part(terms, 0..n);
                let sums = MatrixMut::new(sums, (m, n));
                multiply(caller.0, self.kernels, self.alpha, a, b, 0.0, sums);
            })?;
            let place = Tile { rows: 0..m, columns: 0..n };
            task(ProductTile { product: self, place, terms: Terms::Summed(sums) }, c, second);
            Ok(())
        })
    }

    #[inline]
    fn for_each_tile(
        &self,
        threads: Threads,
        c: MatrixMut<'_>,
        second: Option<MatrixMut<'_>>,
        task: impl Fn(ProductTile<'_>, MatrixMut<'_>, Option<MatrixMut<'_>>) + Sync,
    ) -> Result<()> {
        let Tiling { grid, depth } = &self.tiling();
        if grid.len() == 1 {
            return Caller::alone(|caller| {
                task(self.tile(caller, grid.tile(0), *depth), c, second)
            });
        }
        let outputs = (Tiled::new(c, grid), second.map(|second| Tiled::new(second, grid)));
        let items = Items { count: grid.len(), work: self.work(0), scratch: 0 };
        items.run(threads, outputs, |item, (c, second)| {
            task(self.tile(item.caller, grid.tile(item.index), *depth), c, second);
        })
    }

    /// Gives each tile of the product to `consume`, with the same tile of `first` and of `others`,
    /// and never stores the whole.
    pub(crate) fn stream<const N: usize>(
        &self,
        threads: Threads,
        first: &mut [f32],
        others: [Option<&mut [f32]>; N],
        consume: impl Fn(&[f32], MatrixMut<'_>, [Option<MatrixMut<'_>>; N]) + Sync,
    ) -> Result<()> {
        let Tiling { grid, depth } = &self.tiling();
        let tiled = |values| Tiled::new(MatrixMut::new(values, self.dim()), grid);
        let outputs = (tiled(first), others.map(|other| other.map(tiled)));
        let items =
            Items { count: grid.len(), work: self.work(UPDATE_WORK), scratch: grid.tile_len() };
        items.run(threads, outputs, |Item { index, scratch, caller }, (first, others)| {
            let (rows, columns) = first.dim();
            let values = &mut scratch[..rows * columns];
            let tile = self.tile(caller, grid.tile(index), *depth);
            tile.write(0.0, MatrixMut::new(values, (rows, columns)));
            consume(values, first, others);
        })
    }

    /// Computes `c = product + beta · c` on the calling thread, as part of an item.
    #[inline]
    pub(crate) fn write_in_item(&self, caller: Caller<'_>, beta: f32, mut c: MatrixMut<'_>) {
        if let Some(b) = self.b.whole().filter(|_| self.kernels.prefer_one_call(self.sizes())) {
            return multiply(caller.0, self.kernels, self.alpha, self.a, b, beta, c);
        }
        let Tiling { grid, depth } = self.tiling();
        for tile in (0..grid.len()).map(|index| grid.tile(index)) {
            let c = c.tile(&tile);
            self.tile(caller, tile, depth).write(beta, c);
        }
    }

    #[inline]
    fn sizes(&self) -> [usize; 3] {
        [self.a.dim().0, self.b.dim().1, self.a.dim().1]
    }

    #[inline]
    fn work(&self, work_per_output: usize) -> usize {
        let [m, n, k] = self.sizes();
        let per_column = m.max(MEMORY_BOUND_ROWS).saturating_mul(k) + m * work_per_output;
        per_column.saturating_mul(n)
    }

    #[inline]
    fn tiling(&self) -> Tiling {
        Tiling::for_factor(self.kernels, self.a.flag(), self.b, self.sizes())
    }

    #[inline]
    fn tile<'t>(&'t self, caller: Caller<'t>, place: Tile, depth: usize) -> ProductTile<'t> {
        ProductTile { product: self, place, terms: Terms::Calls { caller, depth } }
    }
}

/// One tile of a product, on the thread that is to write it.
pub struct ProductTile<'a> {
    product: &'a Product<'a>,
    /// Where the tile lies in the whole product.
    pub place: Tile,
    terms: Terms<'a>,
}

/// Where the terms of a tile's sums come from.
enum Terms<'a> {
    /// Calls of this depth are still to add them.
    Calls { caller: Caller<'a>, depth: usize },
    /// Several threads have each added some, and these matrices hold their sums.
    Summed(&'a [f32]),
}

impl ProductTile<'_> {
    /// Computes `c = tile + beta · c`.
    #[inline]
    pub fn write(&self, mut beta: f32, mut c: MatrixMut<'_>) {
        let Product { kernels, alpha, a, b } = *self.product;
        let Tile { rows, columns } = &self.place;
        let (caller, depth) = match self.terms {
            Terms::Calls { caller, depth } => (caller, depth),
            Terms::Summed(sums) => {
                scale(c.reborrow(), beta);
                let parts = sums.chunks_exact(rows.len() * columns.len());
                return parts.for_each(|part| add_matrix(&mut c, part));
            }
        };
        if let Factor::Narrow(weight) | Factor::TransposedNarrow(weight) = b {
            let a = a.part(rows.clone(), 0..a.dim().1);
            let columns = columns.clone();
            let tile = NarrowTile { guard: caller.0, kernels, alpha, a, weight, columns, depth };
            return match b {
                Factor::Narrow(_) => tile.write(beta, c),
                _ => tile.write_transposed(beta, c),
            };
        }
        let mut start = 0;
        loop {
            let terms = start..a.dim().1.min(start + depth);
            let a_part = a.part(rows.clone(), terms.clone());
            let b_part = b.part(terms.clone(), columns.clone());
            multiply(caller.0, kernels, alpha, a_part, b_part, beta, c.reborrow());
            if terms.end == a.dim().1 {
                return;
            }
            start = terms.end;
            beta = 1.0;
        }
    }

    /// Computes `c = tile + bias`, where `bias` has a value for each column of the whole product.
    #[inline]
    pub fn write_with_bias(&self, bias: &[f32], mut c: MatrixMut<'_>) {
        let bias = &bias[self.place.columns.clone()];
        match self.product.kernels {
            // These kernels add to C in any case, so starting from the bias saves two loops.
            Kernels::Packing => {
                c.rows().for_each(|row| row.copy_from_slice(bias));
                self.write(1.0, c);
            }
            Kernels::SmallMatrix => {
                self.write(0.0, c.reborrow());
                add_to_rows(&mut c, bias);
            }
        }
    }
}

fn add_to_rows(tile: &mut MatrixMut<'_>, row: &[f32]) {
    simd!(for to in tile.rows() {
        to.iter_mut().zip(row).for_each(|(to, value)| *to += value);
    });
}

fn add_matrix(tile: &mut MatrixMut<'_>, matrix: &[f32]) {
    let rows = matrix.chunks_exact(tile.dim().1);
    simd!(for (to, row) in tile.rows().zip(rows) {
        to.iter_mut().zip(row).for_each(|(to, value)| *to += value);
    });
}

/// Computes `c[item] = Σ product(item, term) + beta · c[item]` for each of the row-major matrices in
/// `c`. All the products have one shape, and terms are added in order.
#[inline]
pub(crate) fn sum_products<'a>(
    threads: Threads,
    beta: f32,
    c: &mut [f32],
    terms: usize,
    product: impl Fn(usize, usize) -> Product<'a> + Sync,
) -> Result<()> {
    if c.is_empty() || terms == 0 {
        scale(MatrixMut::new(c, (1, c.len())), beta);
        return Ok(());
    }
    let first = product(0, 0);
    let dim = first.dim();
    let count = c.len() / (dim.0 * dim.1);
    let beta_of = |term| if term == 0 { beta } else { 1.0 };
    if count == 1 {
        return (0..terms).try_for_each(|term| product(0, term).write(threads, beta_of(term), c));
    }
    let work = first.work(0).saturating_mul(terms).saturating_mul(count);
    Items { count, work, scratch: 0 }.run(threads, c, |item, c| {
        for term in 0..terms {
            let c = MatrixMut::new(c, dim);
            product(item.index, term).write_in_item(item.caller, beta_of(term), c);
        }
    })
}
