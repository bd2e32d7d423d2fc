//! Tuning an embedder on pairs, with the other pairs of a batch as negatives.

use std::collections::HashMap;

use ndarray::Array2;

use super::recipe::{Tuning, check_kind_of_input};
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::graph::{GraphBuilder, NodeId};
use crate::layer::{L2Normalize, MatMul, Permute, Scale};
use crate::loss::CrossEntropy;
use crate::models::{Tokenizer, Tokens};
use crate::network::Network;
use crate::tasks::embed::Embedder;

const ENCODER: &str = "encoder";
/// These go before the names of the inputs for the first and the second text of a pair.
const SIDES: [&str; 2] = ["first.", "second."];
const SCORES: &str = "scores";
/// These inputs hold each pair's own number, and that of its label.
const PAIR: &str = "pair";
const LABEL: &str = "label";
/// sentence-transformers multiplies cosines by this before their softmax.
const SCALE: f32 = 20.0;
/// A score this far below all others has a weight of exactly 0 in the softmax.
const LEFT_OUT: f32 = -1e4;
/// At a classifier's rate, an embedder that is already good forgets more than it learns.
const LEARNING_RATE: f32 = 2e-5;

impl Tuning<'_> {
    /// Tunes an embedder on pairs of texts that belong together, such as a question and its answer.
    ///
    /// The first text of each pair learns to be nearer to its own second text than to the others of its
    /// batch, so larger batches teach more. That is sentence-transformers'
    /// `MultipleNegativesRankingLoss`. The model keeps its pooling and modules.
    ///
    /// ```no_run
    /// let pairs = [("Is it raining?", "Take a coat."), ("When do we eat?", "At noon.")];
    /// let embedder = gemmnet::tasks::Tuning::new("all-MiniLM-L6-v2").epochs(1).embedder(&pairs)?;
    /// embedder.save("tuned")?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn embedder(self, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Embedder> {
        self.fit_pairs(pairs, None)
    }

    /// Tunes as [`embedder`](Self::embedder) does, on pairs that each have a label, such as their topic.
    ///
    /// Pairs with the same label are not each other's negatives. Use this if a batch is likely to hold
    /// several pairs that all belong together, which the loss would otherwise push apart.
    ///
    /// ```no_run
    /// let pairs = [("Card lost", "No card"), ("Card gone", "Card stolen"), ("Close it", "I quit")];
    /// let tuning = gemmnet::tasks::Tuning::new("all-MiniLM-L6-v2");
    /// let embedder = tuning.embedder_with_labels(&pairs, &["card", "card", "account"])?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn embedder_with_labels(
        self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
        labels: &[impl AsRef<str>],
    ) -> Result<Embedder> {
        if labels.len() != pairs.len() {
            let expected = format!("one for each of {} pairs", pairs.len());
            return Err(Error::shape("labels", expected, labels.len()));
        }
        self.fit_pairs(pairs, Some(numbered(labels)?))
    }

    fn fit_pairs(
        mut self,
        pairs: &[(impl AsRef<str>, impl AsRef<str>)],
        labels: Option<Array2<usize>>,
    ) -> Result<Embedder> {
        require_negative("the number of pairs", pairs.len())?;
        require_negative("batch_size", self.batch_size)?;
        if !self.has_own_learning_rate {
            self.learning_rate = LEARNING_RATE;
        }
        let mut encoder = self.loader()?.embedding().load()?;
        check_kind_of_input(&encoder, true)?;
        self.freeze_in(&mut encoder)?;

        let tokenizer = Tokenizer::of(&encoder)?;
        let firsts: Vec<_> = pairs.iter().map(|pair| pair.0.as_ref()).collect();
        let seconds: Vec<_> = pairs.iter().map(|pair| pair.1.as_ref()).collect();
        // Batches are not grouped by length, which would make a pair's negatives less varied.
        let mut data = Dataset::builder()
            .tokens(&self.encode_side(&tokenizer, 0, &firsts)?)
            .tokens(&self.encode_side(&tokenizer, 1, &seconds)?)
            .own_place_target(SCORES);
        let mut towers = two_towers(&encoder, labels.is_some())?;
        if let Some(labels) = labels {
            let numbers = Array2::from_shape_fn(labels.dim(), |(pair, _)| pair);
            data = data.input(PAIR, numbers).input(LABEL, labels);
        }

        self.fit(&mut towers, &data.build()?, CrossEntropy::new())?;
        encoder.load_weights_from(&towers, ENCODER)?;
        let mut embedder = Embedder::new(encoder)?;
        self.hand_over(&mut embedder.runner);
        Ok(embedder)
    }

    fn encode_side(&self, tokenizer: &Tokenizer, side: usize, texts: &[&str]) -> Result<Tokens> {
        let tokens = match &self.prompt_names {
            Some(names) => tokenizer.encode_as(&names[side], texts)?,
            None => tokenizer.encode(texts)?,
        };
        self.notices.give(tokens.notice());
        Ok(tokens.prefixed(SIDES[side]))
    }
}

fn require_negative(name: &str, count: usize) -> Result<()> {
    if count < 2 {
        return Err(Error::setting(name, "at least 2, so that a pair has a negative", count));
    }
    Ok(())
}

/// Returns a column that gives each label the number of the first pair that has it.
fn numbered(labels: &[impl AsRef<str>]) -> Result<Array2<usize>> {
    let mut numbers = HashMap::new();
    let column = Array2::from_shape_fn((labels.len(), 1), |(pair, _)| {
        *numbers.entry(labels[pair].as_ref()).or_insert(pair)
    });
    require_negative("the number of different labels", numbers.len())?;
    Ok(column)
}

/// Applies one encoder to both sides of a batch, and scores every first text against every second.
fn two_towers(encoder: &Network, has_labels: bool) -> Result<Network> {
    let mut graph = Network::graph();
    let encoder = graph.include(ENCODER, encoder);
    let unit_vectors = SIDES.map(|side| {
        let inputs = graph.inputs_of(encoder, side);
        let vectors = graph.apply(encoder, &inputs, "embedding");
        graph.add(L2Normalize::new(), &[vectors])
    });
    let cosines = graph.add(MatMul::new().transpose_right(), &unit_vectors);
    let mut scores = graph.add(Scale::new(SCALE), &[cosines]);
    if has_labels {
        let [same_pair, same_label] = [PAIR, LABEL].map(|input| equalities(&mut graph, input));
        scores = graph
            .formula([scores, same_pair, same_label], |[score, same_pair, same_label]| {
                same_label.gt(same_pair).select(LEFT_OUT, score)
            });
    }
    graph.output(SCORES, scores);
    graph.build()
}

/// Adds an input with a number for each pair, and returns which pairs of a batch have the same one.
fn equalities(graph: &mut GraphBuilder, input: &str) -> NodeId {
    let column = graph.input(input, &[1]);
    let row = graph.add(Permute::new(&[1, 0]), &[column]);
    graph.formula([column, row], |[own, other]| own.eq(other))
}
