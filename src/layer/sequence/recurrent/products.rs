//! The products of a sweep. The state takes a small product for each step. The inputs and the
//! weights' gradients take one for a stretch of steps, whose gates then are still in the cache.
//!
//! In here the steps come first, in the order in which they are read, so that the rows of one step lie
//! together. X is (T·B, in), the gates G are (T·B, 4·hidden), and H is the first columns of the states.

use std::ops::Range;

use super::sweep::{Sweep, Trace};
use super::{PARAMS, Recurrent};
use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::{Matrix, MatrixMut, Product, Tile};
use crate::error::Result;
use crate::kernels::math::flush;
use crate::kernels::{SOFTMAX_WORK, add_rows, each, map_in_place, simd};
use crate::layer::{Caches, Param, Scratch, Sinks};
use crate::memory::{Buffer, Sink};

const WEIGHT_IH: usize = 0;
const WEIGHT_HH: usize = 1;
const BIAS_IH: usize = 2;
const BIAS_HH: usize = 3;
/// A stretch of steps has about this many rows, which give sgemm its full speed.
const STRETCH_ROWS: usize = 256;

impl Sweep<'_> {
    pub fn forward(
        &self,
        x: &[f32],
        trace: &mut Trace<'_>,
        y: &mut [f32],
        biases: &mut Buffer,
    ) -> Result<()> {
        let Recurrent { inputs, hidden, .. } = self.layer;
        let examples = self.examples;
        let gate_width = self.gate_width();
        let state_width = self.state_width();
        let biases = self.biases(biases)?;
        for (row, to) in trace.x.chunks_exact_mut(*inputs).enumerate() {
            match self.place_of(row) {
                Some(place) => to.copy_from_slice(&x[place * inputs..][..*inputs]),
                None => to.fill(0.0),
            }
        }
        for rows in self.stretches() {
            // G = X·W_ihᵀ + b
            let x = Matrix::new(&trace.x[rows.start * inputs..], (rows.len(), *inputs));
            let product = Product::new(NoTrans, Trans, x, self.param(WEIGHT_IH).matrix());
            let gates = &mut trace.gates[rows.start * gate_width..rows.end * gate_width];
            gates.chunks_exact_mut(gate_width).for_each(|row| row.copy_from_slice(biases));
            self.add(product, gates, gate_width, 0)?;
            for (row, gates) in
                rows.step_by(examples).zip(gates.chunks_exact_mut(examples * gate_width))
            {
                let (states, next) = trace.states[row * state_width..].split_at_mut(trace.step_len);
                self.step(row, gates, states, &mut next[..trace.step_len])?;
            }
        }

        for (row, state) in trace.states[trace.step_len..].chunks_exact(state_width).enumerate() {
            if self.place_of(row).is_none() {
                continue;
            }
            let y = &mut y[self.in_output(row % examples, self.step_of(row))];
            if self.is_real(row) { y.copy_from_slice(&state[..*hidden]) } else { y.fill(0.0) }
        }
        for (part, state) in self.appended_state().zip(trace.last_state().chunks_exact(*hidden)) {
            y[part].copy_from_slice(state);
        }
        Ok(())
    }

    /// Takes the step whose rows start at `first_row`, given the sums of its inputs in `gates`.
    fn step(
        &self,
        first_row: usize,
        gates: &mut [f32],
        states: &[f32],
        next: &mut [f32],
    ) -> Result<()> {
        let cell = self.layer.cell;
        let gate_width = self.gate_width();
        let state_width = self.state_width();
        // G += H·W_hhᵀ
        for (rows, columns) in self.routes() {
            let product =
                Product::new(NoTrans, Trans, self.hidden_of(states), self.weight_hh(rows));
            self.add(product, gates, gate_width, columns.start)?;
        }
        self.threads.for_rows(
            self.examples,
            self.cell_work(),
            (gates, next),
            |span, (gates, next)| {
                let rows =
                    gates.chunks_exact_mut(gate_width).zip(next.chunks_exact_mut(state_width));
                simd!(for (example, (gates, next)) in span.zip(rows) {
                    let state = &states[example * state_width..][..state_width];
                    match self.is_real(first_row + example) {
                        true => cell.forward(gates, state, next),
                        false => next.copy_from_slice(state),
                    }
                });
            },
        );
        Ok(())
    }

    /// Adds to the gradients of the parameters, the steps and any first state, whose place is given.
    pub fn backward(
        &self,
        trace: &Trace<'_>,
        dy: &[f32],
        scratch: &mut Scratch,
        sinks: &mut Sinks<'_>,
        first_state: Option<usize>,
    ) -> Result<()> {
        let Scratch { work: [sums, carried, spare], .. } = scratch;
        let hidden = self.layer.hidden;
        let examples = self.examples;
        let gate_width = self.gate_width();
        let carried = carried.resize(trace.step_len, "the state's gradient")?;
        carried.fill(0.0);
        for (part, carried) in self.appended_state().zip(carried.chunks_exact_mut(hidden)) {
            carried.copy_from_slice(&dy[part]);
        }
        for rows in self.stretches().rev() {
            let sums = sums.resize(rows.len() * gate_width, "the gates' gradient")?;
            for (step, sums) in sums.chunks_exact_mut(examples * gate_width).enumerate().rev() {
                self.step_back(rows.start + step * examples, trace, dy, sums, carried)?;
            }
            self.add_gradients(rows, trace, sums, spare, sinks)?;
        }
        if let Some(state) = first_state.and_then(|place| sinks.input(place)).map(Sink::into_sum) {
            for (part, gradient) in carried.chunks_exact(hidden).enumerate() {
                add_to(&mut state[self.own_half(part)], gradient);
            }
        }
        Ok(())
    }

    /// Writes dG for the step whose rows start at `first_row`, and carries the state's gradient past it.
    fn step_back(
        &self,
        first_row: usize,
        trace: &Trace<'_>,
        dy: &[f32],
        sums: &mut [f32],
        carried: &mut [f32],
    ) -> Result<()> {
        let cell = self.layer.cell;
        let examples = self.examples;
        let gate_width = self.gate_width();
        let state_width = self.state_width();
        let state = |row: usize| &trace.states[row * state_width..][..state_width];
        self.threads.for_rows(
            examples,
            self.cell_work(),
            (&mut *sums, &mut *carried),
            |span, (sums, carried)| {
                // A gradient that fades over many steps would turn subnormal, and slow every product.
                map_in_place(carried, flush);
                let rows =
                    sums.chunks_exact_mut(gate_width).zip(carried.chunks_exact_mut(state_width));
                simd!(for (example, (sums, carried)) in span.zip(rows) {
                    let row = first_row + example;
                    if !self.is_real(row) {
                        sums.fill(0.0);
                        continue;
                    }
                    let dy = &dy[self.in_output(example, self.step_of(row))];
                    carried.iter_mut().zip(dy).for_each(|(dh, dy)| *dh += dy);
                    let gates = &trace.gates[row * gate_width..][..gate_width];
                    cell.backward(gates, state(row), state(row + examples), carried, sums);
                });
            },
        );
        // dH += dG·W_hh
        self.routes().try_for_each(|(rows, columns)| {
            let dg = Matrix::new(sums, (examples, gate_width)).part(0..examples, columns);
            self.add(
                Product::new(NoTrans, NoTrans, dg, self.weight_hh(rows)),
                carried,
                state_width,
                0,
            )
        })
    }

    /// Adds what a stretch, whose dG is in `sums`, gives to the gradients of the parameters and the steps.
    fn add_gradients(
        &self,
        rows: Range<usize>,
        trace: &Trace<'_>,
        sums: &[f32],
        spare: &mut Buffer,
        sinks: &mut Sinks<'_>,
    ) -> Result<()> {
        let Recurrent { cell, inputs, hidden, .. } = self.layer;
        let first_param = self.direction * PARAMS;
        let dg = |columns| {
            Matrix::new(sums, (rows.len(), self.gate_width())).part(0..rows.len(), columns)
        };
        let of_inputs = dg(0..cell.gates() * hidden);
        // dW_ih += dGᵀ·X
        if let Some(dw) = sinks.param(first_param + WEIGHT_IH) {
            let x = Matrix::new(&trace.x[rows.start * inputs..], (rows.len(), *inputs));
            Product::new(Trans, NoTrans, of_inputs, x).write(self.threads, dw.beta(), dw.values)?;
        }
        // dW_hh += dGᵀ·H
        if let Some(dw) = sinks.param(first_param + WEIGHT_HH) {
            let h = self.hidden_of(
                &trace.states[rows.start * self.state_width()..rows.end * self.state_width()],
            );
            for (rows, columns) in self.routes() {
                let product = Product::new(Trans, NoTrans, dg(columns), h);
                product.write(self.threads, dw.beta(), &mut dw.values[rows.start * hidden..])?;
            }
        }
        let totals = spare.resize(self.gate_width(), "the biases' gradient")?;
        totals.fill(0.0);
        add_rows(self.threads, totals, sums);
        if let Some(db) = sinks.param(first_param + BIAS_IH) {
            each!(db, [totals] => totals);
        }
        if let Some(db) = sinks.param(first_param + BIAS_HH).map(Sink::into_sum) {
            self.routes().for_each(|(rows, columns)| add_to(&mut db[rows], &totals[columns]));
        }
        // dX = dG·W_ih
        if let Some(dx) = sinks.input(0).map(Sink::into_sum) {
            let by_step = spare.resize(rows.len() * inputs, "the input's gradient")?;
            let product = Product::new(NoTrans, NoTrans, of_inputs, self.param(WEIGHT_IH).matrix());
            product.write(self.threads, 0.0, by_step)?;
            for (row, gradient) in rows.zip(by_step.chunks_exact(*inputs)) {
                if let Some(place) = self.place_of(row) {
                    add_to(&mut dx[place * inputs..][..*inputs], gradient);
                }
            }
        }
        Ok(())
    }

    /// Appends the state after each step to its example's cache.
    pub fn remember(&self, trace: &Trace<'_>, caches: &mut Caches<'_>) -> Result<()> {
        let states = trace.states[trace.step_len..].chunks_exact(self.state_width());
        for (row, state) in states.enumerate() {
            if self.place_of(row).is_some() {
                caches.push_state(row % self.examples, state)?;
            }
        }
        Ok(())
    }

    /// Writes one example's first state, from its row of the layer's input for that or else as zeros.
    pub fn start(&self, given: Option<&[f32]>, state: &mut [f32]) {
        for (part, to) in state.chunks_exact_mut(self.layer.hidden).enumerate() {
            match given {
                Some(given) => to.copy_from_slice(&given[self.own_half(part)]),
                None => to.fill(0.0),
            }
        }
    }

    /// Returns a row of G that holds the sums of both biases.
    fn biases<'b>(&self, buffer: &'b mut Buffer) -> Result<&'b [f32]> {
        let row = buffer.resize(self.gate_width(), "the biases")?;
        let [of_input, of_state] = [BIAS_IH, BIAS_HH].map(|place| self.param(place).values());
        row.fill(0.0);
        row[..of_input.len()].copy_from_slice(of_input);
        self.routes().for_each(|(rows, columns)| add_to(&mut row[columns], &of_state[rows]));
        Ok(row)
    }

    /// Cuts the rows into stretches of whole steps.
    fn stretches(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        let rows = self.rows();
        let len = STRETCH_ROWS.next_multiple_of(self.examples);
        (0..rows).step_by(len).map(move |start| start..rows.min(start + len))
    }

    /// Returns the work of one example's cell in one step, in multiplications.
    fn cell_work(&self) -> usize {
        2 * self.gate_width() * SOFTMAX_WORK
    }

    /// Adds a product to the columns, from `start` on, of a matrix whose rows have this width.
    fn add(&self, product: Product<'_>, to: &mut [f32], width: usize, start: usize) -> Result<()> {
        let (rows, columns) = product.dim();
        let mut whole = MatrixMut::new(to, (rows, width));
        let part = whole.tile(&Tile { rows: 0..rows, columns: start..start + columns });
        product.for_tiles(self.threads, part, None, |tile, part, _| tile.write(1.0, part))
    }

    /// Iterates over the parts of `weight_hh`: their rows, and the columns of G that they go to.
    fn routes(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let hidden = self.layer.hidden;
        self.layer.cell.routes().iter().map(move |(gates, first)| {
            (
                gates.start * hidden..gates.end * hidden,
                first * hidden..(first + gates.len()) * hidden,
            )
        })
    }

    fn param(&self, place: usize) -> &Param {
        &self.layer.params[self.direction * PARAMS + place]
    }

    fn weight_hh(&self, rows: Range<usize>) -> Matrix<'_> {
        self.param(WEIGHT_HH).matrix().part(rows, 0..self.layer.hidden)
    }

    fn hidden_of<'s>(&self, states: &'s [f32]) -> Matrix<'s> {
        let rows = states.len() / self.state_width();
        Matrix::new(states, (rows, self.state_width())).part(0..rows, 0..self.layer.hidden)
    }
}

fn add_to(sums: &mut [f32], terms: &[f32]) {
    each!(Sink::adding_to(sums), [terms] => terms);
}
