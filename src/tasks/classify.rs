//! The labels of texts and pictures, and the entities in texts.

use std::path::Path;
use std::sync::Arc;

use ndarray::Array2;

use super::ability::{self, Ability};
use super::classification::Classification;
use super::entities::{self, Entity};
use super::runner::{Runner, task_methods};
use super::source::folder_of;
use crate::error::Result;
use crate::loss::Link;
use crate::models::{self, Loader};
use crate::network::Network;

/// timm's models do not name ImageNet's classes. This has the first WordNet lemma of each, from the list
/// that comes with timm (Apache 2.0).
const IMAGENET_CLASSES: &str = include_str!("imagenet-classes.txt");
const JOBS: [Ability; 3] =
    [Ability::ClassifyTexts, Ability::ClassifyPictures, Ability::FindEntities];

/// Labels texts or pictures, or finds the entities in texts, as transformers' `pipeline` does. The
/// model's head decides which.
///
/// ```no_run
/// use gemmnet::tasks::Classifier;
///
/// let classifier = Classifier::load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")?;
/// let answers = classifier.classify(&["A fine film.", "Dull."])?;
/// assert_eq!(answers[0].best().name, "POSITIVE");
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Classifier {
    pub(super) runner: Runner,
    labels: Arc<[String]>,
    link: Link,
}

impl Classifier {
    /// Reads a model from its folder or, with the feature `hf-hub`, by its name. Its files must hold a
    /// classifier: [`Tuning`](super::Tuning) trains one for a model that has none.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Loader::new(folder_of(model.as_ref())?), model.as_ref())
    }

    fn load_with(loader: Loader, model: &Path) -> Result<Self> {
        Self::new(loader.load()?).map_err(|error| error.within(model.display()))
    }

    /// Takes a network from [`models::load`] whose head has been trained.
    pub fn new(network: Network) -> Result<Self> {
        let abilities = Ability::of(&network)?;
        if !JOBS.iter().any(|job| abilities.contains(job)) {
            let lack = "has no classifier, until `Tuning` trains one";
            return Err(ability::refusal(lack, &abilities));
        }
        // A single output whose meaning no file states is a yes or no, as in `pipeline`.
        let link = network.link("logits")?.unwrap_or(Link::Sigmoid);
        Ok(Self { labels: labels_of(&network)?.into(), link, runner: Runner::new(network)? })
    }

    task_methods!();

    /// Returns the name of each output. Where the model has no names, they are `LABEL_0` and so on.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// Returns the scores of all labels for each text. A text that is too long is cut.
    pub fn classify(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Classification>> {
        let job = Ability::ClassifyTexts;
        let logits =
            self.runner.run_texts(job, texts, |tokenizer, group| tokenizer.encode(group))?;
        Ok(self.answers(&logits))
    }

    /// Classifies pairs of texts, such as a premise and a hypothesis.
    pub fn classify_pairs(
        &self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Result<Vec<Classification>> {
        let job = Ability::ClassifyTexts;
        let logits =
            self.runner.run_texts(job, pairs, |tokenizer, group| tokenizer.encode_pairs(group))?;
        Ok(self.answers(&logits))
    }

    /// Returns the scores of all labels for each file of a picture. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn classify_pictures(&self, paths: &[impl AsRef<Path>]) -> Result<Vec<Classification>> {
        Ok(self.answers(&self.runner.run_picture_files(Ability::ClassifyPictures, paths)?))
    }

    /// Classifies pictures from the bytes of their files. It needs the feature `image`.
    #[cfg(feature = "image")]
    pub fn classify_picture_bytes(
        &self,
        files: &[impl AsRef<[u8]>],
    ) -> Result<Vec<Classification>> {
        Ok(self.answers(&self.runner.run_picture_bytes(Ability::ClassifyPictures, files)?))
    }

    /// Returns the entities in each text, from its start to its end.
    ///
    /// An entity is made of whole words, each of which has the label of its first token, as with
    /// `aggregation_strategy="first"`. A text that is too long is read whole, in windows that overlap.
    ///
    /// ```no_run
    /// let text = "Zoë met Angela Merkel in São Paulo.";
    /// for entity in &gemmnet::tasks::Classifier::load("dslim/bert-base-NER")?.entities(&[text])?[0] {
    ///     println!("{}: {}", entity.label, &text[entity.span.clone()]);
    /// }
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn entities(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Vec<Entity>>> {
        entities::find(&self.runner, &self.labels, texts)
    }

    fn answers(&self, logits: &Array2<f32>) -> Vec<Classification> {
        let rows = logits.as_slice().expect("it is row-major").chunks_exact(self.labels.len());
        rows.map(|logits| Classification::new(&self.labels, logits, self.link)).collect()
    }
}

/// Returns a name for each of a network's logits.
fn labels_of(network: &Network) -> Result<Vec<String>> {
    let mut names = models::labels(network)?;
    let count = ability::output_width(network);
    if names.is_empty() && count == 1000 && ability::reads_pictures(network) {
        names.extend(IMAGENET_CLASSES.lines().map(str::to_owned));
    }
    names.truncate(count);
    names.extend((names.len()..count).map(|index| format!("LABEL_{index}")));
    Ok(names)
}
