//! Metrics of how scores rank classes and examples.

use ndarray::{Array2, ArrayView, Dimension};

use super::average::Average;
use super::inputs::{
    check_rows, check_same_size, finite_matrix, has_several_labels, indicators, labels,
};
use crate::array::AnyArray;
use crate::error::{Error, Result};

/// Returns the fraction of rows whose true class is among the `k` with the highest scores.
///
/// `scores` holds logits or probabilities, one column a class. Of equal scores the later class
/// ranks higher, as in scikit-learn.
pub fn top_k_accuracy(
    truth: &(impl AnyArray + ?Sized),
    scores: &(impl AnyArray + ?Sized),
    k: usize,
) -> Result<f64> {
    if k == 0 {
        return Err(Error::setting("k", "at least 1", k));
    }
    let scores = finite_matrix("scores", scores)?;
    if scores.ncols() < 2 {
        let expected = "a column for each of two or more classes";
        return Err(Error::shape("scores", expected, scores.ncols()));
    }
    let truth = labels("truth", truth, Some(scores.ncols()))?;
    check_rows(truth.len(), scores.nrows())?;
    let hits = scores.outer_iter().zip(&truth).filter(|&(row, &label)| {
        let ranks_higher = |&class: &usize| (row[class], class) > (row[label], label);
        (0..row.len()).filter(ranks_higher).count() < k
    });
    Ok(hits.count() as f64 / truth.len() as f64)
}

/// Returns the area under the ROC curve, which is the chance that an example of a class outscores
/// one of another.
///
/// One column holds the scores of class 1 against class 0. Several hold each class's probability,
/// and give the mean of each class against the rest (scikit-learn's `multi_class="ovr"`).
/// With several labels it is the mean over them. Every class must occur in `truth`.
pub fn roc_auc(truth: &(impl AnyArray + ?Sized), scores: &(impl AnyArray + ?Sized)) -> Result<f64> {
    let scores = finite_matrix("scores", scores)?;
    let truth = truth_of_columns(truth, &scores)?;
    let columns = scores.ncols();
    let area = |column: usize| {
        let class = if columns == 1 { 1 } else { column };
        area_against_rest(class, &ranked(truth.column(column), scores.column(column)))
    };
    Ok((0..columns).map(area).sum::<Result<f64>>()? / columns as f64)
}

/// Returns the mean of the precisions at each threshold, weighted by the recall that each adds. It
/// is not interpolated, and is 0 for a class that has no example.
///
/// `scores` has a column for each class or label. A single column holds the scores of class 1 against
/// class 0, and its average is `Average::Class(1)`.
pub fn average_precision(
    truth: &(impl AnyArray + ?Sized),
    scores: &(impl AnyArray + ?Sized),
    average: Average,
) -> Result<f64> {
    let scores = finite_matrix("scores", scores)?;
    let truth = truth_of_columns(truth, &scores)?;
    let average = match average {
        _ if scores.ncols() > 1 => average,
        Average::Samples => return Err(Average::samples_need_columns()),
        Average::Class(class) if class != 1 => {
            return Err(Error::setting("the class of a single column of scores", 1, class));
        }
        _ => Average::Micro,
    };
    average.over_labels(truth.view(), scores.view(), |truth, scores| {
        area_under_precision(&ranked(truth, scores))
    })
}

/// Tells for each score whether its row belongs to its column's class.
fn truth_of_columns(
    truth: &(impl AnyArray + ?Sized),
    scores: &Array2<f64>,
) -> Result<Array2<bool>> {
    if has_several_labels(truth) {
        let truth = indicators("truth", truth)?;
        check_same_size(&truth, scores)?;
        return Ok(truth);
    }
    let classes = labels("truth", truth, Some(scores.ncols().max(2)))?;
    check_rows(classes.len(), scores.nrows())?;
    let first_class = usize::from(scores.ncols() == 1);
    Ok(Array2::from_shape_fn(scores.dim(), |(row, column)| classes[row] == first_class + column))
}

struct Scored {
    score: f64,
    is_positive: bool,
}

/// Returns the examples from the lowest score to the highest.
fn ranked<D: Dimension>(
    truth: ArrayView<'_, bool, D>,
    scores: ArrayView<'_, f64, D>,
) -> Vec<Scored> {
    let pairs = scores.iter().zip(truth);
    let mut ranked: Vec<_> =
        pairs.map(|(&score, &is_positive)| Scored { score, is_positive }).collect();
    ranked.sort_unstable_by(|a, b| a.score.total_cmp(&b.score));
    ranked
}

fn count_positives(examples: &[Scored]) -> f64 {
    examples.iter().filter(|example| example.is_positive).count() as f64
}

/// Equal scores share one threshold.
fn area_under_precision(ranked: &[Scored]) -> f64 {
    let mut accepted = 0.0;
    let mut found = 0.0;
    let mut sum = 0.0;
    for tied in ranked.chunk_by(|a, b| a.score == b.score).rev() {
        let positives = count_positives(tied);
        accepted += tied.len() as f64;
        found += positives;
        sum += positives * found / accepted;
    }
    sum / found.max(1.0)
}

/// Returns the Mann–Whitney statistic: the share of (positive, negative) pairs that are in order. A
/// tie counts as half.
fn area_against_rest(class: usize, ranked: &[Scored]) -> Result<f64> {
    let mut positives = 0.0;
    let mut negatives = 0.0;
    let mut pairs_in_order = 0.0;
    for tied in ranked.chunk_by(|a, b| a.score == b.score) {
        let tied_positives = count_positives(tied);
        let tied_negatives = tied.len() as f64 - tied_positives;
        pairs_in_order += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    if positives == 0.0 || negatives == 0.0 {
        return Err(Error::invalid(format!(
            "ROC AUC needs examples both in and out of class {class}, \
             but {positives} of the {} rows are in it",
            ranked.len()
        )));
    }
    Ok(pairs_in_order / (positives * negatives))
}
