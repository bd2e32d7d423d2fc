use gemmnet::Error;
use gemmnet::metrics::{self, Average};
use gemmnet::ndarray::{Array1, Array2, Array3, array};

#[test]
fn nan_and_infinity_are_named_by_row_and_column() {
    for bad in [f32::NAN, f32::INFINITY] {
        let (labels, good) = (array![0, 1], Array2::<f32>::eye(2));
        let scores = array![[0.9, 0.1], [bad, 0.5]];
        for result in [
            metrics::top_k_accuracy(&labels, &scores, 1),
            metrics::roc_auc(&labels, &scores),
            metrics::rmse(&good, &scores),
            metrics::mae(&scores, &good),
            metrics::r2(&good, &scores),
        ] {
            let error = result.unwrap_err();
            let is_placed = matches!(error, Error::Value { row: 1, column: 0, .. });
            assert!(is_placed, "{error}");
        }
    }
}

#[test]
fn shapes_that_do_not_pair_are_refused() {
    let (two, three, none) = (array![0, 1], array![0, 1, 1], Array1::<usize>::zeros(0));
    let zeros = |rows, columns| Array2::<f32>::zeros((rows, columns));
    for result in [
        metrics::accuracy(&two, &three),
        metrics::accuracy(&none, &none),
        metrics::f1(&three, &two, Average::Macro),
        metrics::precision(&none, &none, Average::Weighted),
        metrics::top_k_accuracy(&three, &zeros(2, 2), 1),
        metrics::top_k_accuracy(&two, &zeros(2, 1), 1),
        metrics::roc_auc(&three, &zeros(2, 1)),
        metrics::rmse(&zeros(2, 1), &zeros(2, 2)),
        metrics::rmse(&zeros(2, 0), &zeros(2, 0)),
        metrics::mae(&zeros(0, 1), &zeros(0, 1)),
        metrics::mae(&zeros(2, 1), &Array3::<f32>::zeros((2, 1, 1))),
        metrics::r2(&zeros(1, 1), &zeros(1, 1)),
        metrics::f1(&zeros(2, 2), &zeros(2, 3), Average::Micro),
        metrics::f1(&two, &zeros(2, 2), Average::Micro),
        metrics::accuracy(&zeros(0, 2), &zeros(0, 2)),
        metrics::average_precision(&zeros(2, 2), &zeros(2, 3), Average::Macro),
        metrics::iou(&Array3::<u8>::zeros((2, 3, 4)), &zeros(2, 11), Average::Macro),
        metrics::iou(
            &Array3::<u8>::zeros((2, 3, 4)),
            &Array3::<u8>::zeros((2, 4, 3)),
            Average::Macro,
        ),
    ] {
        assert!(matches!(result, Err(Error::Shape { .. })), "{result:?}");
    }
}

#[test]
fn a_class_out_of_range_is_named_by_row() {
    let (good, bad, scores) = (array![0, 1], array![0, 2], Array2::<f32>::eye(2));
    for error in [
        metrics::confusion_matrix(&bad, &good, 2).unwrap_err(),
        metrics::confusion_matrix(&good, &bad, 2).unwrap_err(),
        metrics::top_k_accuracy(&bad, &scores, 1).unwrap_err(),
        metrics::roc_auc(&bad, &scores.column(1)).unwrap_err(),
    ] {
        let ending = "row 1, column 0: expected a class below 2, found 2";
        assert!(error.to_string().ends_with(ending), "{error}");
    }
}

#[test]
fn settings_out_of_range_are_refused() {
    let labels = array![0, 1];
    for error in [
        metrics::top_k_accuracy(&labels, &Array2::<f32>::eye(2), 0).unwrap_err(),
        metrics::confusion_matrix(&labels, &labels, 0).unwrap_err(),
        metrics::confusion_matrix(&labels, &labels, usize::MAX).unwrap_err(),
    ] {
        assert!(matches!(error, Error::Setting { .. }), "{error}");
    }
}

#[test]
fn roc_auc_needs_every_class() {
    let only_ones = metrics::roc_auc(&array![1, 1], &array![0.2, 0.7]).unwrap_err();
    assert!(only_ones.to_string().contains("2 of the 2 rows"));
    let no_twos = metrics::roc_auc(&array![0, 1, 1], &Array2::<f32>::eye(3)).unwrap_err();
    assert!(no_twos.to_string().contains("class 2"));
}

#[test]
fn classes_may_be_of_any_number_type_but_must_be_whole() {
    assert_eq!(metrics::accuracy(&array![1_u8, 2], &array![[1.0_f32], [0.0]]).unwrap(), 0.5);
    assert_eq!(metrics::mae(&array![1_i64, 4], &array![1.0_f32, 2.0]).unwrap(), 1.0);
    for bad in [-1.0, 0.5, 1e17] {
        let error = metrics::accuracy(&array![0, 1], &array![0.0, bad]).unwrap_err();
        assert!(matches!(error, Error::Value { row: 1, column: 0, .. }), "{error}");
    }
}

#[test]
fn several_labels_must_be_zero_or_one_and_have_the_average_asked_for() {
    let labels = array![[0, 1], [1, 1]];
    let message = |result: gemmnet::Result<f64>| result.unwrap_err().to_string();
    let unrounded = metrics::f1(&labels, &array![[0.0, 0.75], [1.0, 1.0]], Average::Macro);
    assert!(message(unrounded).contains("row 0, column 1: expected 0 or 1"));
    assert!(message(metrics::iou(&labels, &labels, Average::Class(2))).contains("below 2"));
    let classes = array![0, 1];
    assert!(
        message(metrics::f1(&classes, &classes, Average::Samples)).contains("`Average::Samples`")
    );
    let other_class = metrics::average_precision(&classes, &array![0.2, 0.7], Average::Class(0));
    assert!(message(other_class).contains("must be 1"));
}
