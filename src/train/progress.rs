//! Where a run stands. With the weights, the optimizer and the schedule, it is all that a run is.

use ndarray::Array2;

use super::objective::Ratio;
use super::report::Epoch;
use crate::graph::Graph;

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// Taken, over all calls.
    pub steps: u64,
    /// Finished, over all calls.
    pub epochs: Vec<Epoch>,
    pub current: PartialEpoch,
    pub call: Call,
}

/// The epoch under way.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartialEpoch {
    pub rows_done: usize,
    /// Of the data set that it runs over.
    pub rows: usize,
    /// For each target.
    pub losses: Vec<Ratio>,
    pub learning_rate: f32,
    pub seconds: f64,
    pub multiplications: u64,
}

impl PartialEpoch {
    /// Whether it can go on over a data set of this size.
    pub fn is_of(&self, rows: usize, targets: usize) -> bool {
        (self.rows, self.losses.len()) == (rows, targets)
    }
}

/// The call of `fit` under way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// The number of epochs that were finished before it.
    pub first_epoch: usize,
    pub best: Option<Best>,
}

/// What early stopping will restore.
#[derive(Clone, Debug)]
pub(crate) struct Best {
    pub epoch: usize,
    pub loss: f64,
    pub params: Vec<Array2<f32>>,
}

impl Progress {
    /// Keeps the weights if the epoch just finished is the best of this call.
    pub fn keep_if_best(&mut self, graph: &Graph, loss: f64) {
        if self.call.best.as_ref().is_none_or(|best| loss < best.loss) {
            // Freed first, so that there are never two copies.
            self.call.best = None;
            let params = graph.params().map(|param| param.value().to_owned()).collect();
            self.call.best = Some(Best { epoch: self.epochs.len(), loss, params });
        }
    }

    /// Whether the call has run its epochs, or its patience has run out.
    pub fn call_is_over(&self, epochs: usize, patience: Option<usize>) -> bool {
        let waited = self.call.best.as_ref().map(|best| self.epochs.len() - best.epoch);
        self.epochs.len() - self.call.first_epoch >= epochs
            || waited.zip(patience).is_some_and(|(waited, patience)| waited >= patience)
    }

    /// Puts the best weights back, and returns their epoch.
    pub fn restore_best(&self, graph: &mut Graph) -> Option<usize> {
        let best = self.call.best.as_ref()?;
        graph
            .params_mut()
            .zip(&best.params)
            .for_each(|(param, best)| param.value_mut().assign(best));
        Some(best.epoch)
    }
}
