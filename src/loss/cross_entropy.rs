//! Softmax and the negative log-likelihood, fused.

use ndarray::{ArrayView2, ArrayViewMut2};

use super::targets::{flat, flat_mut};
use super::{Link, Loss, Targets};
use crate::error::{Error, Result, require};
use crate::kernels::{SOFTMAX_WORK, map_in_place, max, shifted_exp, sum};

/// `logsumexp(z) − z[label]` on logits, as `nn.CrossEntropyLoss`.
///
/// Targets are one class index a row, counted from 0, or one probability a class. The classes lie on
/// the output's last axis or, after a convolution, on its channels.
#[derive(Clone, Debug, Default)]
pub struct CrossEntropy {
    smoothing: f32,
    class_weights: Option<Vec<f32>>,
    ignored: Option<f32>,
}

impl CrossEntropy {
    /// Makes the loss, which takes the mean over the rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves this share of each target to the uniform distribution.
    pub fn label_smoothing(self, smoothing: f32) -> Self {
        Self { smoothing, ..self }
    }

    /// Gives each class a weight. With class indices the mean divides by the weights of the labels.
    pub fn class_weights(self, weights: &[f32]) -> Self {
        Self { class_weights: Some(weights.to_vec()), ..self }
    }

    /// Leaves out of the loss, and of the accuracy, the rows that have this label. It need not be a class:
    /// PyTorch's default is −100. Without this call no label is ignored.
    pub fn ignore_index(self, label: i64) -> Self {
        Self { ignored: Some(label as f32), ..self }
    }

    /// Returns the weight that a class index adds to the denominator.
    fn label_weight(&self, label: f32) -> f32 {
        if self.ignored == Some(label) { 0.0 } else { self.class_weight(label as usize) }
    }

    fn class_weight(&self, class: usize) -> f32 {
        self.class_weights.as_ref().map_or(1.0, |weights| weights[class])
    }

    /// Computes [`Loss::sum`] for some consecutive rows.
    fn sum_rows(
        &self,
        first_row: usize,
        logits: &[f32],
        targets: &Targets<'_>,
        gradient: &mut [f32],
    ) -> f64 {
        let classes = targets.output_width();
        let columns = targets.values().ncols();
        shifted_exp(gradient, logits, classes);
        let rows = logits
            .chunks_exact(classes)
            .zip(targets.flat()[first_row * columns..].chunks_exact(columns));
        let mut total = 0.0;
        for (row, (dz, (z, target))) in gradient.chunks_exact_mut(classes).zip(rows).enumerate() {
            if columns == 1 && self.ignored == Some(target[0]) {
                dz.fill(0.0);
                continue;
            }
            let weight = targets.weight(first_row + row);
            let largest = max(z);
            let exp_sum = sum(dz);
            let log_sum = exp_sum.ln();
            // With q the weighted, smoothed target: loss = −Σ q·ln p, and dz = p·Σq − q.
            let label = (columns == 1).then(|| target[0] as usize);
            let q = |class: usize| {
                let share = label.map_or_else(|| target[class], |label| f32::from(label == class));
                let smoothed = (1.0 - self.smoothing) * share + self.smoothing / classes as f32;
                weight * self.class_weight(class) * smoothed
            };
            let nonzero = match label {
                Some(label) if self.smoothing == 0.0 => label..label + 1,
                _ => 0..classes,
            };
            let scale = nonzero.clone().map(q).sum::<f32>() / exp_sum;
            map_in_place(dz, move |exp| exp * scale);
            for class in nonzero {
                let q = q(class);
                dz[class] -= q;
                total += f64::from(q * (largest - z[class] + log_sum));
            }
        }
        total
    }
}

impl Loss for CrossEntropy {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        let (rows, classes) = output.dim();
        let logits = flat(output);
        targets.threads.sum_over_rows(
            rows,
            classes * SOFTMAX_WORK,
            flat_mut(gradient),
            |rows, dz| {
                self.sum_rows(
                    rows.start,
                    &logits[rows.start * classes..rows.end * classes],
                    targets,
                    dz,
                )
            },
        )
    }

    fn keeps_rows_apart(&self) -> bool {
        true
    }

    fn denominator(&self, targets: &Targets<'_>) -> f64 {
        if self.class_weights.is_none() && self.ignored.is_none() || targets.values().ncols() > 1 {
            return targets.total_weight();
        }
        let labels = targets.flat();
        let weight = |row: usize| targets.weight(row) * self.label_weight(labels[row]);
        (0..labels.len()).map(weight).map(f64::from).sum()
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        let classes = targets.output_width();
        require::zero_to_one("label smoothing", self.smoothing)?;
        if let Some(weights) = &self.class_weights {
            if weights.len() != classes {
                return Err(Error::shape("class weights", classes, weights.len()));
            }
            weights
                .iter()
                .try_for_each(|&weight| require::non_negative("a class weight", weight))?;
        }
        if targets.values().ncols() == 1 {
            let is_label = |label| {
                self.ignored == Some(label) || require::index_below(label, classes).is_some()
            };
            let last = classes.saturating_sub(1);
            return targets.check_each(is_label, format_args!("a label from 0 to {last}"));
        }
        if self.ignored.is_some() {
            let found = format!("{} columns", targets.values().ncols());
            return Err(Error::shape(
                "targets",
                "class indices, which `ignore_index` needs",
                found,
            ));
        }
        targets.check_one_for_each_output()?;
        targets.check_each(|p| (0.0..=1.0).contains(&p), "a probability from 0 to 1")
    }

    fn counts(&self, target: &[f32]) -> bool {
        match target {
            &[label] => self.label_weight(label) != 0.0,
            _ => target
                .iter()
                .enumerate()
                .any(|(class, share)| share * self.class_weight(class) != 0.0),
        }
    }

    fn link(&self) -> Option<Link> {
        Some(Link::Softmax)
    }

    fn saved_settings(&self) -> String {
        format!(
            "CrossEntropy with smoothing {}, class weights {:?} and ignored label {:?}",
            self.smoothing, self.class_weights, self.ignored
        )
    }
}
