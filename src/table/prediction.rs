//! What a table model answers.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::number::is_number;
use super::report::rounded;

/// The answer for one row. It displays as its class or its amount.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub(super) answer: Answer,
    pub(super) line: Option<u64>,
    pub(super) unseen: Box<[String]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Class { index: usize, name: Arc<str>, probabilities: Box<[f32]> },
    Amount(f64),
}

impl Prediction {
    /// The likeliest class. `None` for regression.
    pub fn class(&self) -> Option<&str> {
        match &self.answer {
            Answer::Class { name, .. } => Some(name),
            Answer::Amount(_) => None,
        }
    }

    /// The probability of each of [`Encoder::classes`](super::Encoder::classes). Empty for regression.
    pub fn probabilities(&self) -> &[f32] {
        match &self.answer {
            Answer::Class { probabilities, .. } => probabilities,
            Answer::Amount(_) => &[],
        }
    }

    /// The amount, in the target's own unit. `None` for classification.
    pub fn value(&self) -> Option<f64> {
        match self.answer {
            Answer::Class { .. } => None,
            Answer::Amount(amount) => Some(amount),
        }
    }

    /// The line of the file on which the row starts. `None` for a single record.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The columns in which the row has a category that no training row had.
    pub fn unseen(&self) -> &[String] {
        &self.unseen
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

/// How well a model predicts a table's targets. It displays as `accuracy: 85.20%` or `RMSE: 0.6213`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Score {
    /// The share of rows with the right class.
    Accuracy(f64),
    /// The root of the mean squared error, in the target's own unit.
    Rmse(f64),
}

impl Score {
    /// The accuracy or the error.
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

/// Text that a spreadsheet will not run as a formula.
pub(super) fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r', '＝', '＋', '－', '＠']);
    if is_formula && !is_number(text) { format!("'{text}").into() } else { text.into() }
}
