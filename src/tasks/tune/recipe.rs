//! The settings of a tuning, and the run that all kinds share.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::data::Dataset;
use crate::error::{Error, Result, require};
use crate::loss::Loss;
use crate::models::Loader;
use crate::network::{Lora, Network};
use crate::optim::{AdamW, Schedule};
use crate::tasks::ability::reads_pictures;
use crate::tasks::notices::Notices;
use crate::tasks::runner::Runner;
use crate::tasks::source::folder_of;
use crate::train::trainer::Trainer;

/// A short run warms up for a tenth of its steps instead.
const WARM_UP_STEPS: usize = 60;

type Adjustment<'a> = Box<dyn FnOnce(Trainer<'a>) -> Trainer<'a> + 'a>;

/// Tunes a published model on your examples, and returns a task that is ready to serve and to save.
///
/// It runs AdamW with a rate that rises for 60 steps, or a tenth of a short run, and then falls
/// linearly to 0. The same seed gives the same bits on any number of threads.
///
/// ```no_run
/// use gemmnet::tasks::{Labelled, Tuning};
///
/// let examples = Labelled::texts(&["Where is my card?", "Close my account."], &["card", "account"])?;
/// let classifier = Tuning::new("sentence-transformers/all-MiniLM-L6-v2").classifier(&examples)?;
/// classifier.save("tuned")?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
pub struct Tuning<'a> {
    model: PathBuf,
    epochs: usize,
    pub(super) batch_size: usize,
    pub(super) learning_rate: f32,
    /// Embedders, adapters and conversations have other defaults, which yield to what the caller has set.
    #[cfg_attr(not(feature = "chat"), expect(dead_code, reason = "only conversations read it"))]
    pub(super) has_own_batch_size: bool,
    pub(super) has_own_learning_rate: bool,
    pub(super) lora: Option<Lora>,
    pub(super) head_learning_rate: f32,
    pub(super) has_pooled_head: bool,
    pub(super) prompt_names: Option<[String; 2]>,
    frozen_prefixes: Vec<String>,
    max_tokens: Option<usize>,
    pub(super) seed: u64,
    threads: Option<usize>,
    pub(super) notices: Notices,
    pub(super) adjustments: Vec<Adjustment<'a>>,
}

impl<'a> Tuning<'a> {
    /// Starts from a model's folder or, with the feature `hf-hub`, its name, for three epochs in batches
    /// of 32, with seed 0, on every core.
    pub fn new(model: impl AsRef<Path>) -> Self {
        Self {
            model: model.as_ref().to_owned(),
            epochs: 3,
            batch_size: 32,
            learning_rate: 1e-4,
            has_own_batch_size: false,
            has_own_learning_rate: false,
            lora: None,
            head_learning_rate: 3e-3,
            has_pooled_head: false,
            prompt_names: None,
            frozen_prefixes: Vec::new(),
            max_tokens: None,
            seed: 0,
            threads: None,
            notices: Notices::default(),
            adjustments: Vec::new(),
        }
    }

    /// Sets how many times the tuning goes through the examples.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the examples or pairs of each step.
    pub fn batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, has_own_batch_size: true, ..self }
    }

    /// Sets the highest rate for the published layers, which by default is 10⁻⁴, and 2·10⁻⁵ for an
    /// embedder.
    pub fn learning_rate(self, learning_rate: f32) -> Self {
        Self { learning_rate, has_own_learning_rate: true, ..self }
    }

    /// Sets the highest rate for the last layer of a classifier, which is 3·10⁻³ by default.
    pub fn head_learning_rate(self, head_learning_rate: f32) -> Self {
        Self { head_learning_rate, ..self }
    }

    /// Gives a classifier of texts one Linear layer on the model's pooled vector, in place of the head
    /// that transformers has for its family. An embedding model starts from what it knows that way, but
    /// transformers opens only the body of the result.
    pub fn pooled_head(self) -> Self {
        Self { has_pooled_head: true, ..self }
    }

    /// Puts the model's prompts of these names before the first and the second text of each of an
    /// embedder's pairs, for use with [`Embedder::embed_as`](crate::tasks::Embedder::embed_as).
    pub fn prompts(self, first: &str, second: &str) -> Self {
        Self { prompt_names: Some([first, second].map(str::to_owned)), ..self }
    }

    /// Leaves the published parameters alone whose names start so, such as `embeddings` or `layer1`.
    /// Several calls add up.
    pub fn freeze(mut self, prefix: &str) -> Self {
        self.frozen_prefixes.push(prefix.to_owned());
        self
    }

    /// Gives the model this length, in tuning and afterwards, if that is below its own.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Sets the seed of a new head's weights, of the batches and of dropout.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the most threads that the tuning uses, and the task that it returns.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Calls `callback` with a sentence for the user whenever the tuning, or the task that it returns,
    /// goes on despite something, such as texts that were too long and were cut.
    pub fn on_notice(self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notices: Notices::to(callback), ..self }
    }

    /// Lets `adjust` change the [`Trainer`] before it starts, to add callbacks, a progress bar, a
    /// checkpoint or MPI. If a callback stops the run, the task has the weights of its last step.
    ///
    /// ```
    /// let tuning = gemmnet::tasks::Tuning::new("all-MiniLM-L6-v2")
    ///     .trainer(|trainer| trainer.checkpoint("run.safetensors").clip_norm(1.0));
    /// ```
    pub fn trainer(mut self, adjust: impl FnOnce(Trainer<'a>) -> Trainer<'a> + 'a) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    /// Checks the settings, and returns a loader of the model.
    pub(super) fn loader(&self) -> Result<Loader> {
        require::at_least_one("epochs", self.epochs)?;
        require::at_least_one("batch_size", self.batch_size)?;
        require::positive("learning_rate", self.learning_rate)?;
        require::positive("head_learning_rate", self.head_learning_rate)?;
        let loader = Loader::new(folder_of(&self.model)?).seed(self.seed);
        Ok(self.max_tokens.into_iter().fold(loader, Loader::max_tokens))
    }

    /// Adds any adapters, and freezes what is not to train.
    pub(super) fn freeze_in(&mut self, network: &mut Network) -> Result<()> {
        self.adapt(network)?;
        self.frozen_prefixes
            .iter()
            .try_for_each(|prefix| network.set_frozen_by_prefix(prefix, true))
    }

    pub(super) fn fit(
        &mut self,
        network: &mut Network,
        data: &Dataset<'_>,
        loss: impl Loss + 'a,
    ) -> Result<()> {
        let steps = data.rows().div_ceil(self.batch_size).saturating_mul(self.epochs);
        let warm_up = WARM_UP_STEPS.min(steps / 10);
        let mut trainer = Trainer::new(loss, AdamW::new(self.learning_rate))
            .schedule(Schedule::poly(steps - warm_up, 1.0).warm_up(warm_up))
            .epochs(self.epochs)
            .batch_size(self.batch_size)
            .seed(self.seed);
        trainer = self.threads.into_iter().fold(trainer, Trainer::threads);
        for adjust in self.adjustments.drain(..) {
            trainer = adjust(trainer);
        }
        self.notices.give(trainer.fit(network, data)?.notices());
        Ok(())
    }

    /// Gives the tuned task the settings that it shares with the tuning.
    pub(super) fn hand_over(self, runner: &mut Runner) {
        runner.threads = self.threads;
        runner.notices = self.notices;
    }
}

/// Refuses examples of texts for a model of pictures, and the other way round.
pub(super) fn check_kind_of_input(network: &Network, has_texts: bool) -> Result<()> {
    match (reads_pictures(network), has_texts) {
        (true, true) => {
            Err(Error::invalid("this model reads pictures, and the examples are texts"))
        }
        (false, false) => {
            Err(Error::invalid("this model reads texts, and the examples are pictures"))
        }
        _ => Ok(()),
    }
}

impl fmt::Debug for Tuning<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tuning");
        fields.field("model", &self.model).field("epochs", &self.epochs).finish_non_exhaustive()
    }
}
