//! Tuning an embedder on pairs, with the other pairs of a batch as negatives.

use super::recipe::{Tuning, check_kind_of_input};
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::layer::{L2Normalize, MatMul, Scale};
use crate::loss::CrossEntropy;
use crate::models::{Tokenizer, Tokens};
use crate::network::Network;
use crate::tasks::embed::Embedder;

const ENCODER: &str = "encoder";
/// These go before the names of the inputs for the first and the second text of a pair.
const SIDES: [&str; 2] = ["first.", "second."];
const SCORES: &str = "scores";
/// sentence-transformers multiplies cosines by this before their softmax.
const SCALE: f32 = 20.0;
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
    pub fn embedder(mut self, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Embedder> {
        for (name, count) in [("the number of pairs", pairs.len()), ("batch_size", self.batch_size)]
        {
            if count < 2 {
                return Err(Error::setting(
                    name,
                    "at least 2, so that a pair has a negative",
                    count,
                ));
            }
        }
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
        let data = Dataset::builder()
            .tokens(&self.encode_side(&tokenizer, 0, &firsts)?)
            .tokens(&self.encode_side(&tokenizer, 1, &seconds)?)
            .own_place_target(SCORES)
            .build()?;

        let mut towers = two_towers(&encoder)?;
        self.fit(&mut towers, &data, CrossEntropy::new())?;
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

/// Applies one encoder to both sides of a batch, and scores every first text against every second.
fn two_towers(encoder: &Network) -> Result<Network> {
    let mut graph = Network::graph();
    let encoder = graph.include(ENCODER, encoder);
    let unit_vectors = SIDES.map(|side| {
        let inputs = graph.inputs_of(encoder, side);
        let vectors = graph.apply(encoder, &inputs, "embedding");
        graph.add(L2Normalize::new(), &[vectors])
    });
    let cosines = graph.add(MatMul::new().transpose_right(), &unit_vectors);
    let scores = graph.add(Scale::new(SCALE), &[cosines]);
    graph.output(SCORES, scores);
    graph.build()
}
