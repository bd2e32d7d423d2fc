//! A table model answers with predictions and scores.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::strange::StrangeColumns;
use crate::table::encode::binding::Truth;
use crate::table::read::number::is_number;
use crate::table::text::rounded;

/// A prediction is the answer for one row. It displays as its class or its amount.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub(super) answer: Answer,
    pub(super) line: Option<u64>,
    /// Most rows have nothing strange, and then this takes no more room than a pointer.
    pub(super) strange: Option<Box<StrangeColumns>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Class { index: usize, name: Arc<str>, probabilities: Box<[f32]> },
    Amount(f64),
}

impl Prediction {
    /// Returns the likeliest class, or `None` for regression.
    pub fn class(&self) -> Option<&str> {
        match &self.answer {
            Answer::Class { name, .. } => Some(name),
            Answer::Amount(_) => None,
        }
    }

    /// Returns the probability of each of [`Encoder::classes`](crate::table::Encoder::classes), or none for
    /// regression.
    pub fn probabilities(&self) -> &[f32] {
        match &self.answer {
            Answer::Class { probabilities, .. } => probabilities,
            Answer::Amount(_) => &[],
        }
    }

    /// Returns the amount in the target's own unit, or `None` for classification.
    pub fn value(&self) -> Option<f64> {
        match self.answer {
            Answer::Class { .. } => None,
            Answer::Amount(amount) => Some(amount),
        }
    }

    /// Returns the line of the file on which the row starts, or `None` for a single record.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// Returns the columns in which the row has what no training row had: a new category, a missing
    /// value, or other text in place of a date. The model takes nothing from those cells.
    pub fn unseen(&self) -> &[String] {
        self.strange.as_ref().map_or(&[], |strange| &strange.unseen)
    }

    /// Returns the columns in which the row's number or date lies beyond the training values by more
    /// than half their range. The prediction then rests on nothing that the model has seen.
    pub fn out_of_range(&self) -> &[String] {
        self.strange.as_ref().map_or(&[], |strange| &strange.out_of_range)
    }
}

impl fmt::Display for Prediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.answer {
            Answer::Class { name, .. } => name.fmt(f),
            Answer::Amount(amount) => amount.fmt(f),
        }
    }
}

/// A score says how well a model predicts a table's targets. It displays as `accuracy: 85.20%` or
/// `RMSE: 0.6213`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Score {
    /// This share of the rows got the right class.
    Accuracy(f64),
    /// This is the root of the mean squared error, in the target's own unit.
    Rmse(f64),
}

impl Score {
    /// Returns the accuracy or the error.
    pub fn value(self) -> f64 {
        let (Self::Accuracy(value) | Self::Rmse(value)) = self;
        value
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Accuracy(share) => write!(f, "accuracy: {:.2}%", 100.0 * share),
            Self::Rmse(error) => write!(f, "RMSE: {}", rounded(error)),
        }
    }
}

/// A scorer sums up predictions into a [`Score`].
#[derive(Default)]
pub struct Scorer {
    rows: usize,
    right_classes: usize,
    squared_errors: Option<f64>,
}

impl Scorer {
    pub fn add(&mut self, truth: Truth, answer: &Answer) {
        self.rows += 1;
        match (truth, answer) {
            (Truth::Class(class), Answer::Class { index, .. }) if class == *index => {
                self.right_classes += 1
            }
            (Truth::Amount(truth), Answer::Amount(amount)) => {
                *self.squared_errors.get_or_insert(0.0) += (truth - amount).powi(2);
            }
            _ => {}
        }
    }

    /// Returns the score, unless there were no rows.
    pub fn score(&self) -> Option<Score> {
        let rows = self.rows as f64;
        (self.rows > 0).then(|| match self.squared_errors {
            Some(sum) => Score::Rmse((sum / rows).sqrt()),
            None => Score::Accuracy(self.right_classes as f64 / rows),
        })
    }
}

/// Returns text that a spreadsheet will not run as a formula.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r', '＝', '＋', '－', '＠']);
    if is_formula && !is_number(text) { format!("'{text}").into() } else { text.into() }
}
