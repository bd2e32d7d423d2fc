//! How well each passage answers a query.

use std::path::Path;

use super::ability::{self, Ability};
use super::runner::{Runner, task_methods};
use super::source::folder_of;
use crate::error::Result;
use crate::layer::{Activation, Layer};
use crate::models::{self, Loader};
use crate::network::Network;

/// Scores passages for a query with a cross-encoder, as sentence-transformers' `CrossEncoder` does.
///
/// A score is the model's one output after the activation that its files name, or else after a sigmoid.
/// Of a pair that is too long, the longer text is cut first.
///
/// ```no_run
/// let reranker = gemmnet::tasks::Reranker::load("cross-encoder/ms-marco-MiniLM-L6-v2")?;
/// let passages = ["Cats sleep a lot.", "Berlin has 3.7 million inhabitants."];
/// let best = reranker.rank("How many people live in Berlin?", &passages)?[0];
/// println!("{}: {}", passages[best.index], best.score);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Reranker {
    runner: Runner,
    activation: Option<Activation>,
}

/// A passage's place in a ranking.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// The passage's place among those that were given, from 0.
    pub index: usize,
    /// The passage's score, of which a higher one is better.
    pub score: f32,
}

impl Reranker {
    /// Reads a model from its folder or, with the feature `hf-hub`, by its name. Its head must give one
    /// score for a pair of texts.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Loader::new(folder_of(model.as_ref())?), model.as_ref())
    }

    fn load_with(loader: Loader, model: &Path) -> Result<Self> {
        Self::new(loader.load()?).map_err(|error| error.within(model.display()))
    }

    /// Takes a network from [`models::load`], which may have been trained since.
    pub fn new(network: Network) -> Result<Self> {
        let abilities = Ability::of(&network)?;
        if !abilities.contains(&Ability::Rerank) {
            let lack = "cannot rerank, since it has no head that gives a pair of texts one score";
            return Err(ability::refusal(lack, &abilities));
        }
        Ok(Self { activation: models::score_activation(&network)?, runner: Runner::new(network)? })
    }

    task_methods!();

    /// Returns a score for each passage, in their order.
    pub fn score(&self, query: &str, passages: &[impl AsRef<str>]) -> Result<Vec<f32>> {
        let pairs: Vec<_> = passages.iter().map(|passage| (query, passage)).collect();
        self.score_pairs(&pairs)
    }

    /// Returns a score for each pair of a query and a passage.
    pub fn score_pairs(&self, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Vec<f32>> {
        let logits = self
            .runner
            .run_texts(Ability::Rerank, pairs, |tokenizer, group| tokenizer.encode_pairs(group))?;
        match self.activation.filter(|_| !pairs.is_empty()) {
            Some(activation) => Ok(activation.apply(&[&logits])?.into_iter().collect()),
            None => Ok(logits.into_iter().collect()),
        }
    }

    /// Returns all passages with their scores, the best first. Equal scores keep their order.
    pub fn rank(&self, query: &str, passages: &[impl AsRef<str>]) -> Result<Vec<Ranked>> {
        let scores = self.score(query, passages)?.into_iter().enumerate();
        let mut ranking: Vec<_> = scores.map(|(index, score)| Ranked { index, score }).collect();
        ranking.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(ranking)
    }
}
