//! The gradients of a network's parameters.

use std::sync::{Arc, OnceLock};

use ndarray::ArrayView2;

use super::rows::SparseRows;
use crate::error::{Error, Result};
use crate::kernels::{each, map_in_place, sum_of_squares};
use crate::memory::{Buffer, Sink, as_matrix, filled};
use crate::param::{Param, Role};
use crate::threads::Threads;

/// One parameter's gradient or, for a running statistic, the sum of what the passes observed.
#[derive(Clone, Debug, Default)]
pub(crate) struct ParamGradient {
    is_wanted: bool,
    /// How many contributions it holds. The first overwrites, and later ones add.
    pub writers: u32,
    buffer: Buffer,
    pub dim: (usize, usize),
    pub is_learned: bool,
    /// For a table that is only looked up, these are the rows whose gradients the buffer holds.
    rows: Option<SparseRows>,
    /// The gradient of all of such a table is made when it is first asked for.
    expanded: OnceLock<Vec<f32>>,
}

/// How much of a gradient is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    None,
    Whole,
    /// Only the rows of a table that were looked up are stored.
    Rows,
}

impl ParamGradient {
    /// Empties it and makes room for the gradient of `param`, as far as that is to be stored.
    pub fn reset_for(&mut self, name: &str, param: &Param, storage: Storage) -> Result<()> {
        self.is_wanted = false;
        self.writers = 0;
        self.dim = param.stored_dim();
        self.is_learned = param.role == Role::Learned;
        self.expanded.take();
        match storage {
            Storage::Rows => self.rows.get_or_insert_default().clear(),
            _ => self.rows = None,
        }
        if storage != Storage::None && !param.frozen {
            let len = if storage == Storage::Whole { self.dim.0 * self.dim.1 } else { 0 };
            self.buffer.resize(len, format_args!("the gradient of `{name}`"))?;
            self.is_wanted = true;
        }
        Ok(())
    }

    /// Returns the number of values that it has room for.
    pub fn stored_len(&self) -> usize {
        if self.is_wanted { self.buffer.values().len() } else { 0 }
    }

    /// Returns the place for a contribution, unless nobody wants it.
    pub fn sink(&mut self) -> Option<Sink<'_>> {
        self.is_wanted.then(|| {
            self.writers += 1;
            Sink { accumulate: self.writers > 1, values: self.buffer.values_mut() }
        })
    }

    /// Adds each row of `terms` to the row of the gradient that `rows` gives for it, if any.
    pub fn add_to_rows(
        &mut self,
        rows: impl ExactSizeIterator<Item = Option<usize>>,
        terms: &[f32],
    ) -> Result<()> {
        if self.rows.is_some() {
            return self.merge(rows, Some(terms));
        }
        let width = self.dim.1;
        if let Some(table) = self.sink().map(Sink::into_sum) {
            for (row, term) in
                rows.zip(terms.chunks_exact(width)).filter_map(|(row, term)| Some((row?, term)))
            {
                each!(Sink::adding_to(&mut table[row * width..][..width]), [term] => term);
            }
        }
        Ok(())
    }

    /// Gives these rows a place among the stored ones, and adds any terms to them.
    pub fn merge(
        &mut self,
        rows: impl ExactSizeIterator<Item = Option<usize>>,
        terms: Option<&[f32]>,
    ) -> Result<()> {
        let Some(stored) = self.rows.as_mut().filter(|_| self.is_wanted) else { return Ok(()) };
        self.expanded.take();
        self.writers += 1;
        stored.add(&mut self.buffer, self.dim, rows, terms)
    }

    /// Returns the rows that are stored, unless the gradient is stored whole.
    pub fn stored_rows(&self) -> Option<&[u32]> {
        self.rows.as_ref().map(SparseRows::numbers)
    }

    /// Returns the stored values, which leave out the rows of a table that were not looked up.
    pub fn written(&self) -> Option<&[f32]> {
        (self.writers > 0).then(|| self.buffer.values())
    }

    pub fn written_mut(&mut self) -> Option<&mut [f32]> {
        self.expanded.take();
        (self.writers > 0).then(|| self.buffer.values_mut())
    }

    /// Returns the row and the column of a value of [`written`](Self::written).
    pub fn place_of(&self, at: usize) -> (usize, usize) {
        let row = at / self.dim.1;
        let column = at % self.dim.1;
        (self.stored_rows().map_or(row, |rows| rows[row] as usize), column)
    }

    /// Fills `to` with the whole gradient, from value number `start` on.
    pub fn expand(&self, start: usize, to: &mut [f32]) {
        match &self.rows {
            Some(rows) => rows.expand(self.buffer.values(), self.dim.1, start, to),
            None => to.copy_from_slice(&self.buffer.values()[start..][..to.len()]),
        }
    }

    /// Returns the whole of a gradient that has been written.
    pub fn whole(&self) -> Result<&[f32]> {
        if self.rows.is_none() {
            return Ok(self.buffer.values());
        }
        if let Some(whole) = self.expanded.get() {
            return Ok(whole);
        }
        let mut whole = filled(0.0, self.dim.0 * self.dim.1, "the gradient of a table")?;
        self.expand(0, &mut whole);
        Ok(self.expanded.get_or_init(|| whole))
    }
}

/// Where [`Pass::backward`](crate::network::Pass::backward) leaves the gradients of the parameters for
/// [`Optimizer::step`](crate::optim::Optimizer::step). Its memory is reused from step to step.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    pub(crate) names: Arc<[String]>,
    pub(crate) params: Vec<ParamGradient>,
    /// The threads of the pass that wrote them, which the optimizer's step uses too.
    pub(crate) threads: Option<Threads>,
}

impl Gradients {
    /// Makes an empty set, which takes its shapes from the first backward pass.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the gradient of a parameter, such as `"0.weight"`. It is an error to ask for one that is
    /// frozen, or that no seeded output depends on.
    pub fn get(&self, name: &str) -> Result<ArrayView2<'_, f32>> {
        let all = || {
            let params = self.names.iter().zip(&self.params);
            params.filter(|(_, gradient)| gradient.is_learned && gradient.writers > 0)
        };
        match all().find(|(known, _)| *known == name) {
            Some((_, gradient)) => Ok(as_matrix(gradient.whole()?, gradient.dim)),
            None => Err(Error::unknown_name("gradient", name, all().map(|(name, _)| name))),
        }
    }

    /// Forgets the gradients, so that [`Pass::accumulate`](crate::network::Pass::accumulate) starts from zero.
    pub fn clear(&mut self) {
        for gradient in &mut self.params {
            gradient.writers = 0;
        }
    }

    /// Returns the L2 norm of all gradients together.
    pub fn norm(&self) -> f64 {
        let learned = self.params.iter().filter(|gradient| gradient.is_learned);
        let squares = learned.filter_map(|gradient| gradient.written().map(sum_of_squares));
        squares.sum::<f64>().sqrt()
    }

    /// Scales the gradients down to a [`norm`](Self::norm) of `max_norm` if theirs is larger, as
    /// `clip_grad_norm_` does, and returns the norm that they had. After a negative or NaN limit the
    /// optimizer refuses the step.
    pub fn clip_norm(&mut self, max_norm: f32) -> f64 {
        let norm = self.norm();
        self.clip(norm, max_norm);
        norm
    }

    pub(crate) fn clip(&mut self, norm: f64, max_norm: f32) {
        let factor = (f64::from(max_norm) / (norm + 1e-6)) as f32;
        if max_norm.is_nan() || max_norm < 0.0 {
            self.scale(f32::NAN);
        } else if factor < 1.0 {
            self.scale(factor);
        }
    }

    /// Multiplies every gradient by `factor`.
    pub fn scale(&mut self, factor: f32) {
        let learned = self.params.iter_mut().filter(|gradient| gradient.is_learned);
        for values in learned.filter_map(|gradient| gradient.written_mut()) {
            map_in_place(values, move |value| value * factor);
        }
    }
}
