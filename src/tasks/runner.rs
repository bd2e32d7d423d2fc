//! What all tasks share: a network that is ready to serve, the reader of its inputs, and workspaces.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{Array2, s};

use super::ability::{self, Ability};
use super::notices::Notices;
use crate::error::Result;
use crate::graph::Interruption;
use crate::memory::aligned;
#[cfg(feature = "image")]
use crate::models::ImageProcessor;
use crate::models::{Tokenizer, Tokens, notice_of_cuts};
use crate::network::{Network, Workspace};

/// So many texts are held as tokens at once, which is enough to find batches of similar length.
pub(super) const TEXTS_PER_GROUP: usize = 1024;
/// So many pictures are held as pixels at once.
#[cfg(feature = "image")]
const PICTURES_PER_GROUP: usize = 32;

/// Turns a task's inputs into the network's.
#[derive(Debug)]
enum Reader {
    Texts(Box<Tokenizer>),
    #[cfg(feature = "image")]
    Pictures(ImageProcessor),
}

impl Reader {
    fn of(network: &Network) -> Result<Self> {
        match ability::reads_pictures(network) {
            #[cfg(feature = "image")]
            true => ImageProcessor::of(network).map(Self::Pictures),
            #[cfg(not(feature = "image"))]
            true => Err(crate::Error::invalid("a model of pictures needs the feature `image`")),
            false => Ok(Self::Texts(Box::new(Tokenizer::of(network)?))),
        }
    }
}

#[derive(Debug)]
pub(super) struct Runner {
    pub network: Network,
    pub abilities: Vec<Ability>,
    pub threads: Option<usize>,
    pub notices: Notices,
    pub interruption: Interruption,
    reader: Reader,
    /// There are as many as there have ever been calls at once.
    idle_workspaces: Mutex<Vec<Workspace>>,
}

impl Runner {
    pub fn new(mut network: Network) -> Result<Self> {
        network.optimize_for_serving()?;
        Ok(Self {
            abilities: Ability::of(&network)?,
            threads: None,
            notices: Notices::default(),
            interruption: Interruption::default(),
            reader: Reader::of(&network)?,
            idle_workspaces: Mutex::default(),
            network,
        })
    }

    /// Returns the tokenizer, if the model can do this job with texts.
    pub fn tokenizer_for(&self, job: Ability) -> Result<&Tokenizer> {
        self.tokenizer().filter(|_| self.abilities.contains(&job)).ok_or_else(|| self.refusal(job))
    }

    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        match &self.reader {
            Reader::Texts(tokenizer) => Some(tokenizer),
            #[cfg(feature = "image")]
            Reader::Pictures(_) => None,
        }
    }

    /// Returns a row of the network's output for each text or pair, which `encode` gets a group at a time.
    pub fn run_texts<T>(
        &self,
        job: Ability,
        texts: &[T],
        encode: impl Fn(&Tokenizer, &[T]) -> Result<Tokens>,
    ) -> Result<Array2<f32>> {
        let tokenizer = self.tokenizer_for(job)?;
        let mut cut = 0;
        let results = self.run_groups(texts, TEXTS_PER_GROUP, |workspace, _, group| {
            let tokens = encode(tokenizer, group)?;
            cut += tokens.cut_texts();
            tokens.predict_with(&self.network, workspace)
        })?;
        self.notices.give(notice_of_cuts(cut, texts.len(), tokenizer.limit()));
        Ok(results)
    }

    /// Returns a row of the network's output for each file of a picture.
    #[cfg(feature = "image")]
    pub fn run_picture_files(
        &self,
        job: Ability,
        paths: &[impl AsRef<std::path::Path>],
    ) -> Result<Array2<f32>> {
        let processor = self.processor_for(job)?;
        self.run_groups(paths, PICTURES_PER_GROUP, |workspace, _, group| {
            Ok(self.network.predict_with(workspace, &processor.read(group)?)?.to_owned())
        })
    }

    /// Returns a row of the network's output for each picture, from the bytes of its file.
    #[cfg(feature = "image")]
    pub fn run_picture_bytes(
        &self,
        job: Ability,
        files: &[impl AsRef<[u8]>],
    ) -> Result<Array2<f32>> {
        let processor = self.processor_for(job)?;
        self.run_groups(files, PICTURES_PER_GROUP, |workspace, first, group| {
            let pixels = processor.decode_numbered(first, group)?;
            Ok(self.network.predict_with(workspace, &pixels)?.to_owned())
        })
    }

    /// Lends `work` a workspace that no other call is using.
    pub fn with_workspace<T>(&self, work: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        let idle = self.idle_workspaces().pop().unwrap_or_default();
        let idle = idle.with_interruption(self.interruption.clone());
        let mut workspace = self.threads.into_iter().fold(idle, Workspace::threads);
        let result = work(&mut workspace);
        self.idle_workspaces().push(workspace);
        result
    }

    #[cfg(feature = "image")]
    fn processor_for(&self, job: Ability) -> Result<&ImageProcessor> {
        match &self.reader {
            Reader::Pictures(processor) if self.abilities.contains(&job) => Ok(processor),
            _ => Err(self.refusal(job)),
        }
    }

    /// Collects the rows that `run` gives for each group of inputs and the number of its first.
    fn run_groups<T>(
        &self,
        inputs: &[T],
        group_size: usize,
        mut run: impl FnMut(&mut Workspace, usize, &[T]) -> Result<Array2<f32>>,
    ) -> Result<Array2<f32>> {
        let mut results = aligned::zeros((inputs.len(), ability::output_width(&self.network)))?;
        self.with_workspace(|workspace| {
            for (first, group) in (0..).step_by(group_size).zip(inputs.chunks(group_size)) {
                let rows = run(workspace, first, group);
                let rows = rows.map_err(|error| error.map_row(|row| first + row))?;
                results.slice_mut(s![first..first + group.len(), ..]).assign(&rows);
            }
            Ok(())
        })?;
        Ok(results)
    }

    fn idle_workspaces(&self) -> MutexGuard<'_, Vec<Workspace>> {
        self.idle_workspaces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refusal(&self, job: Ability) -> crate::Error {
        ability::refusal(format_args!("cannot {job}"), &self.abilities)
    }
}

/// Adds the methods that every task has, to a type with the field `runner` and a `load_with`.
macro_rules! task_methods {
    () => {
        /// Reads a model as [`load`](Self::load) does, with its weights rounded to
        /// [int8](crate::models::Loader::int8).
        pub fn load_int8(model: impl AsRef<std::path::Path>) -> $crate::Result<Self> {
            let folder = $crate::tasks::source::folder_of(model.as_ref())?;
            Self::load_with($crate::models::Loader::new(folder).int8(), model.as_ref())
        }

        /// Sets the most threads that one call uses, which is every core by default. The answers do
        /// not depend on it.
        pub fn threads(mut self, threads: usize) -> Self {
            self.runner.threads = Some(threads);
            self
        }

        /// Calls `callback` with a sentence for the user whenever a call goes on despite something, such
        /// as texts that were too long and were cut.
        pub fn on_notice(mut self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
            self.runner.notices = $crate::tasks::notices::Notices::to(callback);
            self
        }

        /// Asks `condition` before each layer, and ends the call with
        /// [`Error::Interrupted`](crate::Error::Interrupted) if it holds. It is asked on the thread of
        /// the call, and the task remains usable.
        pub fn interrupt_when(
            mut self,
            condition: impl Fn() -> bool + Send + Sync + 'static,
        ) -> Self {
            self.runner.interruption = $crate::graph::Interruption::when(condition);
            self
        }

        /// Returns what the model can do.
        pub fn abilities(&self) -> &[$crate::tasks::Ability] {
            &self.runner.abilities
        }

        /// Returns the network, for its summary or its export.
        pub fn network(&self) -> &$crate::Network {
            &self.runner.network
        }

        /// Returns the tokenizer, unless the model reads pictures.
        pub fn tokenizer(&self) -> Option<&$crate::models::Tokenizer> {
            self.runner.tokenizer()
        }

        /// Writes the model as [`models::save`](crate::models::save) does, for [`load`](Self::load) and
        /// for Python.
        pub fn save(&self, folder: impl AsRef<std::path::Path>) -> $crate::Result<()> {
            $crate::models::save(&self.runner.network, folder)
        }
    };
}
pub(super) use task_methods;
