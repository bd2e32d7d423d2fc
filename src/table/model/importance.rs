//! Measures how much each column matters to a model.

use super::prediction::{Score, Scorer};
use super::table_model::{NO_TARGET, TableModel};
use crate::error::{Error, Result};
use crate::random::{Key, Purpose};
use crate::table::encode::binding::Binding;
use crate::table::encode::variable::Code;
use crate::table::read::{Table, shuffled};

/// Each column costs a prediction of whole rows, so the work grows with the square of their number.
const MAX_COLUMNS: usize = 1_000;
/// A column is scored on at most this many rows, counting each shuffle of a small table.
const ROWS_A_COLUMN: usize = 2_000;
/// All columns together are scored on about this many rows at most.
const ROWS_IN_ALL: usize = 100_000;
const MOST_SHUFFLES: usize = 10;

impl TableModel {
    /// Returns each column that the model uses with its permutation importance, the largest first.
    /// That is how far the RMSE rises, or the accuracy falls, when the column is shuffled.
    ///
    /// Give it rows that were held out, of which it takes at most 2,000. Columns that can stand in
    /// for each other all look unimportant. A model of over 1,000 columns is refused.
    pub fn importance(&self, table: &Table, seed: u64) -> Result<Vec<(String, f64)>> {
        let codebook = &self.encoder().codebook;
        let columns: Vec<_> =
            codebook.features.chunk_by(|one, next| one.position == next.position).collect();
        if columns.len() > MAX_COLUMNS {
            let expected = format!("at most {MAX_COLUMNS}");
            return Err(Error::setting(
                "the columns to rank by importance",
                expected,
                columns.len(),
            ));
        }
        let most_rows = (ROWS_IN_ALL / columns.len()).min(ROWS_A_COLUMN);
        let (codes, truths) = Binding::with_target(codebook, table)?.sample(most_rows)?;
        if truths.is_empty() {
            return Err(table.error(NO_TARGET));
        }
        let mut workspace = self.workspace();
        let mut error_of = |codes: &[Code]| -> Result<f64> {
            let mut scorer = Scorer::default();
            let answers = self.answers(&mut workspace, codes)?;
            truths.iter().zip(&answers).for_each(|(&truth, answer)| scorer.add(truth, answer));
            Ok(match scorer.score().expect("there are rows") {
                Score::Accuracy(share) => 1.0 - share,
                Score::Rmse(error) => error,
            })
        };
        let unshuffled = error_of(&codes)?;

        let key = Key::new(seed, Purpose::Shuffle);
        let shuffles = 0..(most_rows / truths.len()).min(MOST_SHUFFLES) as u64;
        let orders: Vec<_> =
            shuffles.map(|shuffle| shuffled(truths.len(), key.child(shuffle))).collect();
        let width = codebook.features.len();
        let mut start = 0;
        let mut importances = Vec::new();
        for variables in columns {
            let own = start..start + variables.len();
            let mut mixed = codes.clone();
            let mut rise = 0.0;
            for order in &orders {
                for (row, &other) in mixed.chunks_exact_mut(width).zip(order) {
                    row[own.clone()].copy_from_slice(&codes[other * width..][own.clone()]);
                }
                rise += error_of(&mixed)? - unshuffled;
            }
            importances.push((variables[0].name.clone(), rise / orders.len() as f64));
            start = own.end;
        }
        importances.sort_by(|one, other| other.1.total_cmp(&one.1));
        Ok(importances)
    }
}
