//! The weights of a batch's rows and positions, and what does not count at all.

use super::batch::Gathered;
use super::field::Masking;
use super::{Batch, DataLoader};
use crate::array::RowSelection;
use crate::error::{Error, Result};

impl DataLoader<'_> {
    /// Leaves out of a gathered batch the rows whose weight is 0, and lists the others in `kept`.
    pub fn drop_weightless(&self, batch: &mut Batch, rows: &RowSelection<'_>, kept: &mut Vec<u32>) {
        for (place, row) in rows.numbers().enumerate() {
            if self.weights(batch).is_some_and(|weights| weights[place] == 0.0) {
                continue;
            }
            for gathered in
                batch.fields[..self.fields.len()].iter_mut().filter(|_| place > kept.len())
            {
                let width = gathered.example.elements();
                gathered
                    .values
                    .values_mut()
                    .copy_within(place * width..(place + 1) * width, kept.len() * width);
            }
            kept.push(row);
        }
    }

    /// Gives each real position of a target its example's weight times its own. Padding and missing
    /// values get none.
    pub fn weigh_positions(&self, batch: &mut Batch, rows: &RowSelection<'_>) -> Result<()> {
        for target in (0..self.outputs.len()).filter(|&target| self.weighs_positions(target)) {
            let index = self.target_field(target);
            let field = &self.fields[index];
            let example = batch.fields[index].example;
            let positions = field.positions_in(&example);
            let mut buffer = std::mem::take(&mut batch.fields[index].position_weights);
            // A mask of single values widens the weights where they lie.
            let masks_values = field.masking.is_some_and(|masking| masking.is_by_value);
            let count = if masks_values { example.elements() } else { positions };
            let all = buffer.resize(rows.len() * count, "the weights of a batch")?;
            for (place, weights) in all.chunks_exact_mut(count).enumerate() {
                self.weigh_example(
                    batch,
                    index,
                    place,
                    rows.get(place),
                    &mut weights[..positions],
                )?;
            }
            let gathered = &mut batch.fields[index];
            gathered.position_weights = buffer;
            gathered.positions = count;
            if let Some(masking) = field.masking {
                mask_missing(gathered, masking, positions, rows.len());
            }
        }
        Ok(())
    }

    /// Fills in the weights of one example's positions, for the target in field number `index`.
    fn weigh_example(
        &self,
        batch: &Batch,
        index: usize,
        place: usize,
        row: usize,
        weights: &mut [f32],
    ) -> Result<()> {
        let field = &self.fields[index];
        let length = field.lengths().map_or(weights.len(), |lengths| lengths.of(row));
        let (real, padding) = weights.split_at_mut(length);
        real.fill(self.weights(batch).map_or(1.0, |weights| weights[place]));
        padding.fill(0.0);
        let Some(given) = self.position_weights else { return Ok(()) };
        let count = self.fields[given].real_len(row);
        if count != length && count != field.positions_in(&field.example) {
            let subject = format_args!("the weights of {}", field.subject);
            let expected = format!("one for each of the {length} positions of row {row}");
            return Err(Error::shape(subject, expected, count));
        }
        let own = batch.fields[given].rows(&(place..place + 1));
        real.iter_mut().zip(own).for_each(|(weight, own)| *weight *= own);
        Ok(())
    }
}

/// Takes the weight from each missing value of a target, and replaces the value by 0.
fn mask_missing(target: &mut Gathered, masking: Masking, positions: usize, rows: usize) {
    let width = target.example.elements();
    let stride = masking.class_stride;
    let block = width / positions * stride;
    let position_of = |at: usize| at / block * stride + at % stride;
    for place in 0..rows {
        let values = &mut target.values.values_mut()[place * width..][..width];
        let weights = &mut target.position_weights.values_mut()[place * target.positions..];
        // No value lies before its position, so going backwards overwrites no weight before its use.
        for (at, value) in values.iter_mut().enumerate().rev() {
            if masking.is_by_value {
                weights[at] = if value.is_nan() { 0.0 } else { weights[position_of(at)] };
            } else if value.is_nan() {
                weights[position_of(at)] = 0.0;
            }
            if value.is_nan() {
                *value = 0.0;
            }
        }
    }
}
