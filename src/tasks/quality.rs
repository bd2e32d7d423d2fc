//! How well a classifier answers labelled examples.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::classification::Classification;
use super::classify::Classifier;
use super::entities::{self, Entity};
use super::labelled::{Inputs, Labelled, Question};
use crate::error::{Error, Result};

/// How well a [`Classifier`] answers some examples. Both figures lie between 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quality {
    /// The share of examples whose labels or entities are all right, with none missing.
    pub accuracy: f64,
    /// The F1 score over the labels or entities of all examples together. An entity is right only with
    /// its exact span.
    pub f1: f64,
}

/// The labels that a classifier gave one example, each with any bytes that it is on.
type Answer = HashSet<(Range<usize>, String)>;

impl Classifier {
    /// Compares the classifier's answers with the right ones. A label that it cannot give is an error.
    pub fn evaluate(&self, examples: &Labelled) -> Result<Quality> {
        self.check_labels(examples)?;
        let mut right_examples = 0;
        let mut right_labels = 0;
        let mut given_and_wanted = 0;
        for (given, wanted) in self.answer(examples)?.iter().zip(&examples.answers) {
            let right = wanted.iter().filter(|mark| {
                given.contains(&(mark.start..mark.end, examples.labels()[mark.label].clone()))
            });
            let right = right.count();
            right_examples += usize::from(right == given.len() && right == wanted.len());
            right_labels += right;
            given_and_wanted += given.len() + wanted.len();
        }
        let f1 = match given_and_wanted {
            0 => 1.0,
            count => 2.0 * right_labels as f64 / count as f64,
        };
        Ok(Quality { accuracy: right_examples as f64 / examples.count() as f64, f1 })
    }

    fn check_labels(&self, examples: &Labelled) -> Result<()> {
        let known = self.labels().iter().map(|label| match examples.question {
            Question::Entities => entities::kind_of(label),
            _ => label,
        });
        let known = BTreeSet::from_iter(known);
        match examples.labels().iter().find(|label| !known.contains(label.as_str())) {
            Some(label) => Err(Error::unknown_name("label", label, known)),
            None => Ok(()),
        }
    }

    fn answer(&self, examples: &Labelled) -> Result<Vec<Answer>> {
        let classifications = match &examples.inputs {
            Inputs::Texts(texts) if examples.question == Question::Entities => {
                return Ok(self.entities(texts)?.into_iter().map(of_entities).collect());
            }
            Inputs::Texts(texts) => self.classify(texts)?,
            #[cfg(feature = "image")]
            Inputs::Pictures(paths) => self.classify_pictures(paths)?,
        };
        Ok(classifications.iter().map(of_classification).collect())
    }
}

fn of_entities(entities: Vec<Entity>) -> Answer {
    entities.into_iter().map(|entity| (entity.span, entity.label)).collect()
}

fn of_classification(classification: &Classification) -> Answer {
    classification.chosen().iter().map(|label| (0..0, label.name.to_owned())).collect()
}
