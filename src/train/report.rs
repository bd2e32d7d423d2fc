//! What a run tells its callbacks and its caller.

use std::sync::Arc;

use crate::error::Result;
use crate::network::{Network, gflops};

/// One update of the weights.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The number of the step, from 1, over all calls of `fit`.
    pub step: u64,
    /// The number of the step's epoch, from 1, over all calls of `fit`.
    pub epoch: usize,
    /// The rows of the epoch that have been trained on.
    pub rows_done: usize,
    /// All the rows of an epoch.
    pub rows_per_epoch: usize,
    /// The mean loss of the step's rows, before the update.
    pub loss: f64,
    /// The global norm of the step's gradients, before any clipping. It is measured under
    /// [`Trainer::clip_norm`](crate::Trainer::clip_norm) or
    /// [`Trainer::track_gradient_norm`](crate::Trainer::track_gradient_norm).
    pub gradient_norm: Option<f64>,
    /// The learning rate that the step used.
    pub learning_rate: f32,
}

/// How a network does on a data set.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The mean loss over the rows. Standardised targets are measured in standard deviations.
    pub loss: f64,
    /// The weighted share of right answers of the first output that a cross-entropy trains.
    pub accuracy: Option<f64>,
}

/// The steps that go once through the training rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// The number of the epoch, from 1, over all calls of `fit`.
    pub epoch: usize,
    /// The steps taken by the end of the epoch, over all calls of `fit`.
    pub steps: u64,
    /// The number of rows that the epoch trained on.
    pub rows: usize,
    /// The mean loss of the epoch's rows, each as it was at its step.
    pub loss: f64,
    /// Each loss and penalty that `loss` is the weighted sum of. An epoch from a checkpoint of release
    /// 0.2 or earlier has none.
    pub terms: Vec<LossTerm>,
    /// The mean of the steps' [`gradient_norm`](Step::gradient_norm), if that was measured.
    pub gradient_norm: Option<f64>,
    /// The result on the validation rows at the end of the epoch.
    pub validation: Option<Evaluation>,
    /// The figure that [`Trainer::maximize`](crate::Trainer::maximize) or
    /// [`Trainer::minimize`](crate::Trainer::minimize) measured at the end of the epoch.
    pub metric: Option<f64>,
    /// The learning rate of the epoch's last step.
    pub learning_rate: f32,
    /// The time that the epoch's steps took, without validation.
    pub seconds: f64,
    /// The multiplications in the matrix products of the epoch's steps.
    pub multiplications: u64,
}

/// One loss or penalty in one epoch, before its weight and any annealing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LossTerm {
    /// The name of its output. Several terms of one output are numbered in the order in which they
    /// were added, as in `mask.1` and `mask.2`.
    pub name: String,
    /// Its mean over the epoch's rows.
    pub loss: f64,
    /// Its mean over the validation rows at the end of the epoch, unless those have no such term.
    pub validation_loss: Option<f64>,
}

impl Epoch {
    /// Returns the speed of training in this epoch.
    pub fn rows_per_second(&self) -> f64 {
        self.rows as f64 / self.seconds
    }

    /// Returns the operations of the matrix products, in 10⁹ for each second of training.
    pub fn gflops(&self) -> f64 {
        gflops(self.multiplications, self.seconds)
    }
}

/// Every epoch that a trainer has finished, over all calls of `fit`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub(crate) epochs: Arc<Vec<Epoch>>,
    pub(crate) best_epoch: Option<usize>,
    pub(crate) interrupted: bool,
    pub(crate) notices: Vec<String>,
}

impl History {
    /// Returns every finished epoch, from the first to the latest.
    pub fn epochs(&self) -> &[Epoch] {
        &self.epochs
    }

    /// Returns the latest finished epoch.
    pub fn last(&self) -> Option<&Epoch> {
        self.epochs.last()
    }

    /// Returns the epoch whose weights early stopping restored.
    pub fn best_epoch(&self) -> Option<&Epoch> {
        self.epochs.get(self.best_epoch?.checked_sub(1)?)
    }

    /// Tells whether a callback stopped the last call before its end.
    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Returns what the last call went on despite, such as a checkpoint that was written for other
    /// data. Each notice is a sentence to show to whoever runs the program.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }
}

/// A callback's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Go on with training.
    Continue,
    /// Pause: return from `fit` now, with the network at its last completed step. A run that resumes
    /// from its checkpoint goes on from there.
    Stop,
    /// End the call as if it had run all its epochs, because its goal is reached. Early stopping
    /// restores its best weights, and a run that resumes from its checkpoint trains no further.
    Finish,
}

impl Control {
    /// Combines two answers. Finishing overrules pausing, which overrules going on.
    pub(super) fn or(self, other: Self) -> Self {
        if self == Self::Continue || other == Self::Finish { other } else { self }
    }
}

/// What a run is being watched for.
#[cfg_attr(not(feature = "tensorboard"), expect(dead_code, reason = "only its writer reads all"))]
pub(super) enum Event<'e> {
    /// The first step is about to be taken, on a process that may print or one that may not.
    Start {
        prints: bool,
        /// The steps that the run has taken before.
        steps: u64,
    },
    Step(&'e Step),
    /// An epoch has been validated, and is not in the checkpoint yet.
    Measured(&'e Epoch),
    /// An epoch is in the checkpoint, and the trainer has a callback for epochs.
    Epoch(&'e Epoch),
    /// `fit` is about to return, perhaps with an error.
    End,
}

pub(super) type Callback<'a> = Box<dyn FnMut(&Event<'_>, &Network) -> Result<Control> + Send + 'a>;
