//! From a folder to a network, with the published head or another.

use std::path::{Path, PathBuf};

use super::embedding::{self, Embedding};
use super::family::transformers::{self, CLASS_KEY};
use super::family::{Assembly, Config, Family, Head, HeadConfig, MAX_SIZE, Pooling, heads};
use super::files::folder::{CONFIG, Folder};
use super::files::side_files::{EMBEDDER_CONFIG, MODULES, SideFiles};
use super::modules::{self, Modules};
use super::published::Published;
use super::registry::{self, family_of};
use super::vision::pixels;
use super::{length, link, metadata};
use crate::error::{Error, Result, require};
use crate::network::{Network, Origin};

/// A model that was loaded with its head for masked words has this key, and so keeps that head when
/// it is saved and loaded again.
const MASKED_WORD_KEY: &str = "gemmnet_masked_word";

/// Loads a published model with another head than its own.
///
/// | options | output |
/// |---|---|
/// | none | that of [`load`](super::load) |
/// | [`embedding`](Self::embedding) | `embedding`, one vector for each text or picture, as the folder says |
/// | [`pooling`](Self::pooling) | `embedding`, with this pooling |
/// | [`head`](Self::head) | that of this [`Head`], from the file's weights |
/// | [`new_head`](Self::new_head) | `logits`, from the family's classifier with random weights |
/// | `new_head` and `head` | that of this kind of head, with random weights |
/// | `new_head` and `embedding` or `pooling` | `logits`, from a Linear layer on the pooled vector |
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
    base: Option<PathBuf>,
    embeds: bool,
    pooling: Option<Pooling>,
    normalizes: bool,
    head: Option<Head>,
    new_head: Option<HeadConfig>,
    max_tokens: Option<usize>,
    seed: u64,
    as_int8: bool,
}

impl Loader {
    /// Starts from a folder that holds `config.json` and the weights, or a LoRA adapter.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: folder.as_ref().to_owned(),
            base: None,
            embeds: false,
            pooling: None,
            normalizes: false,
            head: None,
            new_head: None,
            max_tokens: None,
            seed: 0,
            as_int8: false,
        }
    }

    /// Sets the published head aside, and makes the vector of each example that sentence-transformers
    /// makes: with the folder's pooling, modules and `truncate_dim`, or else as the plain mean.
    /// A ViT or a DINOv2 gives its class token, and a Llama-style language model its last token.
    pub fn embedding(self) -> Self {
        Self { embeds: true, ..self }
    }

    /// Makes an [`embedding`](Self::embedding) with this pooling, in place of the folder's pooling and
    /// its `Dense` and `Normalize` modules.
    pub fn pooling(self, pooling: Pooling) -> Self {
        Self { embeds: true, pooling: Some(pooling), ..self }
    }

    /// Scales each `embedding` to length 1, so that dot products are cosines.
    pub fn normalize(self) -> Self {
        Self { normalizes: true, ..self }
    }

    /// Chooses the kind of head. With [`new_head`](Self::new_head), it is the kind that is made, such as
    /// a classifier of tokens on any encoder. Alone, it must be the head that the model was published
    /// with, or [`Head::Features`]. A head for masked words is loaded only on this request.
    ///
    /// ```no_run
    /// use gemmnet::models::{Head, Loader};
    ///
    /// let loader = Loader::new("bert-base-cased");
    /// let filler = loader.clone().head(Head::MaskedWord).load()?;
    /// let tagger = loader.head(Head::TokenClassification).new_head_for(&["O", "B-PER"]).load()?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn head(self, head: Head) -> Self {
        Self { head: Some(head), ..self }
    }

    /// Replaces the published head by one with this many outputs and random weights. Its last layer is
    /// `fc` in timm's ResNet, and `classifier` or under that name in other classifiers. Any layer before
    /// that one keeps the weights that the file has for it.
    pub fn new_head(self, classes: usize) -> Self {
        Self { new_head: Some(HeadConfig::new(Head::Classification, classes)), ..self }
    }

    /// Makes a [`new_head`](Self::new_head) for classes with these names. The network and its files
    /// keep them, for [`labels`](super::labels).
    pub fn new_head_for(self, labels: &[impl AsRef<str>]) -> Self {
        let mut head = HeadConfig::new(Head::Classification, labels.len());
        head.labels = labels.iter().map(|label| label.as_ref().to_owned()).collect();
        Self { new_head: Some(head), ..self }
    }

    /// Cuts the model's texts to so many tokens, special ones included, if that is below its own length.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Sets the seed of a new head's weights, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Rounds each weight to 8 bits as it is read, as [`Network::quantize_to_int8`] would afterwards.
    /// Without this, weights keep the precision of their file.
    pub fn int8(self) -> Self {
        Self { as_int8: true, ..self }
    }

    /// Opens an adapter over the model in this folder, and not the one that its settings name.
    pub fn base(self, folder: impl AsRef<Path>) -> Self {
        Self { base: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Reads the folder and builds the network.
    pub fn load(&self) -> Result<Network> {
        self.check()?;
        let source = Published::open(&self.folder, self.base.as_deref())?;
        source.check_form()?;
        let mut config = source.config()?;
        let family = &*family_of(&config)?;
        let mut files = source.side_files()?;
        if let Some(count) = self.max_tokens
            && count < length::read(&files, registry::max_tokens(family, &config)?)?
        {
            length::write(&mut files, count)?;
        }
        let weights = source.weights(family.names())?;
        let mut model = Assembly::new(family.names(), weights, self.as_int8);
        self.name_unnamed_head(family, &mut config, &model);
        let published = family.read_head(&config)?;
        let embedding = self.choose_head(family, &published, &mut config, &mut files)?;
        let head = family.read_head(&config)?;

        let body = family.add_body(&mut model)?;
        if let Some(pooling @ (Pooling::Max | Pooling::LastToken)) = self.pooling
            && body.mask.is_none()
        {
            let problem = format!("`Pooling::{pooling:?}` is for the tokens of texts");
            return Err(Error::invalid(problem));
        }
        model.begin_head(head.classes, self.new_head.is_some());
        match (&embedding, head.pooling) {
            (Some(embedding), _) => embedding.add(&mut model, body)?,
            (None, Some(pooling)) => {
                let pooled = pooling.add(&mut model, &body);
                heads::classify(&mut model, pooled, body.width, family.classifier_dropout());
            }
            (None, None) => family.add_head(head.kind, &mut model, &body)?,
        }
        let has_other_head = self.embeds || self.new_head.is_some() || head.kind != published.kind;
        // An adapter may bring a head in place of its base's.
        if has_other_head || source.adapter.is_some() {
            model.set_head_aside();
        }
        let mut network = model.finish(self.seed)?;

        link::restore(&config, &mut network)?;
        pixels::restore(&config, &files, &mut network)?;
        metadata::restore(&config, &mut network)?;
        if head.kind == Head::NextToken {
            network.set_end_tokens(&transformers::end_tokens(&config, &files)?);
        }
        config.attach_to(&mut network);
        files.attach_to(&mut network);
        network.origin = Origin(source.folder.path().canonicalize().ok());
        if let Some(adapter) = &source.adapter {
            adapter.add_to(&mut network, has_other_head)?;
        }
        Ok(network)
    }

    /// Gives a configuration that names no Python class the one of the head that is asked for, or
    /// that of a classifier if the file has one on a pooler.
    fn name_unnamed_head(&self, family: &dyn Family, config: &mut Config, model: &Assembly) {
        let has_classifier = model.has("classifier.weight") && model.has("pooler.dense.weight");
        let asked = self.head.filter(|&head| head != Head::Features && self.new_head.is_none());
        let head = asked.or(has_classifier.then_some(Head::Classification));
        if let Some(class) = head.and_then(|head| family.names().class_of(head))
            && !config.has(CLASS_KEY)
        {
            config.set(CLASS_KEY, [class]);
        }
    }

    /// Makes the configuration and the files describe the head that is wanted. Returns the steps that
    /// stand in its place if the output is an embedding.
    fn choose_head(
        &self,
        family: &dyn Family,
        published: &HeadConfig,
        config: &mut Config,
        files: &mut SideFiles,
    ) -> Result<Option<Embedding>> {
        // Python keeps keys that it does not know, even when it gives the model another head.
        let was_embedding = config.has(embedding::SAVED_KEY) && published.kind == Head::Features;
        if !was_embedding {
            config.remove(&[embedding::SAVED_KEY]);
        }
        let default = default_head(published.kind, config);
        let kind = self.head.unwrap_or(default);
        if self.embeds || self.new_head.is_some() || kind != default {
            config.remove(&link::KEYS);
        }
        config.remove(&[MASKED_WORD_KEY]);

        let mut embedding = None;
        let mut features = HeadConfig::new(Head::Features, 0);
        if let Some(new_head) = &self.new_head {
            let mut head = new_head.clone();
            head.kind = self.head.unwrap_or(Head::Classification);
            if self.embeds {
                let pooling =
                    self.pooling.or_else(|| pooling_without_modules(family, published, files));
                head.pooling = Some(pooling.map_or_else(|| folders_pooling(files), Ok)?);
            }
            family.write_head(config, &head)?;
            modules::remove(files)?;
            files.edit(EMBEDDER_CONFIG, |settings| settings.remove(&[embedding::TRUNCATE_DIM]))?;
        } else if self.embeds || was_embedding && self.head.is_none() {
            let pooling =
                self.pooling.or_else(|| pooling_without_modules(family, published, files));
            let steps = Embedding::read(config, files, pooling, self.normalizes)?;
            features.pooling = Some(steps.modules.pooling);
            family.write_head(config, &features)?;
            embedding = Some(steps);
        } else if kind != published.kind {
            if kind != Head::Features {
                return Err(lacks_head(published.kind, kind));
            }
            family.write_head(config, &features)?;
        } else if kind == Head::MaskedWord {
            config.set(MASKED_WORD_KEY, true);
        }
        config.remove(&[embedding::SAVED_KEY]);
        Ok(embedding)
    }

    fn check(&self) -> Result<()> {
        if self.normalizes && (!self.embeds || self.new_head.is_some()) {
            return Err(Error::invalid(
                "`normalize` needs `pooling` or `embedding`, and no new head",
            ));
        }
        self.max_tokens.map_or(Ok(()), |count| require::at_least_one("max_tokens", count))?;
        let pooled = if self.new_head.is_some() { Head::Classification } else { Head::Features };
        if let Some(head) = self.head.filter(|&head| self.embeds && head != pooled) {
            let problem = format!("`pooling` and `embedding` do not go with `Head::{head:?}`");
            return Err(Error::invalid(problem));
        }
        let Some(HeadConfig { classes, .. }) = self.new_head else { return Ok(()) };
        match self.head {
            Some(head) if !head.has_classes() => {
                Err(Error::invalid(format!("`Head::{head:?}` has no classes, so it cannot be new")))
            }
            Some(Head::QuestionAnswering) if classes != 2 => {
                Err(Error::setting("the classes of a head that finds answers", 2, classes))
            }
            _ if !(1..=MAX_SIZE).contains(&classes) => {
                Err(Error::setting("a head's classes", format!("from 1 to {MAX_SIZE}"), classes))
            }
            _ => Ok(()),
        }
    }
}

/// Returns the head that a model gets unless another is asked for. As `AutoModel` does, that sets the
/// head of pre-training aside.
pub(crate) fn default_head(published: Head, config: &Config) -> Head {
    match published {
        Head::MaskedWord if !config.has(MASKED_WORD_KEY) => Head::Features,
        head => head,
    }
}

fn lacks_head(published: Head, wanted: Head) -> Error {
    let cure = if wanted.has_classes() { ": `new_head` makes one to train" } else { "" };
    Error::invalid(format!("the model has {published}, and not {wanted}{cure}"))
}

/// Returns the pooling that a model has from its head or its family, if no modules say otherwise.
fn pooling_without_modules(
    family: &dyn Family,
    head: &HeadConfig,
    files: &SideFiles,
) -> Option<Pooling> {
    head.pooling.or(family.default_pooling().filter(|_| !files.has(MODULES)))
}

fn folders_pooling(files: &SideFiles) -> Result<Pooling> {
    Ok(Modules::read(files)?.pooling)
}

impl Pooling {
    /// Returns the pooling that a model was trained or saved with, or its family's if its folder names
    /// none. Another kind of pooling is an error, and so is a further layer after it.
    pub fn published(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = Folder::open(folder.as_ref());
        let files = SideFiles::read(&folder)?;
        if folder.file(CONFIG).exists() {
            let config = Config::read(&folder.file(CONFIG))?;
            if let Ok(family) = family_of(&config)
                && let Some(pooling) =
                    pooling_without_modules(&*family, &family.read_head(&config)?, &files)
            {
                return Ok(pooling);
            }
        }
        let modules = Modules::read(&files)?;
        if !modules.steps.is_empty() {
            let problem =
                "a Dense module follows the pooling, which only `Loader::embedding` applies";
            return Err(Error::format(files.path(MODULES).display(), problem));
        }
        Ok(modules.pooling)
    }
}
