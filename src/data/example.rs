//! One example on its way into a batch.

use std::ops::Range;

use crate::array::Lengths;
use crate::loss::Link;

/// An example that a source fills or an augmentation changes, in the user's units.
#[derive(Debug)]
pub struct Example<'a> {
    pub(crate) row: usize,
    pub(crate) seed: u64,
    pub(crate) training: bool,
    /// The inputs, then the targets, then the weight.
    pub(crate) values: &'a mut [f32],
    pub(crate) inputs: &'a [Range<usize>],
    pub(crate) targets: &'a [Range<usize>],
    /// For each input and then each target, the lengths that were declared for a source.
    pub(crate) lengths: &'a [Option<Lengths<'a>>],
    /// The weights of the targets' positions or pixels, if the data set has any.
    pub(crate) position_weights: Option<Range<usize>>,
    /// What the losses take each target's output for.
    pub(crate) links: &'a [Option<Link>],
}

impl Example<'_> {
    /// Returns the row of the example in the data that the data set was made from.
    pub fn row(&self) -> usize {
        self.row
    }

    /// Returns a seed that depends on the trainer's seed, the epoch and the row, and on nothing else.
    /// Outside training it depends on the row alone.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Tells whether the example is read to be trained on, rather than for validation or
    /// standardising.
    pub fn is_training(&self) -> bool {
        self.training
    }

    /// Borrows the values for the network's input number `index`, in row-major order. Those of a
    /// [`Ragged`](super::Ragged) input end with their padding, and a
    /// [fixed](crate::Dataset::fixed_input) one has none.
    ///
    /// # Panics
    /// If the network has no such input.
    pub fn input(&mut self, index: usize) -> &mut [f32] {
        self.field(index, self.inputs[index].clone())
    }

    /// Borrows target number `index`, in the order in which the data set was given the targets.
    ///
    /// # Panics
    /// If the data set has no such target.
    pub fn target(&mut self, index: usize) -> &mut [f32] {
        self.field(self.inputs.len() + index, self.targets[index].clone())
    }

    /// Sets the weight of the example in the loss.
    pub fn set_weight(&mut self, weight: f32) {
        self.values[self.values.len() - 1] = weight;
    }

    fn field(&mut self, field: usize, span: Range<usize>) -> &mut [f32] {
        let values = &mut self.values[span];
        match self.lengths.get(field) {
            Some(Some(lengths)) => &mut values[..lengths.real_len(self.row)],
            _ => values,
        }
    }
}
