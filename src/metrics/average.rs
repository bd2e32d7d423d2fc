//! Making one number of the scores of several classes or labels.

use ndarray::{ArrayView2, Axis};

use crate::error::{Error, Result};

/// The ways in which a metric makes one number of the scores of several classes or labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// Takes the score of one class against the rest. `Class(1)` is scikit-learn's `"binary"`.
    Class(usize),
    /// Takes the mean over the classes that occur in the truth or the predictions or, where each has
    /// a column, over all columns.
    Macro,
    /// Scores the counts summed over all classes.
    Micro,
    /// Takes the mean over classes, each weighted by its number of true examples.
    Weighted,
    /// Scores each row across its columns, and takes the mean over the rows. It needs a column for
    /// each label.
    Samples,
}

impl Average {
    /// Averages a score of yes-or-no truth over two matrices that have a column for each label.
    pub(super) fn over_labels<T>(
        self,
        truth: ArrayView2<'_, bool>,
        predicted: ArrayView2<'_, T>,
        score: impl Fn(ArrayView2<'_, bool>, ArrayView2<'_, T>) -> f64,
    ) -> Result<f64> {
        let score_at = |axis: Axis, index: usize| {
            let part = (index..=index).into();
            score(truth.slice_axis(axis, part), predicted.slice_axis(axis, part))
        };
        let mean_along = |axis: Axis| {
            let count = truth.len_of(axis);
            (0..count).map(|index| score_at(axis, index)).sum::<f64>() / count as f64
        };
        let labels = truth.ncols();
        Ok(match self {
            Self::Class(label) if label >= labels => {
                let expected = format!("below {labels}, the number of columns");
                return Err(Error::setting("the class to score", expected, label));
            }
            Self::Class(label) => score_at(Axis(1), label),
            Self::Macro => mean_along(Axis(1)),
            Self::Samples => mean_along(Axis(0)),
            Self::Micro => score(truth.view(), predicted.view()),
            Self::Weighted => {
                let counts = truth.mapv(f64::from).sum_axis(Axis(0));
                let weighted = (0..labels).map(|label| counts[label] * score_at(Axis(1), label));
                weighted.sum::<f64>() / counts.sum().max(1.0)
            }
        })
    }

    pub(super) fn samples_need_columns() -> Error {
        Error::invalid("`Average::Samples` needs a column for each of several labels")
    }
}
