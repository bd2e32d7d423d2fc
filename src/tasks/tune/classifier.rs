//! Tuning a classifier of texts, pictures or tokens under a new head.

use ndarray::Array2;

use super::recipe::{Tuning, check_kind_of_input};
use super::spans;
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::loss::{BinaryCrossEntropy, CrossEntropy};
use crate::models::{self, Head, Tokenizer};
use crate::network::Network;
use crate::tasks::classify::Classifier;
use crate::tasks::labelled::{Inputs, Labelled, Question};

impl Tuning<'_> {
    /// Tunes a classifier on labelled texts or pictures, or a finder of entities on labelled spans.
    ///
    /// The model gets a new head of the kind that transformers or timm has for its family, so they open
    /// its folder. Spans become the labels `O`, `B-…` and `I-…` of whole words.
    pub fn classifier(mut self, examples: &Labelled) -> Result<Classifier> {
        let mut network = self.with_new_head(examples)?;
        self.freeze_in(&mut network)?;
        let new_layer = last_layer(&network);
        network.set_frozen_by_prefix(&new_layer, false)?;
        network.set_learning_rate_by_prefix(
            &new_layer,
            self.head_learning_rate / self.learning_rate,
        )?;

        let data = self.dataset(&network, examples)?;
        match examples.question {
            Question::OneLabel => self.fit(&mut network, &data, CrossEntropy::new())?,
            Question::SeveralLabels => self.fit(&mut network, &data, BinaryCrossEntropy::new())?,
            Question::Entities => {
                let loss = CrossEntropy::new().ignore_index(spans::IGNORED.into());
                self.fit(&mut network, &data, loss)?;
            }
        }
        let mut classifier = Classifier::new(network)?;
        self.hand_over(&mut classifier.runner);
        Ok(classifier)
    }

    fn with_new_head(&self, examples: &Labelled) -> Result<Network> {
        let labels = examples.labels();
        let least = if examples.question == Question::OneLabel { 2 } else { 1 };
        if labels.len() < least {
            let name = "the number of different labels";
            return Err(Error::setting(name, format!("at least {least}"), labels.len()));
        }
        if self.prompt_names.is_some() {
            return Err(Error::invalid("`prompts` is for the pairs of an embedder"));
        }
        let loader = self.loader()?;
        let loader = match (examples.question, self.has_pooled_head) {
            (Question::Entities, true) => {
                return Err(Error::invalid(
                    "`pooled_head` leaves no vector for each token to label",
                ));
            }
            (Question::Entities, false) => {
                loader.head(Head::TokenClassification).new_head_for(&spans::token_labels(labels)?)
            }
            (_, true) => loader.embedding().new_head_for(labels),
            (_, false) => loader.new_head_for(labels),
        };
        let mut network = loader.load()?;
        let has_texts = matches!(examples.inputs, Inputs::Texts(_));
        check_kind_of_input(&network, has_texts)?;
        if has_texts && !self.has_pooled_head {
            models::read_texts_as_transformers_does(&mut network)?;
        }
        Ok(network)
    }

    fn dataset(&self, network: &Network, examples: &Labelled) -> Result<Dataset<'static>> {
        match &examples.inputs {
            Inputs::Texts(texts) => {
                self.dataset_of_texts(&Tokenizer::of(network)?, texts, examples)
            }
            #[cfg(feature = "image")]
            Inputs::Pictures(paths) => crate::data::ImageFolder::from_files(paths)
                .processed_by(&models::ImageProcessor::of(network)?)?
                .dataset_with(examples.first_labels()),
        }
    }

    fn dataset_of_texts(
        &self,
        tokenizer: &Tokenizer,
        texts: &[String],
        examples: &Labelled,
    ) -> Result<Dataset<'static>> {
        if examples.question == Question::Entities {
            return spans::dataset(tokenizer, texts, &examples.answers, &self.notices);
        }
        let tokens = tokenizer.encode(texts)?;
        self.notices.give(tokens.notice());
        if examples.question == Question::OneLabel {
            return tokens.dataset(examples.first_labels());
        }
        let applies = |(row, label): (usize, usize)| {
            examples.answers[row].iter().any(|mark| mark.label == label)
        };
        tokens.dataset(Array2::from_shape_fn((texts.len(), examples.labels().len()), applies))
    }
}

/// Returns the name of the Linear layer that gives a classifier's logits.
fn last_layer(network: &Network) -> String {
    let wiring = &network.graph.wiring;
    wiring.nodes[wiring.outputs[0].node].name.clone()
}
