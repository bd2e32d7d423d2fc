//! The figures of a run that the frozen record has no place for: loss terms and gradients' norms.

use serde::{Deserialize, Serialize};

use crate::train::objective::Ratio;
use crate::train::progress::{PartialEpoch, Progress};
use crate::train::report::{Epoch, LossTerm};

/// A checkpoint of release 0.2 or earlier has none of these.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Details {
    epochs: Vec<EpochDetails>,
    /// Those of the epoch under way.
    plain_sums: Vec<f64>,
    gradient_norm_sum: f64,
    gradient_norm_count: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct EpochDetails {
    terms: Vec<Term>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gradient_norm: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Term {
    name: String,
    loss: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    validation_loss: Option<f64>,
}

impl Details {
    pub fn new(progress: &Progress) -> Self {
        let of_term = |term: &LossTerm| {
            let LossTerm { name, loss, validation_loss } = term.clone();
            Term { name, loss, validation_loss }
        };
        let of_epoch = |epoch: &Epoch| EpochDetails {
            terms: epoch.terms.iter().map(of_term).collect(),
            gradient_norm: epoch.gradient_norm,
        };
        Self {
            epochs: progress.epochs.iter().map(of_epoch).collect(),
            plain_sums: progress.current.plain_sums.clone(),
            gradient_norm_sum: progress.current.gradient_norms.sum,
            gradient_norm_count: progress.current.gradient_norms.denominator,
        }
    }

    /// Adds these figures to what the frozen record gave.
    pub fn add_to(self, epochs: &mut [Epoch], current: &mut PartialEpoch) {
        for (epoch, details) in epochs.iter_mut().zip(self.epochs) {
            let of_term = |term: Term| {
                let Term { name, loss, validation_loss } = term;
                LossTerm { name, loss, validation_loss }
            };
            epoch.terms = details.terms.into_iter().map(of_term).collect();
            epoch.gradient_norm = details.gradient_norm;
        }
        // A release that wrote no details had no annealing either, so its sums are plain.
        current.plain_sums = match self.plain_sums.len() == current.losses.len() {
            true => self.plain_sums,
            false => current.losses.iter().map(|loss| loss.sum).collect(),
        };
        current.gradient_norms =
            Ratio { sum: self.gradient_norm_sum, denominator: self.gradient_norm_count };
    }
}
