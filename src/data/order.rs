//! The order in which an epoch takes the rows. Checkpoints depend on its every draw.

use super::Dataset;
use crate::array::Lengths;
use crate::error::{Error, Result};
use crate::memory::reserve;
use crate::random::Key;

/// Rows are sorted by length within this many steps, so that batches still vary between epochs.
const STEPS_PER_POOL: usize = 64;

pub(crate) fn shuffle<T>(rows: &mut [T], key: Key) {
    swaps(rows.len(), key).for_each(|(last, other)| rows.swap(last, other));
}

/// Yields the swaps of Fisher and Yates's shuffle.
fn swaps(len: usize, key: Key) -> impl Iterator<Item = (usize, usize)> {
    (1..len).rev().map(move |last| {
        let draw = u128::from(key.child(last as u64).bits()) * (last as u128 + 1);
        (last, (draw >> 64) as usize)
    })
}

impl Dataset<'_> {
    /// Makes each batch of examples of similar length, so that little of it is padding. An input
    /// must be [`Ragged`](super::Ragged), or have [`input_lengths`](Self::input_lengths). The
    /// batches still change from epoch to epoch, and come in random order.
    pub fn group_by_length(mut self) -> Result<Self> {
        if self.lengths_of_inputs().next().is_none() {
            return Err(Error::invalid(
                "`group_by_length` needs an input that is `Ragged`, or `input_lengths`",
            ));
        }
        self.groups_by_length = true;
        Ok(self)
    }

    fn lengths_of_inputs(&self) -> impl Iterator<Item = Lengths<'_>> {
        let of_source = self.source_inputs.values().filter_map(|input| input.lengths.as_ref());
        let of_arrays = self.inputs.iter().filter_map(|input| input.lengths());
        of_arrays.chain(of_source.map(|lengths| lengths.with_width(1)))
    }

    /// Fills `order` with the rows of an epoch, shuffled if it has a key.
    pub(crate) fn epoch_order(
        &self,
        order: &mut Vec<u32>,
        key: Option<Key>,
        step_rows: usize,
    ) -> Result<()> {
        order.clear();
        reserve(order, self.rows(), "the order of the rows")?;
        order.extend(self.own_rows().numbers());
        key.inspect(|&key| shuffle(order, key));
        if !self.groups_by_length {
            return Ok(());
        }
        let lengths: Vec<_> = self.lengths_of_inputs().collect();
        for pool in order.chunks_mut(step_rows.saturating_mul(STEPS_PER_POOL)) {
            pool.sort_by_key(|&row| lengths.iter().map(|own| own.of(row as usize)).max());
        }
        // The short batch stays last, where the trainer expects it.
        let whole_steps = order.len() / step_rows;
        for (last, other) in key.into_iter().flat_map(|key| swaps(whole_steps, key.child(u64::MAX)))
        {
            for place in 0..step_rows {
                order.swap(last * step_rows + place, other * step_rows + place);
            }
        }
        Ok(())
    }
}
