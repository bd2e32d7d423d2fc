//! The memory and settings that a caller keeps between passes.

use super::decoder::{Decoder, OwnSequences};
use super::feeds::Feeds;
use super::results::Results;
use crate::error::Result;
use crate::graph::{Executor, Interruption};
use crate::layer::Mode;
use crate::memory::Buffer;
use crate::param::Revision;
use crate::random::{Key, Purpose};
use crate::threads::{ThreadChooser, Threads};

/// The plans of a network's passes and the memory that they run in, reused from pass to pass.
///
/// It grows to fit any network and batch and never shrinks, so a warm pass allocates nothing. Keep
/// one for each thread that shares a network.
#[derive(Clone, Debug, Default)]
pub struct Workspace {
    threads: Option<usize>,
    evaluating: bool,
    seed: u64,
    step: u64,
    pub(super) input_gradients: bool,
    pub(super) executor: Executor,
    pub(super) chooser: ThreadChooser,
    pub(super) feeds: Feeds,
    pub(super) results: Results,
    pub(super) decoder: Decoder,
    pub(super) own_sequences: OwnSequences,
    /// The revision of each parameter in the last forward pass.
    pub(super) revisions: Vec<Revision>,
    /// For each node, whether the gradients of a backward pass will reach it.
    pub(super) reached: Vec<bool>,
    /// The gradient that the user gave for an output.
    pub(super) output_gradient: Buffer,
}

impl Workspace {
    /// Makes an empty workspace, which may use every core and makes training passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the most threads that a pass uses. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets whether [`Network::forward`](crate::Network::forward) applies dropout and uses the batch's
    /// statistics, as it does by default. Predictions never do.
    pub fn training(self, training: bool) -> Self {
        Self { evaluating: !training, ..self }
    }

    /// Makes backward passes go on to the network's inputs, for [`Pass::gradient`](crate::network::Pass::gradient).
    pub fn input_gradients(self, input_gradients: bool) -> Self {
        Self { input_gradients, ..self }
    }

    /// Sets the seed of dropout's masks.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Asks `condition` before each layer of a forward pass, and ends the pass with
    /// [`Error::Interrupted`](crate::Error::Interrupted) if it holds. The workspace remains usable.
    pub fn interrupt_when(self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.with_interruption(Interruption::when(condition))
    }

    pub(crate) fn with_interruption(mut self, interruption: Interruption) -> Self {
        self.executor.interruption = interruption;
        self
    }

    /// Sets the count of training passes made so far. With the seed it fixes the next masks, so a
    /// loop that resumes sets it to its own count.
    pub fn set_step(&mut self, step: u64) {
        self.step = step;
    }

    #[inline]
    pub(crate) fn thread_limit(&self) -> Result<Threads> {
        Threads::or_available(self.threads)
    }

    /// Returns the mode of the next pass.
    pub(crate) fn mode(&self) -> Result<Mode> {
        let mut mode = Mode::evaluation(self.thread_limit()?);
        if !self.evaluating {
            mode.training = true;
            mode.key = Key::new(self.seed, Purpose::Layers).child(self.step);
        }
        Ok(mode)
    }

    /// Moves on to the next masks, if the passes are training passes.
    pub(super) fn count_pass(&mut self) {
        self.step = self.step.wrapping_add(u64::from(!self.evaluating));
    }
}
