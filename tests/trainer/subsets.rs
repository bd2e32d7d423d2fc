//! Subsets and folds of a data set.

use gemmnet::Dataset;
use gemmnet::ndarray::{Array1, Axis};

use crate::common::{assert_refused, assert_same_bits, classified, random};
use crate::trainer::{data, trained, trainer};

#[test]
fn a_subset_of_a_subset_trains_as_a_copy_of_its_rows_does() {
    let (x, labels) = classified((20, 4), 3);
    let odd = Dataset::new(&x, &labels).unwrap().subset((1..20).step_by(2)).unwrap();
    let (subset, rows) = (odd.subset([9, 0, 4, 4]).unwrap(), [19, 1, 9, 9]);
    assert_eq!(Vec::from_iter(subset.row_numbers()), rows);
    let copy = Dataset::new(x.select(Axis(0), &rows), labels.select(Axis(0), &rows)).unwrap();
    assert_same_bits("subset", &trained(trainer(), &subset), &trained(trainer(), &copy));
}

#[test]
fn every_row_is_in_one_fold_and_trains_in_all_others() {
    let data = data(23);
    let held_out = |seed| {
        Vec::from_iter(data.folds(4, seed).unwrap().flat_map(|(training, test)| {
            assert!([5, 6].contains(&test.rows()));
            let mut both = Vec::from_iter(training.row_numbers().chain(test.row_numbers()));
            both.sort_unstable();
            assert_eq!(both, Vec::from_iter(0..23));
            Vec::from_iter(test.row_numbers())
        }))
    };
    let mut rows = held_out(1);
    assert!(rows == held_out(1) && rows != held_out(2));
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter(0..23));
}

#[test]
fn stratified_folds_share_out_a_rare_class() {
    let labels = Array1::from_shape_fn(50, |row| u8::from(row >= 45));
    let data = Dataset::new(random((50, 4), 1), labels).unwrap();
    for (_, test) in data.stratified_folds(5, 3).unwrap() {
        assert_eq!((test.rows(), test.row_numbers().filter(|&row| row >= 45).count()), (10, 1));
    }
}

#[test]
fn rows_and_folds_that_do_not_exist_are_refused() {
    assert_refused(data(5).subset([0, 5]), &["below 5"]);
    assert_refused(data(5).subset([]), &["at least 1"]);
    for count in [0, 1, 6] {
        assert_refused(data(5).folds(count, 0), &["folds", "from 2 to 5"]);
    }
}
