//! Where a run stands.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::objective::{Elapsed, Ratio};
use super::recipe::Recipe;
use super::report::Epoch;
use super::weights::{Average, WeightCopy};
use crate::error::Result;
use crate::graph::Graph;
use crate::optim::{Optimizer, Schedule};

/// All that training changes, apart from the network. A checkpoint holds both.
pub(super) struct TrainState<'a> {
    pub optimizer: Box<dyn Optimizer + 'a>,
    pub schedule: Schedule,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress {
    /// The steps taken, over all calls.
    pub steps: u64,
    /// The epochs finished, over all calls.
    pub epochs: EpochLog,
    pub current: PartialEpoch,
    pub call: Call,
    /// The calls that ended before this one while the run had its checkpoint.
    pub earlier_calls: Vec<EndedCall>,
    /// The last epoch's callbacks have not all returned.
    pub epoch_is_unreported: bool,
    /// The moving average of the weights, if the trainer keeps one and has taken a step.
    pub average: Option<Average>,
}

/// The finished epochs, which each call's `History` shares instead of copying them.
#[derive(Clone, Debug, Default)]
pub(crate) struct EpochLog {
    epochs: Arc<Vec<Epoch>>,
    /// An earlier part of the log. While the caller still holds the last call's history, this is
    /// brought up to date and takes over.
    spare: Arc<Vec<Epoch>>,
}

impl EpochLog {
    pub fn new(epochs: Vec<Epoch>) -> Self {
        Self { epochs: Arc::new(epochs), spare: Arc::default() }
    }

    pub fn push(&mut self, epoch: Epoch) {
        if Arc::get_mut(&mut self.epochs).is_none() {
            std::mem::swap(&mut self.epochs, &mut self.spare);
            let epochs = Arc::make_mut(&mut self.epochs);
            epochs.extend_from_slice(&self.spare[epochs.len()..]);
        }
        Arc::make_mut(&mut self.epochs).push(epoch);
    }

    pub fn share(&self) -> Arc<Vec<Epoch>> {
        Arc::clone(&self.epochs)
    }
}

impl Deref for EpochLog {
    type Target = [Epoch];

    fn deref(&self) -> &[Epoch] {
        &self.epochs
    }
}

/// The epoch under way.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartialEpoch {
    pub rows_done: usize,
    /// The rows of the data set that it runs over.
    pub rows: usize,
    /// The loss of each term so far.
    pub losses: Vec<Ratio>,
    /// The sum of each of those losses, without the factor of any annealing.
    pub plain_sums: Vec<f64>,
    /// The norms of the gradients so far, over the number of steps that measured one.
    pub gradient_norms: Ratio,
    pub learning_rate: f32,
    pub seconds: f64,
    pub multiplications: u64,
}

impl PartialEpoch {
    pub fn new(rows: usize, terms: usize) -> Self {
        let losses = vec![Ratio::default(); terms];
        Self { rows, losses, plain_sums: vec![0.0; terms], ..Self::default() }
    }

    /// Returns the mean of term number `index`, without the factor of any annealing.
    pub fn plain_mean(&self, index: usize) -> f64 {
        Ratio { sum: self.plain_sums[index], ..self.losses[index] }.mean()
    }

    /// Tells whether it can go on over a data set of this size.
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
    /// What it trains on and how, if the run has a checkpoint.
    pub data: Fingerprint,
    pub recipe: Recipe,
    /// A callback has said that the goal is reached.
    pub is_finished: bool,
    /// What a later call will remember of this one, once it has ended.
    pub ended: Option<EndedCall>,
}

/// A call of `fit` that ran to its end. A program that is run again finds its place by these.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EndedCall {
    /// The number of epochs that the trainer was set to.
    pub epochs: usize,
    /// The two parts of the data's [`Fingerprint`].
    pub data: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_data: Option<u32>,
    /// The number of epochs that were finished by its end, over all calls.
    pub last_epoch: usize,
    pub best_epoch: Option<usize>,
}

/// What early stopping will restore.
#[derive(Clone, Debug)]
pub(crate) struct Best {
    pub epoch: usize,
    /// The validation loss, or the user's metric with the sign that makes lower better.
    pub score: f64,
    /// The epoch from which patience counts. It is later than `epoch` if the measure has changed.
    pub waits_from: usize,
    pub weights: WeightCopy,
}

impl Progress {
    pub(super) fn elapsed(&self) -> Elapsed {
        Elapsed { steps: self.steps, epochs: self.epochs.len() }
    }

    pub fn begin_call(&mut self, data: Fingerprint, recipe: Recipe) {
        self.earlier_calls.extend(self.call.ended);
        self.call = Call { first_epoch: self.epochs.len(), data, recipe, ..Call::default() };
    }

    /// Goes on with the call that a checkpoint was written in.
    pub fn resume_call(&mut self, data: Fingerprint, recipe: Recipe) {
        self.call.data = data;
        self.call.recipe = recipe;
    }

    /// Notes that the call has ended, for a program that is run again to find its place by.
    pub fn end_call(&mut self, epochs: usize, best_epoch: Option<usize>) {
        self.call.ended = Some(EndedCall {
            epochs,
            data: self.call.data.sample,
            whole_data: self.call.data.whole,
            last_epoch: self.epochs.len(),
            best_epoch,
        });
    }

    /// Keeps the weights if the epoch just finished is the best of this call.
    pub fn keep_if_best(&mut self, graph: &Graph, score: f64) -> Result<()> {
        if self.call.best.as_ref().is_none_or(|best| score < best.score) {
            // The old copy is freed first, so that there are never two copies.
            self.call.best = None;
            let epoch = self.epochs.len();
            let weights = WeightCopy::of(graph)?;
            self.call.best = Some(Best { epoch, score, waits_from: epoch, weights });
        }
        Ok(())
    }

    /// Tells whether the call was finished, has run its epochs, or its patience has run out.
    pub fn call_is_over(&self, epochs: usize, patience: Option<usize>) -> bool {
        let waited = self.call.best.as_ref().map(|best| self.epochs.len() - best.waits_from);
        self.call.is_finished
            || self.epochs.len() - self.call.first_epoch >= epochs
            || waited.zip(patience).is_some_and(|(waited, patience)| waited >= patience)
    }

    /// Adds the parameters that have been thawed since to the best weights and the average.
    pub fn copy_thawed(&mut self, graph: &Graph) -> Result<()> {
        let best = self.call.best.iter_mut().map(|best| &mut best.weights);
        let average = self.average.iter_mut().map(|average| &mut average.weights);
        best.chain(average).try_for_each(|weights| weights.add_thawed(graph))
    }

    /// Brings the average up to date after a step.
    pub fn update_average(&mut self, graph: &Graph, decay: f32) -> Result<()> {
        match &mut self.average {
            Some(average) => average.follow(graph, decay),
            None => self.average = Some(Average::starting_at(graph, decay)?),
        }
        Ok(())
    }

    /// Gives the graph the weights that a call ends with, and returns their epoch if they are the best.
    pub fn hand_over_weights(&self, graph: &mut Graph) -> Option<usize> {
        let best = self.call.best.as_ref();
        let average = self.average.as_ref().map(|average| &average.weights);
        best.map(|best| &best.weights).or(average)?.copy_to(graph);
        best.map(|best| best.epoch)
    }
}
