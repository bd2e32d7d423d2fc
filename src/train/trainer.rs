//! The trainer and its settings.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::checkpoint::Checkpoints;
use super::cluster::Cluster;
use super::metric::Metric;
use super::objective::Objective;
use super::problem::StepMemory;
use super::progress::{Progress, TrainState};
use super::report::{Callback, Control, Epoch, Evaluation, Event, Step};
use super::settings::Settings;
use crate::data::Dataset;
use crate::error::Result;
use crate::loss::{Loss, Penalty};
use crate::network::Network;
use crate::optim::{Optimizer, Schedule};

/// Loops shuffled mini-batches through a network. It prints nothing.
///
/// The same seed gives the same bits on any number of threads, for one OpenBLAS version and kernel.
///
/// ```
/// use gemmnet::{Dataset, Network, Trainer, loss::CrossEntropy, ndarray::array, optim::Adam};
///
/// let x = array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
/// let labels = array![0, 1, 1, 0];
/// let mut net = Network::mlp(&[2, 16, 2]).seed(7).build()?;
/// Trainer::new(CrossEntropy::new(), Adam::new(0.02))
///     .epochs(200)
///     .fit(&mut net, &Dataset::new(&x, &labels)?)?;
/// assert_eq!(net.predict_classes(&x)?, labels);
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub struct Trainer<'a> {
    /// The first is that of every output that no other names.
    pub(super) objectives: Vec<Objective<'a>>,
    pub(super) settings: Settings,
    pub(super) validation: Option<Validation<'a>>,
    pub(super) metric: Option<Metric<'a>>,
    pub(super) callbacks: Vec<Callback<'a>>,
    pub(super) state: TrainState<'a>,
    pub(super) checkpoints: Checkpoints,
    pub(super) cluster: Cluster,
    pub(super) memory: StepMemory,
    /// The parameter names of the network last fitted, whose address only its clones share.
    pub(super) fitted: Arc<[String]>,
}

pub(super) enum Validation<'a> {
    Given(Dataset<'a>),
    Split(f64),
}

impl<'a> Trainer<'a> {
    /// Makes a trainer for one epoch in batches of 32, with seed 0, on every core. Settings are
    /// checked by [`fit`](Self::fit).
    pub fn new(loss: impl Loss + 'a, optimizer: impl Optimizer + 'a) -> Self {
        Self {
            objectives: vec![Objective {
                output: None,
                loss: Box::new(loss),
                weight: 1.0,
                annealing: None,
            }],
            settings: Settings::default(),
            validation: None,
            metric: None,
            callbacks: Vec::new(),
            state: TrainState {
                optimizer: Box::new(optimizer),
                schedule: Schedule::fixed(),
                progress: Progress::default(),
            },
            checkpoints: Checkpoints::default(),
            cluster: Cluster::default(),
            memory: StepMemory::default(),
            fitted: Arc::default(),
        }
    }

    /// Adds a loss to an output, with a weight in the total. An output may have several, which add
    /// up. One that has none keeps the loss of [`new`](Self::new), with weight 1.
    pub fn output_loss(mut self, output: &str, loss: impl Loss + 'a, weight: f32) -> Self {
        self.objectives.push(Objective {
            output: Some(output.to_owned()),
            loss: Box::new(loss),
            weight,
            annealing: None,
        });
        self
    }

    /// Adds the mean of an output's values, times `weight`, to the loss. The output needs no target, and
    /// its first axis must be the batch. A variational autoencoder's KL divergence is such an output.
    pub fn penalty(self, output: &str, weight: f32) -> Self {
        self.output_loss(output, Penalty, weight)
    }

    /// Multiplies the weight of the loss or penalty that was added last by a schedule's factor, at each
    /// step. Validation and [`evaluate`](Self::evaluate) use the weight itself, so that epochs compare.
    ///
    /// ```
    /// use gemmnet::{Trainer, loss::Mse, optim::{Adam, Schedule}};
    ///
    /// // The penalty's weight climbs to 0.5 over the first ten epochs.
    /// let trainer = Trainer::new(Mse::new(), Adam::new(1e-3))
    ///     .penalty("kl", 0.5)
    ///     .anneal(Schedule::fixed().warm_up(10).per_epoch());
    /// ```
    pub fn anneal(mut self, schedule: Schedule) -> Self {
        let last = self.objectives.last_mut().expect("a trainer starts with a loss");
        last.annealing = Some(schedule);
        self
    }

    /// Sets the rows of a batch. The last of an epoch may be shorter; where BatchNorm trains, a last
    /// row that would stand alone joins the batch before it.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.settings.batch_size = rows;
        self
    }

    /// Updates once for this many batches, with the mean gradient of all their rows: Caffe's
    /// `iter_size`.
    pub fn accumulate(mut self, batches: usize) -> Self {
        self.settings.accumulation = batches;
        self
    }

    /// Sets the number of epochs of each call of [`fit`](Self::fit).
    pub fn epochs(mut self, epochs: usize) -> Self {
        self.settings.epochs = epochs;
        self
    }

    /// Sets the seed of shuffling, dropout, augmentation and the validation split.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Sets whether each epoch takes the rows in a new order, as it does by default.
    pub fn shuffle(mut self, shuffle: bool) -> Self {
        self.settings.shuffle = shuffle;
        self
    }

    /// Sets the most threads that training uses. The default respects affinity masks and container
    /// quotas.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = Some(threads);
        self
    }

    /// Sets how the learning rate changes. A call that would take most of its steps after the rate has
    /// fallen to 0 is an error: before the first step or, where a callback or early stopping may end
    /// the call sooner, once most of the steps that it has taken were such.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.state.schedule = schedule;
        self
    }

    /// Scales each step's gradients down to this global norm if theirs is larger.
    pub fn clip_norm(mut self, max_norm: f32) -> Self {
        self.settings.max_norm = Some(max_norm);
        self
    }

    /// Reports the global norm of the gradients in each [`Step`] and [`Epoch`], as
    /// [`clip_norm`](Self::clip_norm) does too. The weights get the same bits. A step is slower and
    /// takes more memory, since it stores gradients that would go straight into the optimizer.
    pub fn track_gradient_norm(mut self) -> Self {
        self.settings.tracks_gradient_norm = true;
        self
    }

    /// Measures the network on these rows after each epoch.
    pub fn validation(self, data: &Dataset<'a>) -> Self {
        Self { validation: Some(Validation::Given(data.clone())), ..self }
    }

    /// Holds this fraction of the rows out for validation, stratified if the first target is a class.
    pub fn validation_split(self, fraction: f64) -> Self {
        Self { validation: Some(Validation::Split(fraction)), ..self }
    }

    /// Ends a call once the validation loss has not improved for `patience` epochs. Whether it ends so
    /// or runs all its epochs, the call then restores its best weights.
    pub fn early_stopping(mut self, patience: usize) -> Self {
        self.settings.patience = Some(patience);
        self
    }

    /// Makes early stopping and plateaus watch a figure that should be high, instead of the validation
    /// loss. After each epoch, `measure` gets the result on the validation rows, and the network.
    ///
    /// ```
    /// # use gemmnet::{Trainer, loss::CrossEntropy, optim::Adam};
    /// let trainer = Trainer::new(CrossEntropy::new(), Adam::new(1e-3))
    ///     .validation_split(0.2)
    ///     .maximize(|validation, _network| Ok(validation.accuracy.unwrap_or(0.0)))
    ///     .early_stopping(5);
    /// ```
    pub fn maximize(
        self,
        measure: impl FnMut(&Evaluation, &Network) -> Result<f64> + Send + 'a,
    ) -> Self {
        self.measured_by(Metric { measure: Box::new(measure), higher_is_better: true })
    }

    /// Makes early stopping and plateaus watch a figure that should be low, in the way of
    /// [`maximize`](Self::maximize).
    pub fn minimize(
        self,
        measure: impl FnMut(&Evaluation, &Network) -> Result<f64> + Send + 'a,
    ) -> Self {
        self.measured_by(Metric { measure: Box::new(measure), higher_is_better: false })
    }

    /// Keeps an exponential average of the weights and running statistics: each step counts `decay`
    /// times as much as the next. The shares are divided by their sum, as Adam's moments are, so the
    /// first weights count no more than any others, however short the run.
    ///
    /// Validation, early stopping and [`on_epoch`](Self::on_epoch) see the average, and checkpoints
    /// hold it. A call that runs to its end leaves it in the network, so a later call trains on from it.
    pub fn average_weights(mut self, decay: f32) -> Self {
        self.settings.average_decay = Some(decay);
        self
    }

    /// Gives the inputs, except indices and masks, and the regression targets mean 0 and
    /// deviation 1 over the training rows. The network keeps the scaling, also in its file, so it takes
    /// and predicts the user's units. A network that has a scaling is not given a new one. All positions
    /// along a free axis share one scaling, and padding is left alone.
    ///
    /// What reads an input decides whether it is a mask, never its values. It is one if a layer takes
    /// it as a mask, if it multiplies, divides or weighs features that come from elsewhere, or if it is
    /// added to them on their way into a softmax. The [`History`](super::History) then carries a notice.
    ///
    /// Of two inputs that are multiplied with each other, the mask is the one that broadcasts, or
    /// else the one that was added to the graph later. Optional inputs are left alone too. So, with a
    /// notice, is one that is added to features on their way into a loss on logits, or that follows
    /// the first operand of a layer of your own. An input that a residual or a sigmoid gate reads is
    /// scaled.
    ///
    /// A target is one of regression if its [`Loss::link`] says so. A loss without a link is an error,
    /// unless the network knows the output's, or [`standardize_targets`](Self::standardize_targets)
    /// settles it.
    pub fn standardize(mut self) -> Self {
        self.settings.standardize = true;
        self
    }

    /// Standardises as [`standardize`](Self::standardize) does, but of the inputs only these. Naming
    /// one that holds indices or a [`Ragged`](crate::data::Ragged) mask is an error.
    pub fn standardize_inputs(mut self, names: &[&str]) -> Self {
        self.settings.standardized_inputs =
            Some(names.iter().map(|&name| name.to_owned()).collect());
        self.standardize()
    }

    /// Standardises as [`standardize`](Self::standardize) does, but of the targets only those of these
    /// outputs, which may be none. Naming an output that holds logits or logarithms is an error.
    pub fn standardize_targets(mut self, outputs: &[&str]) -> Self {
        self.settings.standardized_targets =
            Some(outputs.iter().map(|&name| name.to_owned()).collect());
        self.standardize()
    }

    /// Saves the run to this file at the end of each epoch, and when a callback stops it.
    ///
    /// If the file is there, the next [`fit`](Self::fit) takes the network and the whole state of the
    /// run from it, and finishes the call that wrote it, with the bits of an unbroken run. If that call
    /// had ended, it trains no further. Later calls run their epochs as usual, and a program that
    /// calls `fit` several times skips the calls that had ended before that one.
    ///
    /// A file that is damaged, in use, or of another network, kind of optimizer, seed, batch size or
    /// data set is an error, and stays as it is. A run with epochs left takes the learning rate, loss,
    /// schedule, frozen flags and other settings of this program. For a run that has finished they
    /// could change nothing, so a difference in them is an error too.
    ///
    /// | on resuming, if | then |
    /// |---|---|
    /// | a call had ended, with the same epochs and data | it returns its old history, with a notice; the network already has the file's later weights |
    /// | the run has finished, and the epochs are fewer | it is an error |
    /// | the loss or the validation data differs | early stopping measures its best weights again and waits anew, a plateau forgets its best, and there is a notice |
    /// | a callback returned `Control::Finish` | the call trains no further, however many epochs it is set to |
    /// | `on_epoch` failed or was killed | it is called for that epoch first; for this, the file is written before and after it |
    /// | another call is using the file | it is an error; the lock is a hidden file beside it, which that call removes |
    ///
    /// # What is compared
    ///
    /// Arrays and mapped files are compared by a checksum of all their values, which each call reads
    /// once. It does not depend on their number type or their order in memory. A `from_fn` source is
    /// compared by 16 evenly spaced rows.
    ///
    /// A loss of your own is compared by its `saved_settings` or, without any, by its value on
    /// made-up outputs and targets, and an optimizer by its name, its rate and its `saved_settings`.
    /// Of closures, the file knows only how many augmentations there are and a few values of a
    /// schedule. A checkpoint of release 0.2 holds just the learning rate and the checksum of about
    /// 260,000 values, and one of 0.1 just the rate, so only those are compared.
    pub fn checkpoint(mut self, path: impl AsRef<Path>) -> Self {
        self.checkpoints.set_path(path.as_ref());
        self
    }

    /// Lets an unfinished run go on from its [`checkpoint`](Self::checkpoint) although values in the
    /// data have changed, as after correcting labels. The number of rows must be the same.
    pub fn resume_on_other_data(mut self) -> Self {
        self.settings.resumes_on_other_data = true;
        self
    }

    /// Leaves the frozen parameters out of the [`checkpoint`](Self::checkpoint), which is then no larger
    /// than what trains, as suits [adapters](crate::network::Lora). The run goes on only in a network that
    /// has the same frozen values, and [`Network::load_weights`] reads the file into such a one.
    pub fn checkpoint_without_frozen(mut self) -> Self {
        self.settings.leaves_out_frozen = true;
        self
    }

    /// Also writes the [`checkpoint`](Self::checkpoint) every this many steps.
    pub fn checkpoint_every(mut self, steps: usize) -> Self {
        self.checkpoints.every_steps = Some(steps);
        self
    }

    /// Shares each batch of [`fit`](Self::fit) among the processes that `mpirun` started, which must
    /// all call it with the same network, data set and settings. It needs the feature `mpi`.
    ///
    /// The batch size is that of all ranks together. They start from rank 0's weights and end with the
    /// same ones. Callbacks run on every rank, and a stop or an error on one ends the call on all.
    #[cfg(feature = "mpi")]
    pub fn mpi(mut self) -> Self {
        self.cluster.ranks = super::cluster::mpi::all_ranks();
        self
    }

    /// Calls `callback` after each step.
    pub fn on_step(
        mut self,
        mut callback: impl FnMut(&Step, &Network) -> Result<Control> + Send + 'a,
    ) -> Self {
        self.settings.has_step_callback = true;
        self.watched_by(Box::new(move |event, network| match event {
            Event::Step(step) => callback(step, network),
            _ => Ok(Control::Continue),
        }))
    }

    /// Calls `callback` after each epoch, its validation and its checkpoint. If the callback fails or
    /// the process is killed in it, it is called for that epoch again when the run goes on.
    pub fn on_epoch(
        mut self,
        mut callback: impl FnMut(&Epoch, &Network) -> Result<Control> + Send + 'a,
    ) -> Self {
        self.settings.has_epoch_callback = true;
        self.watched_by(Box::new(move |event, network| match event {
            Event::Epoch(epoch) => callback(epoch, network),
            _ => Ok(Control::Continue),
        }))
    }

    fn measured_by(mut self, metric: Metric<'a>) -> Self {
        self.metric = Some(metric);
        self.settings.has_metric = true;
        self
    }

    pub(super) fn watched_by(mut self, callback: Callback<'a>) -> Self {
        self.callbacks.push(callback);
        self
    }
}

impl fmt::Debug for Trainer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer")
            .field("optimizer", &self.state.optimizer.state().name)
            .field("settings", &self.settings)
            .field("steps", &self.state.progress.steps)
            .finish_non_exhaustive()
    }
}
