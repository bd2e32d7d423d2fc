//! One tile of a product with a narrow weight, which is widened a block at a time for OpenBLAS.

use std::cell::RefCell;
use std::ops::Range;

use super::{CHUNK, Narrow};
use crate::blas::call::{dot, multiply, scale};
use crate::blas::guard::CallGuard;
use crate::blas::matrix::{Matrix, MatrixMut, Tile};
use crate::blas::tiling::{Kernels, narrow};
use crate::kernels::VALUES_PER_LINE;

/// The operands of one tile.
pub(in crate::blas) struct NarrowTile<'a> {
    pub guard: &'a CallGuard<'a>,
    pub kernels: Kernels,
    pub alpha: f32,
    /// The tile's rows of the left operand.
    pub a: Matrix<'a>,
    pub weight: &'a Narrow,
    /// The tile's columns in the whole product.
    pub columns: Range<usize>,
    /// The terms of each sum that one call adds.
    pub depth: usize,
}

impl NarrowTile<'_> {
    /// Computes `c = alpha · A·Wᵀ + beta · c`.
    pub fn write_transposed(&self, beta: f32, mut c: MatrixMut<'_>) {
        scale(c.reborrow(), beta);
        if let Some(row) = self.a.as_row().filter(|_| self.kernels == Kernels::Packing) {
            return c.rows().for_each(|c| self.add_one_row(row, c));
        }
        if narrow::are_few(self.kernels, self.a.dim().0) {
            return self.add_few_rows(c);
        }
        with_scratch(self.block_len(self.columns.len(), self.depth), |scratch| {
            for terms in self.parts_of_sum() {
                let block = self.weight.values_of(self.columns.clone(), terms.clone(), scratch);
                self.add(self.terms_of_a(terms), block.transposed(), c.reborrow());
            }
        });
    }

    /// Computes `c = alpha · A·W + beta · c`.
    pub fn write(&self, beta: f32, mut c: MatrixMut<'_>) {
        scale(c.reborrow(), beta);
        with_scratch(self.block_len(self.depth, self.columns.len()), |scratch| {
            for terms in self.parts_of_sum() {
                let block = self.weight.values_of(terms.clone(), self.columns.clone(), scratch);
                self.add(self.terms_of_a(terms), block, c.reborrow());
            }
        });
    }

    /// One row waits for memory. So each output has a call of its own, which is short enough for the
    /// prefetches of the next weights to keep the memory busy meanwhile.
    fn add_one_row(&self, a: &[f32], c: &mut [f32]) {
        let scales = self.weight.scales();
        with_scratch(self.block_len(1, self.depth), |scratch| {
            for (output, to) in self.columns.clone().zip(c) {
                let mut sum = 0.0;
                for terms in self.parts_of_sum() {
                    let chunks = self.weight.chunks_of(output, terms.clone());
                    let len = chunks.len() * CHUNK;
                    self.weight.widen(chunks, scratch[..len].as_chunks_mut().0);
                    sum += dot(self.guard, &scratch[..terms.len()], &a[terms]);
                }
                *to += self.alpha * sum * scales.map_or(1.0, |scales| scales[output]);
            }
        });
    }

    /// Widening takes longer than multiplying a few rows, so the blocks stay in the L1 cache, and any
    /// scales go on the results.
    fn add_few_rows(&self, mut c: MatrixMut<'_>) {
        let (rows, columns) = c.dim();
        let first = self.columns.start;
        let outputs_per_block = narrow::outputs_per_block(self.kernels, rows, self.depth);
        let call = narrow::Call::on_block(self.kernels, rows, self.depth);
        let block_len = self.block_len(outputs_per_block, self.depth);
        with_scratch(block_len + rows * columns, |scratch| {
            let (scratch, all_sums) = scratch.split_at_mut(block_len);
            all_sums.fill(0.0);
            let mut sums = MatrixMut::new(all_sums, (rows, columns));
            for columns in spans(columns, outputs_per_block) {
                for terms in self.parts_of_sum() {
                    let outputs = first + columns.start..first + columns.end;
                    let block = self.weight.numbers_of(outputs, terms.clone(), scratch);
                    let sums = sums.tile(&Tile { rows: 0..rows, columns: columns.clone() });
                    self.add_in_calls(call, self.terms_of_a(terms), block.transposed(), sums);
                }
            }
            let scales = self.weight.scales().map(|scales| &scales[first..]);
            for (to, sums) in c.rows().zip(sums.rows()) {
                for (column, (to, sum)) in to.iter_mut().zip(sums).enumerate() {
                    *to += *sum * scales.map_or(1.0, |scales| scales[column]);
                }
            }
        });
    }

    #[inline]
    fn add_in_calls(&self, call: narrow::Call, a: Matrix<'_>, b: Matrix<'_>, mut c: MatrixMut<'_>) {
        let (all_rows, all_terms) = a.dim();
        let columns = 0..b.dim().1;
        for rows in spans(all_rows, call.rows) {
            let mut c = c.tile(&Tile { rows: rows.clone(), columns: columns.clone() });
            for terms in spans(all_terms, call.depth) {
                let a = a.part(rows.clone(), terms.clone());
                self.add(a, b.part(terms, columns.clone()), c.reborrow());
            }
        }
    }

    #[inline]
    fn add(&self, a: Matrix<'_>, b: Matrix<'_>, c: MatrixMut<'_>) {
        multiply(self.guard, self.kernels, self.alpha, a, b, 1.0, c);
    }

    fn parts_of_sum(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        spans(self.a.dim().1, self.depth)
    }

    fn terms_of_a(&self, terms: Range<usize>) -> Matrix<'_> {
        self.a.part(0..self.a.dim().0, terms)
    }

    fn block_len(&self, rows: usize, columns: usize) -> usize {
        rows * columns.next_multiple_of(CHUNK)
    }
}

impl Narrow {
    /// Widens a rectangle of the weight into `scratch`.
    fn values_of<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &'s mut [f32],
    ) -> Matrix<'s> {
        let stride = columns.len().next_multiple_of(CHUNK);
        for (row, to) in rows.clone().zip(scratch.chunks_exact_mut(stride)) {
            self.widen(self.chunks_of(row, columns.clone()), to.as_chunks_mut().0);
            self.apply_scale(row, to);
        }
        Matrix::new(scratch, (rows.len(), stride)).part(0..rows.len(), 0..columns.len())
    }

    /// Widens a rectangle of the weight into `scratch`, without any scales.
    #[inline]
    fn numbers_of<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &'s mut [f32],
    ) -> Matrix<'s> {
        let stride = columns.len().next_multiple_of(CHUNK);
        // Whole rows follow each other in memory, so one loop takes them all.
        let rows_per_loop = if columns.len() == self.dim.1 { rows.len() } else { 1 };
        let parts = scratch[..rows.len() * stride].chunks_exact_mut(rows_per_loop * stride);
        for (row, to) in rows.clone().zip(parts) {
            let first = self.chunks_of(row, columns.clone()).start;
            self.widen(first..first + to.len() / CHUNK, to.as_chunks_mut().0);
        }
        Matrix::new(scratch, (rows.len(), stride)).part(0..rows.len(), 0..columns.len())
    }
}

/// Cuts `0..len` into spans of this size, of which the last may be shorter.
#[inline]
fn spans(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    // `step_by` would divide, which is slow beside a call of a hundred nanoseconds.
    let starts = std::iter::successors(Some(0), move |start| Some(start + size));
    starts.take_while(move |&start| start < len).map(move |start| start..len.min(start + size))
}

/// Lends this thread's memory for blocks, from the start of a cache line. The tiling keeps a block
/// under a megabyte, whatever the size of the weight.
fn with_scratch(len: usize, work: impl FnOnce(&mut [f32])) {
    thread_local!(static SCRATCH: RefCell<Vec<f32>> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        scratch.resize(scratch.len().max(len + VALUES_PER_LINE), 0.0);
        let start = (scratch.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % VALUES_PER_LINE;
        work(&mut scratch[start..][..len]);
    });
}
