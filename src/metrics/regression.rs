//! Metrics of predicted numbers. With several targets, each is the mean of the columns' scores.

use ndarray::ArrayView1;

use super::inputs::{check_same_size, finite_matrix};
use crate::array::AnyArray;
use crate::error::{Error, Result};

/// Returns the root of the mean squared error or, with several columns, the mean of their roots.
pub fn rmse(truth: &(impl AnyArray + ?Sized), predicted: &(impl AnyArray + ?Sized)) -> Result<f64> {
    mean_over_columns(truth, predicted, |_, errors| mean_square(errors).sqrt())
}

/// Returns the mean absolute error.
pub fn mae(truth: &(impl AnyArray + ?Sized), predicted: &(impl AnyArray + ?Sized)) -> Result<f64> {
    mean_over_columns(truth, predicted, |_, errors| mean(errors, f64::abs))
}

/// Returns R², which is one minus the mean squared error over the truth's variance. With several
/// columns it returns their mean.
///
/// It needs two rows. A constant column scores 1 if it is predicted exactly, and 0 otherwise.
pub fn r2(truth: &(impl AnyArray + ?Sized), predicted: &(impl AnyArray + ?Sized)) -> Result<f64> {
    if truth.extents().first() == Some(&1) {
        return Err(Error::shape("truth", "at least two rows for R²", 1));
    }
    mean_over_columns(truth, predicted, |truth, errors| {
        // Measured from the first value, a constant column has a variance of exactly 0.
        let offset = mean(truth, |value| value - truth[0]);
        let variance = mean(truth, |value| (value - truth[0] - offset).powi(2));
        match (mean_square(errors), variance) {
            (0.0, _) => 1.0,
            (_, 0.0) => 0.0,
            (error, variance) => 1.0 - error / variance,
        }
    })
}

/// Averages `score(truth, errors)` over the columns.
fn mean_over_columns(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    score: impl Fn(ArrayView1<'_, f64>, ArrayView1<'_, f64>) -> f64,
) -> Result<f64> {
    let truth = finite_matrix("truth", truth)?;
    let predicted = finite_matrix("predictions", predicted)?;
    check_same_size(&truth, &predicted)?;
    let columns = truth.ncols();
    let errors = predicted - &truth;
    let scores = (0..columns).map(|column| score(truth.column(column), errors.column(column)));
    Ok(scores.sum::<f64>() / columns as f64)
}

fn mean(values: ArrayView1<'_, f64>, term: impl Fn(f64) -> f64) -> f64 {
    values.iter().map(|&value| term(value)).sum::<f64>() / values.len() as f64
}

fn mean_square(values: ArrayView1<'_, f64>) -> f64 {
    mean(values, |value| value * value)
}
