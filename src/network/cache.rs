//! The sequences that a workspace holds for a caller who has none of its own.

use ndarray::ArrayView2;

use super::advance::steps_in_row;
use super::{Network, Sequence, Workspace};
use crate::array::AnyArray;
use crate::error::{Error, Result};
use crate::memory::reserve;

/// A sequence for each row of [`Network::predict_next`], all of one length.
#[derive(Clone, Debug, Default)]
pub(super) struct OwnSequences {
    rows: usize,
    /// Any beyond the number of rows are spare.
    sequences: Vec<Sequence>,
}

impl OwnSequences {
    fn steps(&self) -> usize {
        self.sequences.first().map_or(0, Sequence::steps)
    }

    /// Returns a sequence for each row of `x`, if that goes on from the rows before it.
    fn for_rows_of(&mut self, x: &dyn AnyArray) -> Result<&mut [Sequence]> {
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

impl Workspace {
    /// Returns how many steps [`Network::predict_next`] has seen since the cache was last cleared.
    pub fn cached_steps(&self) -> usize {
        self.own_sequences.steps()
    }

    /// Forgets the steps that [`Network::predict_next`] has seen, so that a new sequence can start.
    pub fn clear_cache(&mut self) {
        self.own_sequences.sequences.iter_mut().for_each(|sequence| sequence.truncate(0));
    }
}

impl Network {
    /// Appends the steps of `x`, which is (B, T, …), to the sequences in the workspace's cache, and returns
    /// the output at the last step: a language model's (B, V) logits for the next token.
    ///
    /// It is [`advance`](Self::advance) for sequences of one length, which the workspace holds. Rows of
    /// different lengths are an error, and so is another number of rows than the cache has. After an
    /// error the cache is empty.
    pub fn predict_next<'w>(
        &self,
        workspace: &'w mut Workspace,
        x: &(impl AnyArray + ?Sized),
    ) -> Result<ArrayView2<'w, f32>> {
        let mut own = std::mem::take(&mut workspace.own_sequences);
        let outcome = self
            .bind_steps(workspace, &[], &x)
            .and_then(|()| self.append_steps(workspace, own.for_rows_of(&x)?, &x));
        workspace.own_sequences = own;
        outcome.inspect_err(|_| workspace.clear_cache())?;
        Ok(workspace.results.results[0].matrix())
    }
}
