//! The numbers in expected.json come from make_expected.py.

use approx::assert_relative_eq;
use gemmnet::metrics::{self, Average};
use gemmnet::ndarray::{Array1, Array2, Array3, Axis, array, s};
use serde::Deserialize;

#[derive(Deserialize)]
struct Expected {
    classes: Vec<Classes>,
    ranking: Vec<Ranking>,
    regression: Vec<Regression>,
    overlap: Vec<Overlap>,
    labels: Vec<Labels>,
}

const AVERAGES: [Average; 4] =
    [Average::Macro, Average::Micro, Average::Weighted, Average::Samples];

#[derive(Deserialize)]
struct Overlap {
    shape: [usize; 3],
    truth: Vec<usize>,
    predicted: Vec<usize>,
    accuracy: f64,
    averages: [f64; 3],
    each_class: Vec<f64>,
}

#[derive(Deserialize)]
struct Labels {
    truth: Vec<Vec<u8>>,
    scores: Vec<Vec<f32>>,
    accuracy: f64,
    roc_auc: Option<f64>,
    /// Precision, recall, F1, IoU and average precision, for each of the averages.
    averages: [[f64; 5]; 4],
    each_label: Vec<[f64; 5]>,
}

#[derive(Deserialize)]
struct Classes {
    truth: Vec<usize>,
    predicted: Vec<usize>,
    accuracy: f64,
    confusion: Vec<Vec<usize>>,
    /// Precision, recall and F1, for the macro, micro and weighted averages.
    averages: [[f64; 3]; 3],
    each_class: Vec<[f64; 3]>,
}

#[derive(Deserialize)]
struct Ranking {
    truth: Vec<usize>,
    scores: Vec<Vec<f32>>,
    roc_auc: f64,
    average_precision: [f64; 3],
    top_k: Vec<f64>,
}

#[derive(Deserialize)]
struct Regression {
    truth: Vec<Vec<f64>>,
    predicted: Vec<Vec<f64>>,
    rmse: f64,
    mae: f64,
    r2: f64,
}

fn expected() -> Expected {
    serde_json::from_str(include_str!("expected.json")).unwrap()
}

fn matrix<T: Clone>(rows: &[Vec<T>]) -> Array2<T> {
    Array2::from_shape_vec((rows.len(), rows[0].len()), rows.concat()).unwrap()
}

#[track_caller]
fn assert_same(ours: gemmnet::Result<f64>, theirs: f64) {
    assert_relative_eq!(ours.unwrap(), theirs, max_relative = 1e-12);
}

#[test]
fn class_metrics_match() {
    for case in expected().classes {
        let truth = Array1::from(case.truth);
        let predicted = Array1::from(case.predicted);
        assert_same(metrics::accuracy(&truth, &predicted), case.accuracy);
        let confusion = metrics::confusion_matrix(&truth, &predicted, case.confusion.len());
        assert_eq!(confusion.unwrap(), matrix(&case.confusion));

        let averages = AVERAGES.into_iter();
        let each_class = (0..).map(Average::Class).zip(case.each_class);
        for (average, [precision, recall, f1]) in averages.zip(case.averages).chain(each_class) {
            assert_same(metrics::precision(&truth, &predicted, average), precision);
            assert_same(metrics::recall(&truth, &predicted, average), recall);
            assert_same(metrics::f1(&truth, &predicted, average), f1);
        }
    }
}

#[test]
fn ranking_metrics_match_with_ties() {
    for case in expected().ranking {
        let truth = Array1::from(case.truth);
        let scores = matrix(&case.scores);
        assert_same(metrics::roc_auc(&truth, &scores), case.roc_auc);
        if scores.ncols() == 2 {
            assert_same(metrics::roc_auc(&truth, &scores.column(1)), case.roc_auc);
        }
        // Of two classes, scikit-learn scores the second.
        let scored = scores.slice(s![.., usize::from(scores.ncols() == 2)..]);
        for (average, expected) in AVERAGES.into_iter().zip(case.average_precision) {
            assert_same(metrics::average_precision(&truth, &scored, average), expected);
        }
        for (k, accuracy) in (1..).zip(case.top_k) {
            assert_same(metrics::top_k_accuracy(&truth, &scores, k), accuracy);
        }
        assert_same(metrics::top_k_accuracy(&truth, &scores, 99), 1.0);
    }
}

#[test]
fn metrics_of_several_labels_match() {
    for case in expected().labels {
        let truth = matrix(&case.truth);
        let scores = matrix(&case.scores);
        let predicted = scores.mapv(|score| score > 0.5);
        assert_same(metrics::accuracy(&truth, &predicted), case.accuracy);
        match case.roc_auc {
            Some(area) => assert_same(metrics::roc_auc(&truth, &scores), area),
            None => assert!(metrics::roc_auc(&truth, &scores).is_err()),
        }
        let each_label = (0..).map(Average::Class).zip(case.each_label);
        for (average, expected) in AVERAGES.into_iter().zip(case.averages).chain(each_label) {
            assert_same(metrics::precision(&truth, &predicted, average), expected[0]);
            assert_same(metrics::recall(&truth, &predicted, average), expected[1]);
            assert_same(metrics::f1(&truth, &predicted, average), expected[2]);
            assert_same(metrics::iou(&truth, &predicted, average), expected[3]);
            assert_same(metrics::average_precision(&truth, &scores, average), expected[4]);
        }
    }
}

#[test]
fn the_overlap_of_pictures_matches_in_any_of_their_shapes() {
    for case in expected().overlap {
        let truth = Array3::from_shape_vec(case.shape, case.truth).unwrap();
        let predicted = Array3::from_shape_vec(case.shape, case.predicted).unwrap();
        let with_channel = predicted.view().insert_axis(Axis(1));
        let flat = predicted.to_shape((case.shape[0], case.shape[1] * case.shape[2])).unwrap();
        assert_same(metrics::accuracy(&truth, &flat), case.accuracy);
        let each_class = (0..).map(Average::Class).zip(case.each_class);
        for (average, expected) in AVERAGES.into_iter().zip(case.averages).chain(each_class) {
            assert_same(metrics::iou(&truth, &with_channel, average), expected);
            assert_same(metrics::iou(&truth, &flat, average), expected);
            assert_same(metrics::iou(&truth.flatten(), &flat.flatten(), average), expected);
        }
    }
}

#[test]
fn regression_metrics_match_in_any_layout() {
    for case in expected().regression {
        let truth = matrix(&case.truth);
        let predicted = matrix(&case.predicted);
        let column_major = predicted.t().as_standard_layout().into_owned().reversed_axes();
        let reversed = s![..;-1, ..];
        for (truth, predicted) in [
            (truth.view(), predicted.view()),
            (truth.slice(reversed), column_major.slice(reversed)),
        ] {
            assert_same(metrics::rmse(&truth, &predicted), case.rmse);
            assert_same(metrics::mae(&truth, &predicted), case.mae);
            assert_same(metrics::r2(&truth, &predicted), case.r2);
        }
    }
}

#[test]
fn a_vector_pairs_with_a_column_of_another_number_type() {
    let (truth, predicted) = (array![1, 2, 3], array![[1.0_f32], [2.0], [6.0]]);
    assert_same(metrics::mae(&truth, &predicted), 1.0);
}

#[test]
fn zeros_of_both_signs_are_tied() {
    assert_same(metrics::roc_auc(&array![0, 1], &array![-0.0, 0.0]), 0.5);
}

#[test]
fn a_constant_whose_mean_rounds_still_counts_as_constant() {
    let truth = Array1::from_elem(3, 0.1);
    assert_same(metrics::r2(&truth, &array![0.1, 0.1, 0.2]), 0.0);
}
