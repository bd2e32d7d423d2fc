//! The choices in training a table model.

use super::recipe;
use super::table_model::TableModel;
use crate::error::Result;
use crate::table::read::Table;
use crate::table::schema::Schema;

/// A fitting trains a model as [`TableModel::fit`] does, with more choices.
#[derive(Clone, Copy, Debug)]
pub struct Fitting {
    pub(super) members: usize,
    pub(super) seed: u64,
    pub(super) threads: Option<usize>,
}

impl Fitting {
    /// Starts from one network, with seed 0, on every core.
    pub fn new() -> Self {
        Self { members: 1, seed: 0, threads: None }
    }

    /// Averages from 1 to 100 networks, as [`TableModel::fit_ensemble`] does.
    pub fn ensemble(self, members: usize) -> Self {
        Self { members, ..self }
    }

    /// Sets the seed of the first weights and of the batches.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the most threads that the training uses, and the model that it returns.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Fits an encoder and trains the networks, all on `train` alone.
    pub fn fit(&self, schema: &Schema, train: &Table) -> Result<TableModel> {
        let (encoder, network) = recipe::fit(schema, train, self)?;
        let model = TableModel::new(encoder, network)?;
        Ok(self.threads.into_iter().fold(model, TableModel::threads))
    }
}

impl Default for Fitting {
    fn default() -> Self {
        Self::new()
    }
}
