//! The values that a loader has gathered.

use std::ops::Range;
use std::sync::Arc;

use crate::array::Shape;
use crate::error::Result;
use crate::graph::Supply;
use crate::memory::Buffer;

/// The values of a training step's rows.
#[derive(Debug, Default)]
pub(in crate::train) struct Batch {
    /// There is one of these for each field of the loader.
    pub fields: Vec<Gathered>,
    /// Where each field lies in a staged example.
    pub(super) spans: Vec<Range<usize>>,
    /// One example after another, for the user's code.
    pub(super) staged: Buffer,
    /// One field of one example, not rounded to `f32`.
    pub(super) exact: Vec<f64>,
}

impl Batch {
    /// Returns the shape of an input in a pass over so many rows.
    #[inline]
    pub fn input_shape(&self, input: usize, rows: usize) -> Result<Shape> {
        let Gathered { example, fixed, .. } = &self.fields[input];
        input_shape(example, fixed.as_deref(), rows)
    }

    /// Returns the number of values of a staged example.
    pub(super) fn example_len(&self) -> usize {
        self.spans.last().map_or(0, |span| span.end)
    }
}

/// The values of an input that is the same for every batch, in the network's units.
#[derive(Debug)]
pub(in crate::train) struct FixedInput {
    pub shape: Shape,
    pub values: Buffer,
}

#[inline]
pub(super) fn input_shape(
    example: &Shape,
    fixed: Option<&FixedInput>,
    rows: usize,
) -> Result<Shape> {
    fixed.map_or_else(|| Shape::joined(&[rows], example), |fixed| Ok(fixed.shape))
}

/// The values of one field in one step.
#[derive(Debug, Default)]
pub(in crate::train) struct Gathered {
    /// The shape of each example, with its padding.
    pub example: Shape,
    pub values: Buffer,
    /// An input with such values has examples of no values.
    pub(super) fixed: Option<Arc<FixedInput>>,
    /// The weight of each position of a target, which is 0 for padding and for what is missing.
    pub position_weights: Buffer,
    /// The number of those weights in each example.
    pub positions: usize,
}

impl Gathered {
    pub fn rows(&self, rows: &Range<usize>) -> &[f32] {
        let width = self.example.elements();
        &self.values.values()[rows.start * width..rows.end * width]
    }
}

/// Some rows of a batch, lent to the inputs of one pass.
pub(in crate::train) struct BatchRows<'a> {
    pub batch: &'a Batch,
    pub rows: Range<usize>,
}

impl Supply for BatchRows<'_> {
    fn values(&self, input: usize) -> &[f32] {
        let gathered = &self.batch.fields[input];
        match &gathered.fixed {
            Some(fixed) => fixed.values.values(),
            None => gathered.rows(&self.rows),
        }
    }
}
