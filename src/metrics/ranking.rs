//! Metrics of how scores rank classes and examples.

use ndarray::ArrayRef1;

use super::inputs::{check_rows, finite_matrix, labels};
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
/// Every class must occur in `truth`.
pub fn roc_auc(truth: &(impl AnyArray + ?Sized), scores: &(impl AnyArray + ?Sized)) -> Result<f64> {
    let scores = finite_matrix("scores", scores)?;
    let truth = &labels("truth", truth, Some(scores.ncols().max(2)))?;
    check_rows(truth.len(), scores.nrows())?;
    if scores.ncols() == 1 {
        return area_against_rest(1, truth, &scores.column(0));
    }
    let classes = 0..scores.ncols();
    let areas = classes.map(|class| area_against_rest(class, truth, &scores.column(class)));
    Ok(areas.sum::<Result<f64>>()? / scores.ncols() as f64)
}

/// Returns the Mann–Whitney statistic: the share of (positive, negative) pairs that are in order. A
/// tie counts as half.
fn area_against_rest(class: usize, truth: &[usize], scores: &ArrayRef1<f64>) -> Result<f64> {
    let is_positive = truth.iter().map(|&label| label == class);
    let mut ranked: Vec<(f64, bool)> = scores.iter().copied().zip(is_positive).collect();
    ranked.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

    let mut positives = 0.0;
    let mut negatives = 0.0;
    let mut pairs_in_order = 0.0;
    for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|(_, positive)| *positive).count() as f64;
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
