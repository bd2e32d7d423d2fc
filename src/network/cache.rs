//! The sequences that a workspace holds for a caller who has none of its own.

use ndarray::ArrayView2;

use super::{Network, Workspace};
use crate::array::AnyArray;
use crate::error::Result;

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
