//! The threads of a pass, as a layer may use them: for matrix products, and for loops over rows.

use std::ops::Range;

use super::operands::Operands;
use crate::blas::{MatrixMut, Product, ProductTile, sum_products};
use crate::error::Result;
use crate::kernels::{add_rows, sum_columns};
use crate::memory::Sink;
use crate::threads::{Borders, Divide, Threads};

/// Memory that a loop divides among threads by its rows: a mutable slice, a [`Sink`], or an option,
/// an array or a pair of these.
#[allow(private_bounds, reason = "dividing memory is unsafe, so no other crate may implement it")]
pub trait RowOutputs: Divide<Part = Self> {}

impl<A: Divide<Part = A>> RowOutputs for A {}

/// Shares a layer's work among the threads that the caller has allowed.
///
/// Work is counted in the multiplications of a matrix product, and too little of it stays on the
/// calling thread. Passing one value through memory counts as about 8. Nothing here allocates once
/// it is warm, and no result depends on the number of threads.
#[derive(Clone, Copy)]
pub struct Parallel<'a> {
    node: Operands<'a>,
}

impl<'a> Operands<'a> {
    /// Returns the threads of the pass, for products and for loops over rows.
    #[inline]
    pub fn parallel(&self) -> Parallel<'a> {
        Parallel { node: *self }
    }
}

impl Parallel<'_> {
    #[inline]
    pub(crate) fn threads(self) -> Threads {
        self.node.mode.threads
    }

    /// Computes a product into row-major values, which a slice overwrites and a [`Sink`] may add to.
    #[inline]
    pub fn multiply<'s>(self, product: Product<'_>, to: impl Into<Sink<'s>>) -> Result<()> {
        let to = to.into();
        product.check(to.values.len())?;
        product.write(self.threads(), to.beta(), to.values)
    }

    /// Computes a stack of row-major matrices, of which each is the sum of `product(item, term)` over
    /// so many terms. All the products have one shape.
    #[inline]
    pub fn multiply_stack<'p, 's>(
        self,
        to: impl Into<Sink<'s>>,
        terms: usize,
        product: impl Fn(usize, usize) -> Product<'p> + Sync,
    ) -> Result<()> {
        let to = to.into();
        sum_products(self.threads(), to.beta(), to.values, terms, product)
    }

    /// Calls `task` on each tile of a product, with that tile of `to` and of any `second` matrix of
    /// the same shape. The task writes the tile, and whatever else it does then finds it in cache.
    /// It holds a claim on OpenBLAS, so it must not start other products or wait for other threads.
    #[inline]
    pub fn for_tiles(
        self,
        product: Product<'_>,
        to: &mut [f32],
        second: Option<&mut [f32]>,
        task: impl Fn(ProductTile<'_>, MatrixMut<'_>, Option<MatrixMut<'_>>) + Sync,
    ) -> Result<()> {
        product.check(to.len())?;
        let to = MatrixMut::new(to, product.dim());
        let second = second.map(|second| MatrixMut::new(second, product.dim()));
        product.for_tiles(self.threads(), to, second, task)
    }

    /// Calls `task` on spans of rows, with those rows of `outputs`. Each output holds `rows` rows of
    /// its own width. Where the spans end depends on the threads, so rows must be independent.
    #[inline]
    pub fn for_rows<A: RowOutputs>(
        self,
        rows: usize,
        work_per_row: usize,
        outputs: A,
        task: impl Fn(Range<usize>, A) + Sync,
    ) {
        self.threads().for_rows(rows, work_per_row, outputs, task);
    }

    /// Calls `task` with the number of each group of rows, such as a sequence, and its part of `to`.
    #[inline]
    pub fn for_groups(
        self,
        borders: Borders<'_>,
        work_per_row: usize,
        to: Sink<'_>,
        task: impl Fn(usize, Sink<'_>) + Sync,
    ) {
        self.threads().for_groups(borders, work_per_row, to, task);
    }

    /// Adds every row of the row-major `matrix` to `sums`, as the gradient of a bias does.
    #[inline]
    pub fn add_rows(self, sums: &mut [f32], matrix: &[f32]) {
        add_rows(self.threads(), sums, matrix);
    }

    /// Adds a term for each of `rows` rows to each column's sum, in a fixed order and without the
    /// rounding of one long `f32` sum. `add(rows, columns, sums)` adds the terms of these rows, in
    /// order, to the sums of these columns.
    #[inline]
    pub fn sum_columns(
        self,
        rows: usize,
        sums: &mut [f32],
        add: impl Fn(Range<usize>, Range<usize>, &mut [f32]) + Sync,
    ) {
        sum_columns(self.threads(), rows, sums, add);
    }
}
