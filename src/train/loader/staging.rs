//! Showing a user's source and augmentations one example at a time.

use std::ops::Range;

use super::{Batch, DataLoader};
use crate::array::RowSelection;
use crate::data::Example;
use crate::error::Result;
use crate::random::Key;
use crate::threads::Threads;

/// A user's code is assumed to take this long for each value of an example.
const FILL_WORK: usize = 256;

impl DataLoader<'_> {
    /// Runs the user's source and augmentations. Of several errors, that of the first row is kept.
    pub(super) fn stage(
        &self,
        batch: &mut Batch,
        rows: &RowSelection<'_>,
        epoch: Option<Key>,
        threads: Threads,
    ) -> Result<()> {
        let spans = &batch.spans;
        let len = batch.example_len();
        let staged = batch.staged.resize(rows.len().saturating_mul(len), "a batch of examples")?;
        threads.try_for_rows(rows.len(), len.saturating_mul(FILL_WORK), staged, |part, staged| {
            let mut examples = part.zip(staged.chunks_exact_mut(len));
            examples
                .try_for_each(|(place, values)| self.fill(values, spans, rows.get(place), epoch))
        })
    }

    fn fill(
        &self,
        values: &mut [f32],
        spans: &[Range<usize>],
        row: usize,
        epoch: Option<Key>,
    ) -> Result<()> {
        for (field, span) in self.fields.iter().zip(spans) {
            field.read_in_epoch(
                epoch,
                RowSelection::Span(row..row + 1),
                None,
                &mut values[span.clone()],
            )?;
        }
        let (inputs, targets) = spans[..spans.len() - 1].split_at(self.wiring.inputs.len());
        let mut example = Example {
            row,
            seed: 0,
            training: epoch.is_some(),
            values,
            inputs,
            targets,
            position_weights: self.position_weights.map(|field| spans[field].clone()),
            lengths: &self.source_lengths,
            links: &self.links,
        };
        let augmentations = self.data.augmentations.iter().filter(|_| epoch.is_some());
        for (fill, index) in self.data.source.iter().chain(augmentations).zip(0..) {
            example.seed = epoch.unwrap_or_default().child(row as u64).child(index).bits();
            fill(&mut example)?;
        }
        Ok(())
    }
}
