//! What a workspace keeps between calls that advance sequences.

use std::sync::Arc;

use super::sequence::{Sequence, Source};
use crate::array::{AnyArray, Shape};
use crate::error::{Error, Result};
use crate::graph::{GraphId, Route, Supply};
use crate::layer::Cache;
use crate::memory::{Buffer, reserve};

/// The route that a workspace has used last, and the memory of one call of `Network::advance`.
#[derive(Clone, Debug, Default)]
pub(super) struct Decoder {
    /// The route is for this graph, and for sequences that were started with these input nodes.
    pub graph: Option<GraphId>,
    pub fixed_inputs: Vec<usize>,
    pub route: Route,
    /// The input that takes the steps.
    pub input: usize,

    /// The sequences lend their caches and sources for the time of a call.
    pub caches: Vec<Cache>,
    pub sources: Vec<Arc<Source>>,
    /// The nodes of the feeds, and then those that the route keeps.
    pub supplied: Vec<usize>,
    /// The values of each end of the route's trunk, at each sequence's last step.
    pub last: Vec<LastSteps>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct LastSteps {
    pub shape: Shape,
    pub values: Buffer,
}

impl LastSteps {
    /// Copies the last step of each row of `x` from a node, which holds all of them without padding.
    pub fn take(&mut self, x: &dyn AnyArray, padded: &Shape, all_steps: &[f32]) -> Result<()> {
        self.shape = padded.with_extent(1, 1)?;
        let step_len = self.shape.step_len();
        let last_steps = self.values.resize(self.shape.elements(), "the last steps")?;
        let mut end = 0;
        for (row, step) in last_steps.chunks_exact_mut(step_len).enumerate() {
            end += steps_in_row(x, row) * step_len;
            step.copy_from_slice(&all_steps[end - step_len..end]);
        }
        debug_assert_eq!(end, all_steps.len(), "a route can always be packed");
        Ok(())
    }
}

impl Supply for Vec<LastSteps> {
    fn values(&self, array: usize) -> &[f32] {
        self[array].values.values()
    }
}

/// A sequence for each row of `Network::predict_next`, all of one length.
#[derive(Clone, Debug, Default)]
pub(super) struct OwnSequences {
    pub rows: usize,
    /// Any beyond the number of rows are spare.
    pub sequences: Vec<Sequence>,
}

impl OwnSequences {
    pub fn steps(&self) -> usize {
        self.sequences.first().map_or(0, Sequence::steps)
    }

    /// Returns a sequence for each row of `x`, if that goes on from the rows before it.
    pub fn for_rows_of(&mut self, x: &dyn AnyArray) -> Result<&mut [Sequence]> {
        let rows = x.extents()[0];
        let steps = x.extents()[1];
        if self.steps() > 0 && rows != self.rows {
            let expected = format!("{} rows, as the cache has", self.rows);
            return Err(Error::shape("input", expected, rows));
        }
        reserve(&mut self.sequences, rows, "the cache")?;
        if let Some(row) = (0..rows).find(|&row| steps_in_row(x, row) != steps) {
            let expected = format!("{steps} steps, as the longest row has, or a call of `advance`");
            let subject = format_args!("input, row {row}");
            return Err(Error::shape(subject, expected, steps_in_row(x, row)));
        }
        while self.sequences.len() < rows {
            let mut sequence = Sequence::new();
            sequence.cache.drops_old_states = true;
            self.sequences.push(sequence);
        }
        self.rows = rows;
        Ok(&mut self.sequences[..rows])
    }
}

/// Returns the number of real steps in a row of (B, T, …).
pub(super) fn steps_in_row(x: &dyn AnyArray, row: usize) -> usize {
    x.lengths().map_or_else(|| x.extents()[1], |lengths| lengths.of(row))
}
