//! The sigmoid and the Bernoulli log-likelihood, fused.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::targets::{flat, flat_mut};
use super::{Link, Loss, Targets};
use crate::error::{Error, Result, require};
use crate::kernels::SOFTMAX_WORK;
use crate::kernels::math::{sigmoid, softplus};

/// `−y·ln σ(z) − (1 − y)·ln(1 − σ(z))` on logits, as `nn.BCEWithLogitsLoss`.
///
/// Each output is its own yes or no, so several outputs make a multi-label classifier.
#[derive(Clone, Debug, Default)]
pub struct BinaryCrossEntropy {
    positive_weights: Option<Vec<f32>>,
}

impl BinaryCrossEntropy {
    /// Makes the loss, which takes the mean over all outputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies the term `−y·ln σ(z)` by a weight for each output, or by one for all, as PyTorch's
    /// `pos_weight`. A weight above 1 trades precision for recall.
    pub fn pos_weight(self, weights: &[f32]) -> Self {
        Self { positive_weights: Some(weights.to_vec()) }
    }
}

/// Computes [`Loss::sum`] with a weight on the positive term of each output.
fn weighted_sum(
    weights: &[f32],
    output: ArrayView2<'_, f32>,
    targets: &Targets<'_>,
    gradient: ArrayViewMut2<'_, f32>,
) -> f64 {
    let (rows, width) = output.dim();
    let logits = flat(output);
    let labels = targets.flat();
    targets.threads.sum_over_rows(
        rows,
        width * 8 * SOFTMAX_WORK,
        flat_mut(gradient),
        |rows, gradient| {
            gradient.fill(0.0);
            let mut total = 0.0;
            let rows = rows.zip(gradient.chunks_exact_mut(width));
            for (row, gradient) in rows.filter(|&(row, _)| targets.weight(row) != 0.0) {
                for ((at, slope), positive) in
                    (row * width..).zip(gradient).zip(weights.iter().cycle())
                {
                    let z = logits[at];
                    let yes = positive * labels[at];
                    let no = 1.0 - labels[at];
                    *slope = targets.weight(row) * (no * sigmoid(z) - yes * sigmoid(-z));
                    total += f64::from(targets.weight(row))
                        * f64::from(no * softplus(z) + yes * softplus(-z));
                }
            }
            total
        },
    )
}

impl Loss for BinaryCrossEntropy {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        if let Some(weights) = &self.positive_weights {
            return weighted_sum(weights, output, targets, gradient);
        }
        targets.sum_each(
            output,
            gradient,
            #[inline(always)]
            |z, y| {
                let misfit = if z > 0.0 { (1.0 - y) * z } else { -y * z };
                (misfit + softplus(-z.abs()), sigmoid(z) - y)
            },
        )
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        if let Some(weights) = &self.positive_weights {
            if ![1, targets.output_width()].contains(&weights.len()) {
                let expected =
                    format!("one, or one for each of {} outputs", targets.output_width());
                return Err(Error::shape("positive weights", expected, weights.len()));
            }
            weights
                .iter()
                .try_for_each(|&weight| require::non_negative("a positive weight", weight))?;
        }
        targets.check_one_for_each_output()?;
        targets.check_each(|y| (0.0..=1.0).contains(&y), "a label or probability from 0 to 1")
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Sigmoid)
    }

    fn is_elementwise(&self) -> bool {
        self.positive_weights.as_ref().is_none_or(|weights| weights.len() == 1)
    }

    fn saved_settings(&self) -> String {
        format!("BinaryCrossEntropy with positive weights {:?}", self.positive_weights)
    }
}
