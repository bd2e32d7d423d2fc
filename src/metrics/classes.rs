//! Metrics of predicted classes.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView2};

use super::average::Average;
use super::inputs::{check_same_size, has_pixels, has_several_labels, indicators, label_pairs};
use crate::array::AnyArray;
use crate::error::{Error, Result};

/// A confusion matrix of this many classes takes 2 GiB.
const MOST_CLASSES: usize = 16_384;

/// Returns the fraction of rows whose predicted class is the true one or, with several labels, whose
/// labels are all right.
pub fn accuracy(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
) -> Result<f64> {
    if let Some([truth, predicted]) = label_sets(truth, predicted)? {
        let rows = truth.outer_iter().zip(predicted.outer_iter());
        return Ok(ratio(rows.filter(|(a, b)| a == b).count(), truth.nrows()));
    }
    let pairs = label_pairs(truth, predicted, None)?;
    Ok(ratio(pairs.iter().filter(|(a, b)| a == b).count(), pairs.len()))
}

/// Counts at `[[i, j]]` the rows of true class `i` predicted as `j`, for up to 16,384 classes.
pub fn confusion_matrix(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    classes: usize,
) -> Result<Array2<usize>> {
    if !(1..=MOST_CLASSES).contains(&classes) {
        let expected = format!("from 1 to {MOST_CLASSES}");
        return Err(Error::setting("the number of classes", expected, classes));
    }
    let pairs = label_pairs(truth, predicted, Some(classes))?;
    let mut counts = Array2::zeros((classes, classes));
    for (actual, predicted) in pairs {
        counts[[actual, predicted]] += 1;
    }
    Ok(counts)
}

/// Returns the fraction of a class's predictions that are right, or 0 for a class that is never predicted.
pub fn precision(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    average: Average,
) -> Result<f64> {
    average.of(truth, predicted, |class| ratio(class.right, class.predicted))
}

/// Returns the fraction of a class's examples that are found, or 0 for a class that has none.
pub fn recall(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    average: Average,
) -> Result<f64> {
    average.of(truth, predicted, |class| ratio(class.right, class.actual))
}

/// Returns the harmonic mean of a class's [`precision`] and [`recall`], or 0 where both are 0.
pub fn f1(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    average: Average,
) -> Result<f64> {
    average.of(truth, predicted, |class| ratio(2 * class.right, class.actual + class.predicted))
}

/// Returns the intersection over the union of a class's examples and its predictions, or 0 where it
/// has neither. This is scikit-learn's `jaccard_score`.
///
/// Of masks, `Average::Class(1)` scores the foreground, and `Average::Macro` gives the mean IoU.
pub fn iou(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    average: Average,
) -> Result<f64> {
    average.of(truth, predicted, |class| {
        ratio(class.right, class.actual + class.predicted - class.right)
    })
}

/// Returns the true and the predicted labels, if each row can have several.
fn label_sets(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
) -> Result<Option<[Array2<bool>; 2]>> {
    if has_pixels(truth, predicted) || !has_several_labels(truth) || !has_several_labels(predicted)
    {
        return Ok(None);
    }
    let truth = indicators("truth", truth)?;
    let predicted = indicators("predictions", predicted)?;
    check_same_size(&truth, &predicted)?;
    Ok(Some([truth, predicted]))
}

/// A tally counts how often one class is the truth, the prediction, and both.
#[derive(Default)]
struct Tally {
    actual: usize,
    predicted: usize,
    right: usize,
}

impl Tally {
    fn of(truth: ArrayView2<'_, bool>, predicted: ArrayView2<'_, bool>) -> Self {
        let mut tally = Self::default();
        for (&actual, &predicted) in truth.iter().zip(predicted) {
            tally.actual += usize::from(actual);
            tally.predicted += usize::from(predicted);
            tally.right += usize::from(actual && predicted);
        }
        tally
    }
}

impl Average {
    fn of(
        self,
        truth: &(impl AnyArray + ?Sized),
        predicted: &(impl AnyArray + ?Sized),
        score: impl Fn(&Tally) -> f64,
    ) -> Result<f64> {
        if let Some([truth, predicted]) = label_sets(truth, predicted)? {
            return self.over_labels(truth.view(), predicted.view(), |truth, predicted| {
                score(&Tally::of(truth, predicted))
            });
        }
        let pairs = label_pairs(truth, predicted, None)?;
        let rows = pairs.len();
        let mut tallies = BTreeMap::<usize, Tally>::new();
        for (actual, predicted) in pairs {
            tallies.entry(predicted).or_default().predicted += 1;
            let tally = tallies.entry(actual).or_default();
            tally.actual += 1;
            tally.right += usize::from(actual == predicted);
        }
        let classes = tallies.values();
        Ok(match self {
            Self::Class(class) => tallies.get(&class).map_or(0.0, score),
            Self::Samples => return Err(Self::samples_need_columns()),
            Self::Macro => classes.map(score).sum::<f64>() / tallies.len() as f64,
            Self::Micro => score(&Tally {
                actual: rows,
                predicted: rows,
                right: classes.map(|class| class.right).sum(),
            }),
            Self::Weighted => {
                let weighted = classes.map(|class| score(class) * class.actual as f64);
                weighted.sum::<f64>() / rows as f64
            }
        })
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
