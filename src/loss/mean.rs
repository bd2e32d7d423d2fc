//! Showing a loss an output of any shape, and taking its mean.

use ndarray::{Array2, ArrayView2};

use super::{Link, Loss, OutputShape, Targets, check_weights};
use crate::array::{AnyArray, RowSelection, check_finite, to_f32};
use crate::error::{Error, Result};
use crate::memory::{Buffer, as_matrix, as_matrix_mut, filled};
use crate::threads::Threads;

/// Room for an output and its gradient as rows, where the classes do not lie last.
#[derive(Debug, Default)]
pub(crate) struct RowCopies {
    output: Buffer,
    gradient: Buffer,
}

impl RowCopies {
    /// Returns the output as the loss of these targets sees it.
    pub fn output_rows<'a>(
        &'a mut self,
        output: &'a [f32],
        targets: &Targets<'_>,
    ) -> Result<ArrayView2<'a, f32>> {
        rows_of(output, targets, &mut self.output)
    }

    /// Returns [`Loss::sum`], and leaves its gradient in the output's own order.
    pub fn sum(
        &mut self,
        loss: &(impl Loss + ?Sized),
        output: &[f32],
        targets: &Targets<'_>,
        gradient: &mut [f32],
    ) -> Result<f64> {
        let rows = rows_of(output, targets, &mut self.output)?;
        targets.output.write_rows(gradient, &mut self.gradient, targets.threads, |gradient| {
            loss.sum(rows, targets, as_matrix_mut(gradient, rows.dim()))
        })
    }
}

fn rows_of<'a>(
    output: &'a [f32],
    targets: &Targets<'_>,
    copy: &'a mut Buffer,
) -> Result<ArrayView2<'a, f32>> {
    let rows = targets.output.as_rows(output, targets.output_width(), copy, targets.threads)?;
    Ok(as_matrix(rows, targets.output_dim()))
}

impl OutputShape {
    /// Returns the rows that this loss is shown. Nothing is moved for one that would not notice, unless
    /// the classes of a row share a weight or a target.
    pub fn seen_by(self, loss: &(impl Loss + ?Sized), rows_share: bool) -> Self {
        if loss.is_elementwise() && !rows_share { Self::new(self.shape, None) } else { self }
    }

    /// Tells whether examples with so many targets have some, but not one for each value.
    pub fn shares_targets(&self, count: usize) -> bool {
        count != 0 && count != self.shape.examples().1
    }
}

/// Returns the mean loss of an output, and its gradient with one example in each row.
pub(crate) fn mean_of(
    loss: &(impl Loss + ?Sized),
    output: &[f32],
    shape: OutputShape,
    targets: &dyn AnyArray,
    weights: Option<&[f32]>,
) -> Result<(f64, Array2<f32>)> {
    let (target_shape, values) = to_f32(targets)?;
    let dim = shape.shape.examples();
    let rows = dim.0;
    if output.is_empty() {
        return Err(Error::shape("output", "at least one value", format!("{dim:?}")));
    }
    let steps = shape.rows_per_example();
    let step_weights = weights.filter(|weights| steps > 1 && weights.len() == rows * steps);
    let weight_count = weights.filter(|_| step_weights.is_none()).map_or(rows, <[f32]>::len);
    for (subject, count) in [("targets", target_shape.examples().0), ("weights", weight_count)] {
        if count != rows {
            return Err(Error::shape(subject, format!("{rows} rows"), count));
        }
    }
    check_finite("targets", &RowSelection::Span(0..rows), &values)?;
    check_weights(weights.unwrap_or_default(), step_weights.map_or(1, |_| steps))?;
    shape.check_axis_order(target_shape.get(1..).unwrap_or_default())?;

    let mut copy = Buffer::default();
    let shares_targets = shape.shares_targets(target_shape.examples().1);
    let shape = shape.seen_by(loss, step_weights.is_some() || shares_targets);
    let targets = Targets::new(shape, &values, weights, &mut copy, Threads::ONE)?;
    let targets = step_weights.map_or(Ok(targets), |weights| targets.with_row_weights(weights))?;
    loss.check(&targets)?;
    if loss.link() == Some(Link::Softmax) && steps == 1 {
        targets.check_not_flattened()?;
    }
    let mut gradient = filled(0.0, output.len(), "the gradient of the loss")?;
    let sum = RowCopies::default().sum(loss, output, &targets, &mut gradient)?;
    let gradient = Array2::from_shape_vec(dim, gradient).expect("it has that size");
    let share = reciprocal(loss.denominator(&targets));
    Ok((sum * share, gradient * share as f32))
}

/// Returns one over a denominator. A batch whose weights are all zero has no loss and no gradient.
pub(crate) fn reciprocal(denominator: f64) -> f64 {
    if denominator == 0.0 { 0.0 } else { denominator.recip() }
}
