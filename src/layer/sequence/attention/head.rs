//! The products of one head, for a block of queries at a time.
//!
//! Q is (queries, width), K is (keys, width) and V is (keys, value width). Unless the keys are few, only
//! one block's weights P exist at a time, and the backward pass computes them again.

use std::ops::Range;

use super::bias::HeadBias;
use super::softmax::{self, LANES};
use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::{Caller, Matrix, MatrixMut, Product, Tile};
use crate::kernels::map_in_place;
use crate::layer::elementwise::dropout::Dropping;
use crate::random::Key;

/// A block has at most this many queries.
const BLOCK_ROWS: usize = 128;
/// A block under a window has at most this many, so that it computes few scores outside the window.
const WINDOW_BLOCK_ROWS: usize = 64;
/// With at most this many keys, the weights take little more memory than the inputs, and training keeps
/// them.
const MAX_KEPT_KEYS: usize = 128;

pub(super) struct Head<'a> {
    pub q: Matrix<'a>,
    pub k: Matrix<'a>,
    pub v: Matrix<'a>,
    pub mask: Option<&'a [f32]>,
    pub bias: Option<HeadBias<'a>>,
    pub scale: f32,
    pub causal: bool,
    /// The furthest that a key may stand from a query that sees it.
    pub window: Option<usize>,
    pub dropout: Option<(Dropping, Key)>,
}

impl Head<'_> {
    /// Writes the output of some whole blocks of queries, and the weights to `kept` unless that is empty.
    pub fn forward(
        &self,
        caller: Caller<'_>,
        scratch: &mut [f32],
        queries: Range<usize>,
        mut y: MatrixMut<'_>,
        mut kept: &mut [f32],
    ) {
        for block in self.blocks(queries.clone()) {
            let p = self.weights(caller, &block, scratch);
            if let Some(kept) = kept.split_off_mut(..p.len()) {
                kept.copy_from_slice(p);
            }
            self.drop_some(&block, p);
            // Y = P·V
            let product = Product::new(NoTrans, NoTrans, block.read(p), rows(self.v, &block.keys));
            let own = block.queries.start - queries.start..block.queries.end - queries.start;
            product.write_in_item(caller, 0.0, rows_mut(&mut y, &own));
        }
    }

    /// Overwrites `dq`, and adds to `dk`, to `dv`, and to `bias_share` unless that is empty.
    pub fn backward(
        &self,
        caller: Caller<'_>,
        scratch: &mut [f32],
        dy: Matrix<'_>,
        mut kept: &[f32],
        gradients: [MatrixMut<'_>; 3],
        bias_share: &mut [f32],
    ) {
        let [mut dq, mut dk, mut dv] = gradients;
        let (p, ds) = scratch.split_at_mut(scratch.len() / 2);
        for block in self.blocks(0..self.q.dim().0) {
            let Block { queries, keys, .. } = &block;
            let q = rows(self.q, queries);
            let k = rows(self.k, keys);
            let v = rows(self.v, keys);
            let dy = rows(dy, queries);
            let p = &mut p[..queries.len() * block.stride];
            match kept.split_off(..p.len()) {
                Some(kept) => p.copy_from_slice(kept),
                None => _ = self.weights(caller, &block, p),
            }
            // dP = dY·Vᵀ, which the softmax turns into dS.
            let ds = block.write(caller, Product::new(NoTrans, Trans, dy, v), ds);
            self.drop_some(&block, ds);
            match self.bias.filter(|_| !bias_share.is_empty()) {
                None => softmax::backward(ds, p, block.stride, self.scale),
                Some(bias) => {
                    let bias = bias.starting_at(keys.start);
                    softmax::backward(ds, p, block.stride, 1.0);
                    for (query, row) in queries.clone().zip(ds.chunks_exact(block.stride)) {
                        bias.add_gradient(query, &row[..keys.len()], bias_share);
                    }
                    self.scale_scores(ds);
                }
            }
            self.drop_some(&block, p);
            let p = block.read(p);
            let ds = block.read(ds);
            // dV += Pᵀ·dY
            Product::new(Trans, NoTrans, p, dy).write_in_item(caller, 1.0, rows_mut(&mut dv, keys));
            // dQ = dS·K
            Product::new(NoTrans, NoTrans, ds, k).write_in_item(
                caller,
                0.0,
                rows_mut(&mut dq, queries),
            );
            // dK += dSᵀ·Q
            Product::new(Trans, NoTrans, ds, q).write_in_item(caller, 1.0, rows_mut(&mut dk, keys));
        }
    }

    /// Computes `P = softmax(scale · Q·Kᵀ + bias)` for a block, in `scratch`.
    fn weights<'s>(
        &self,
        caller: Caller<'_>,
        block: &Block,
        scratch: &'s mut [f32],
    ) -> &'s mut [f32] {
        let q = rows(self.q, &block.queries);
        let k = rows(self.k, &block.keys);
        let scores = block.write(caller, Product::new(NoTrans, Trans, q, k), scratch);
        if let Some(bias) = self.bias {
            let bias = bias.starting_at(block.keys.start);
            self.scale_scores(scores);
            for (query, row) in block.queries.clone().zip(scores.chunks_exact_mut(block.stride)) {
                bias.add_to(query, &mut row[..block.keys.len()]);
            }
        }
        let mask = self.mask.map(|mask| &mask[block.keys.clone()]);
        if let Some(mask) = mask.filter(|mask| mask.contains(&0.0)) {
            softmax::hide(scores, block.stride, mask);
        }
        if self.window.is_some() {
            for (query, row) in block.queries.clone().zip(scores.chunks_exact_mut(block.stride)) {
                row[..block.column_of(self.first_key(query))].fill(f32::NEG_INFINITY);
            }
        }
        let visible = |row| block.column_of(self.keys_up_to(block.queries.start + row));
        let scale = if self.bias.is_some() { 1.0 } else { self.scale };
        softmax::forward(scores, block.stride, scale, visible);
        scores
    }

    /// Returns the number of values of scratch memory that a block's weights need.
    pub fn block_len(queries: usize, keys: usize) -> usize {
        queries.min(BLOCK_ROWS) * keys.next_multiple_of(LANES)
    }

    /// Returns the number of values that a training pass keeps of one head's weights.
    pub fn kept_len(queries: usize, keys: usize) -> usize {
        if keys <= MAX_KEPT_KEYS { queries * keys.next_multiple_of(LANES) } else { 0 }
    }

    /// Returns the number of queries in a whole block.
    pub fn block_rows(&self) -> usize {
        // Smaller blocks skip more of what the causal mask hides.
        let size = if self.causal {
            (self.k.dim().0 / 4).next_multiple_of(32).clamp(32, BLOCK_ROWS)
        } else {
            BLOCK_ROWS
        };
        if self.window.is_some() { size.min(WINDOW_BLOCK_ROWS) } else { size }
    }

    /// Cuts some queries into blocks, which leave out the keys before and after those that they can see.
    fn blocks(&self, queries: Range<usize>) -> impl Iterator<Item = Block> {
        let keys = self.k.dim().0;
        let last_kept = |mask: &[f32]| mask.iter().rposition(|&kept| kept != 0.0);
        let unpadded = self.mask.map_or(keys, |mask| last_kept(mask).map_or(0, |last| last + 1));
        let size = self.block_rows();
        queries.clone().step_by(size).map(move |start| {
            let end = queries.end.min(start + size);
            let keys_end = self.keys_up_to(end - 1).min(unpadded);
            let keys = self.first_key(start).min(keys_end)..keys_end;
            Block { queries: start..end, stride: keys.len().max(1).next_multiple_of(LANES), keys }
        })
    }

    /// Returns the first key that any window leaves to a query.
    fn first_key(&self, query: usize) -> usize {
        let queries = self.q.dim().0;
        let keys = self.k.dim().0;
        self.window.map_or(0, |reach| (keys + query).saturating_sub(queries + reach))
    }

    /// Counts the keys up to the last that the causal mask and any window leave to a query.
    #[inline(always)]
    fn keys_up_to(&self, query: usize) -> usize {
        let queries = self.q.dim().0;
        let keys = self.k.dim().0;
        let ahead = if self.causal { Some(0) } else { self.window };
        ahead.map_or(keys, |ahead| (keys + query + ahead + 1).saturating_sub(queries).min(keys))
    }

    fn scale_scores(&self, scores: &mut [f32]) {
        let scale = self.scale;
        map_in_place(scores, move |score| score * scale);
    }

    /// Applies dropout to a block's weights, or to their gradient.
    fn drop_some(&self, block: &Block, weights: &mut [f32]) {
        let Some((dropping, key)) = self.dropout else { return };
        for (query, row) in block.queries.clone().zip(weights.chunks_exact_mut(block.stride)) {
            dropping.apply_in_place(key.child(query as u64), row);
        }
    }
}

/// Some queries, and the keys that any of them sees.
struct Block {
    queries: Range<usize>,
    keys: Range<usize>,
    /// The distance between the rows of its weights, which is a whole number of vectors.
    stride: usize,
}

impl Block {
    /// Counts the block's keys before this one.
    #[inline(always)]
    fn column_of(&self, key: usize) -> usize {
        key.min(self.keys.end).saturating_sub(self.keys.start)
    }

    /// Computes a (queries, keys) product in `scratch`, with zeros between its rows.
    fn write<'s>(
        &self,
        caller: Caller<'_>,
        product: Product<'_>,
        scratch: &'s mut [f32],
    ) -> &'s mut [f32] {
        let rows = 0..self.queries.len();
        let columns = 0..self.keys.len();
        let values = &mut scratch[..rows.len() * self.stride];
        values.fill(0.0);
        let mut padded = MatrixMut::new(values, (rows.len(), self.stride));
        product.write_in_item(caller, 1.0, padded.tile(&Tile { rows, columns }));
        values
    }

    fn read<'s>(&self, values: &'s [f32]) -> Matrix<'s> {
        let rows = self.queries.len();
        Matrix::new(values, (rows, self.stride)).part(0..rows, 0..self.keys.len())
    }
}

fn rows<'a>(matrix: Matrix<'a>, rows: &Range<usize>) -> Matrix<'a> {
    matrix.part(rows.clone(), 0..matrix.dim().1)
}

fn rows_mut<'m>(matrix: &'m mut MatrixMut<'_>, rows: &Range<usize>) -> MatrixMut<'m> {
    matrix.tile(&Tile { rows: rows.clone(), columns: 0..matrix.dim().1 })
}
