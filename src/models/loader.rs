//! From a folder to a network, with the published head or another.

use std::path::{Path, PathBuf};

use super::embedding::{self, Embedding};
use super::family::assembly::Assembly;
use super::family::head::{Classes, Pooling};
use super::family::transformers;
use super::family::{Family, Task, family_of};
use super::files::config::{Config, MAX_SIZE};
use super::files::folder::{self, CONFIG, Folder, WEIGHTS};
use super::files::side_files::{EMBEDDER_CONFIG, SideFiles};
use super::length;
use super::link;
use super::metadata;
use super::modules;
use super::vision::pixels;
use crate::error::{Error, Result, require};
use crate::network::Network;

/// Loads a published model with another head than its own.
///
/// | options | output |
/// |---|---|
/// | none | that of [`load`](super::load) |
/// | [`embedding`](Self::embedding) | `embedding`, one vector for each text or picture, as the folder says |
/// | [`pooling`](Self::pooling) | `embedding`, with this pooling |
/// | [`new_head`](Self::new_head) | `logits`, from a head of the published kind |
/// | `new_head` and either of the others | `logits`, from a Linear layer on the pooled vector |
///
/// ```no_run
/// use gemmnet::models::Loader;
///
/// let mut net = Loader::new("all-MiniLM-L6-v2").embedding().new_head(77).load()?;
/// net.set_frozen_by_prefix("embeddings", true)?;
/// net.set_learning_rate_by_prefix("classifier", 30.0)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Loader {
    folder: PathBuf,
    embeds: bool,
    pooling: Option<Pooling>,
    normalizes: bool,
    classes: Option<Classes>,
    max_tokens: Option<usize>,
    seed: u64,
}

impl Loader {
    /// Starts from a folder that holds `config.json` and `model.safetensors`.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: folder.as_ref().to_owned(),
            embeds: false,
            pooling: None,
            normalizes: false,
            classes: None,
            max_tokens: None,
            seed: 0,
        }
    }

    /// Sets the published head aside, and makes the vector of each example that sentence-transformers
    /// makes: with the folder's pooling, normalising and `truncate_dim`, or else as the plain mean.
    pub fn embedding(self) -> Self {
        Self { embeds: true, ..self }
    }

    /// Makes an [`embedding`](Self::embedding) with this pooling, in place of the folder's pooling and
    /// normalising.
    pub fn pooling(self, pooling: Pooling) -> Self {
        Self { embeds: true, pooling: Some(pooling), ..self }
    }

    /// Scales each `embedding` to length 1, so that dot products are cosines.
    pub fn normalize(self) -> Self {
        Self { normalizes: true, ..self }
    }

    /// Replaces the published head by one with this many outputs and random weights. Its layer is
    /// `fc` in a ResNet, and `classifier` in BERT and GPT-2.
    pub fn new_head(self, classes: usize) -> Self {
        Self { classes: Some(Classes { count: classes, labels: Vec::new() }), ..self }
    }

    /// Makes a [`new_head`](Self::new_head) for classes with these names. The network and its files
    /// keep them, for [`labels`](super::labels).
    pub fn new_head_for(self, labels: &[impl AsRef<str>]) -> Self {
        let labels: Vec<_> = labels.iter().map(|label| label.as_ref().to_owned()).collect();
        Self { classes: Some(Classes { count: labels.len(), labels }), ..self }
    }

    /// Cuts the model's texts to so many tokens, special ones included, if that is below its own length.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Sets the seed of a new head's weights, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Reads the folder and builds the network.
    pub fn load(&self) -> Result<Network> {
        self.check()?;
        let folder = Folder::open(&self.folder);
        folder::check_form(&self.folder, |name| folder.file(name).exists())?;
        let mut config = Config::read(&folder.file(CONFIG))?;
        let family = family_of(&config)?;
        let mut files = SideFiles::read(&folder)?;
        if let Some(count) = self.max_tokens
            && count < length::read(&files, family.positions(&config)?)?
        {
            length::write(&mut files, count)?;
        }
        let embedding = self.choose_head(family, &mut config, &mut files)?;

        let weights = folder::open_weights(&folder.file(WEIGHTS))?;
        let replaces_head = embedding.is_some() || self.classes.is_some();
        let mut model = Assembly::new(family, weights, replaces_head)?;
        let body = family.add_body(&config, &mut model)?;
        match embedding {
            Some(embedding) => embedding.add(&mut model, body),
            None => family.add_head(&config, &mut model, body)?,
        }
        let mut network = model.finish(self.seed)?;

        link::restore(&config, &mut network)?;
        pixels::restore(&config, &mut network)?;
        metadata::restore(&config, &mut network)?;
        if family.task(&config)? == Task::NextToken {
            network.set_end_tokens(&transformers::end_tokens(&config, &files)?);
        }
        config.attach_to(&mut network);
        files.attach_to(&mut network);
        Ok(network)
    }

    /// Makes the configuration and the files describe the head that is wanted. Returns the steps that
    /// stand in its place if the output is an embedding.
    fn choose_head(
        &self,
        family: &dyn Family,
        config: &mut Config,
        files: &mut SideFiles,
    ) -> Result<Option<Embedding>> {
        // Python keeps keys that it does not know, even when it gives the model a head.
        if family.task(config)? != Task::Features {
            config.remove(&[embedding::SAVED_KEY]);
        }
        if self.embeds || self.classes.is_some() {
            config.remove(&link::KEYS);
        }
        let own_pooling = || self.pooling.map_or_else(|| Pooling::of(config, files), Ok);
        let mut embedding = None;
        if let Some(classes) = &self.classes {
            let pooling = self.embeds.then(own_pooling).transpose()?;
            family.replace_head(config, Some(classes), pooling)?;
            modules::remove(files)?;
            files.edit(EMBEDDER_CONFIG, |settings| settings.remove(&[embedding::TRUNCATE_DIM]))?;
        } else if self.embeds || config.has(embedding::SAVED_KEY) {
            let pooling = self.pooling.or(transformers::classifier_pooling(config)?);
            let steps = Embedding::read(config, files, pooling, self.normalizes)?;
            family.replace_head(config, None, Some(steps.modules.pooling))?;
            embedding = Some(steps);
        }
        config.remove(&[embedding::SAVED_KEY]);
        Ok(embedding)
    }

    fn check(&self) -> Result<()> {
        if self.normalizes && (!self.embeds || self.classes.is_some()) {
            return Err(Error::invalid(
                "`normalize` needs `pooling` or `embedding`, and no new head",
            ));
        }
        self.max_tokens.map_or(Ok(()), |count| require::at_least_one("max_tokens", count))?;
        match self.classes.as_ref().map(|classes| classes.count) {
            Some(count) if !(1..=MAX_SIZE).contains(&count) => {
                Err(Error::setting("a head's classes", format!("from 1 to {MAX_SIZE}"), count))
            }
            _ => Ok(()),
        }
    }
}
