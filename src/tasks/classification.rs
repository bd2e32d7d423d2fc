//! A classifier's answer for one text or picture.

use std::fmt;
use std::sync::Arc;

use crate::kernels::math::sigmoid;
use crate::kernels::softmax;
use crate::loss::Link;

/// The score of every label for one text or picture.
///
/// Scores are probabilities: they add up to 1 where the labels exclude each other, and each is a yes or
/// no of its own where several may apply. A model of regression gives its amounts instead.
#[derive(Clone, PartialEq)]
pub struct Classification {
    names: Arc<[String]>,
    scores: Vec<f32>,
    link: Link,
}

/// One label of a [`Classification`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Label<'a> {
    /// The label's name.
    pub name: &'a str,
    /// The label's place among the classifier's [`labels`](super::Classifier::labels).
    pub index: usize,
    /// The label's score.
    pub score: f32,
}

impl Classification {
    pub(super) fn new(names: &Arc<[String]>, logits: &[f32], link: Link) -> Self {
        let mut scores = logits.to_vec();
        match link {
            Link::Softmax => softmax(&mut scores, logits, logits.len()),
            Link::Sigmoid => scores.iter_mut().for_each(|score| *score = sigmoid(*score)),
            Link::Exp => scores.iter_mut().for_each(|score| *score = score.exp()),
            Link::Identity => {}
        }
        Self { names: Arc::clone(names), scores, link }
    }

    /// Returns the label with the highest score, or the first of several such.
    pub fn best(&self) -> Label<'_> {
        let best = self.all().reduce(|best, own| if own.score > best.score { own } else { best });
        best.expect("a classifier has a label")
    }

    /// Returns so many labels, from the highest score down.
    pub fn top(&self, count: usize) -> Vec<Label<'_>> {
        let mut labels: Vec<_> = self.all().collect();
        labels.sort_by(|a, b| b.score.total_cmp(&a.score));
        labels.truncate(count);
        labels
    }

    /// Returns the labels that apply: the best where they exclude each other, and otherwise all that
    /// score above one half, the best first. A model of regression gives all its outputs, in their order.
    pub fn chosen(&self) -> Vec<Label<'_>> {
        match self.link {
            Link::Softmax => vec![self.best()],
            Link::Sigmoid => self.top(self.scores.iter().filter(|&&score| score > 0.5).count()),
            Link::Identity | Link::Exp => self.all().collect(),
        }
    }

    /// Returns the scores in the order of the classifier's [`labels`](super::Classifier::labels).
    pub fn scores(&self) -> &[f32] {
        &self.scores
    }

    fn all(&self) -> impl Iterator<Item = Label<'_>> {
        let labels = self.names.iter().zip(&self.scores).enumerate();
        labels.map(|(index, (name, &score))| Label { name, index, score })
    }
}

impl fmt::Debug for Classification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.names.iter().zip(&self.scores)).finish()
    }
}
