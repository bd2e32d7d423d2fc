//! Held-out rows and early stopping.

use std::collections::BTreeSet;
use std::sync::Mutex;

use gemmnet::Dataset;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::train::Control;

use crate::common::{assert_refused, assert_same_bits, classified, random, weights};
use crate::trainer::{data, network, trained, trainer};

#[test]
fn validating_reports_what_evaluate_does_and_leaves_the_run_alone() {
    let (held_out, mut network) = (data(300), network());
    let mut validating = trainer().epochs(3).validation(&held_out);
    let history = validating.fit(&mut network, &data(20)).unwrap();
    let evaluation = validating.evaluate(&network, &held_out).unwrap();
    assert_eq!(history.last().unwrap().validation, Some(evaluation));
    assert_same_bits("validated", &network, &trained(trainer().epochs(3), &data(20)));
}

/// The rows that a run with a split of a fifth never trains on.
fn held_out(labels: impl gemmnet::data::AnyArray + Send, seed: u64) -> BTreeSet<usize> {
    let unseen = Mutex::new(BTreeSet::from_iter(0..100));
    let data = Dataset::new(random((100, 4), 1), labels).unwrap().augment(|example| {
        unseen.lock().unwrap().remove(&example.row());
        Ok(())
    });
    trained(trainer().epochs(3).seed(seed).validation_split(0.2), &data);
    unseen.lock().unwrap().clone()
}

#[test]
fn a_split_is_seeded_stratified_and_the_same_in_every_epoch() {
    let labels = Array1::from_shape_fn(100, |row| usize::from(row >= 80) + usize::from(row >= 95));
    let one_hot = Array2::from_shape_fn((100, 3), |(row, class)| u8::from(labels[row] == class));
    for seed in 0..5 {
        let rows = held_out(&labels, seed);
        let count = |class| rows.iter().filter(|&&row| labels[row] == class).count();
        assert_eq!([0, 1, 2].map(count), [16, 3, 1]);
        assert_eq!(rows, held_out(&one_hot, seed));
        assert_ne!(rows, held_out(&labels, seed + 1));
    }
}

#[test]
fn a_split_that_leaves_no_rows_on_one_side_says_so() {
    for fraction in [0.0, 0.01, 0.99, 1.0, -0.5, 20.0] {
        let fit = trainer().validation_split(fraction).fit(&mut network(), &data(10));
        assert_refused(fit, &["rows on both sides", "10"]);
    }
}

#[test]
fn a_bad_validation_set_is_refused_before_training() {
    let (x, mut labels) = classified((10, 4), 3);
    labels[9] = 3;
    let (bad, mut network) = (Dataset::new(x, labels).unwrap(), network());
    assert_refused(
        trainer().validation(&bad).fit(&mut network, &data(20)),
        &["validation", "row 9"],
    );
    assert_same_bits("refused", &network, &crate::trainer::network());
}

#[test]
fn early_stopping_waits_its_patience_and_restores_the_best_weights() {
    // A quarter of these labels are wrong, so their loss falls at first and then rises.
    let (x, labels) = classified((60, 4), 3);
    let noisy = Array1::from_shape_fn(60, |row| (labels[row] + usize::from(row % 4 == 0)) % 3);
    let held_out = Dataset::new(x, noisy).unwrap();
    let run = |epochs| {
        let (mut network, mut seen) = (network(), Vec::new());
        let trainer = trainer().epochs(epochs).validation(&held_out).early_stopping(3);
        let watching = trainer.on_epoch(|epoch, network| {
            seen.push((epoch.validation.unwrap().loss, epoch.epoch, weights(network)));
            Ok(Control::Continue)
        });
        let history = { watching }.fit(&mut network, &data(24)).unwrap();
        let (_, best, kept) = seen.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert_eq!(history.best_epoch().unwrap().epoch, best);
        assert_eq!(weights(&network), kept);
        assert!(!history.was_interrupted());
        (best, history.epochs().len())
    };
    let (best, epochs) = run(100);
    assert!(best > 1 && epochs == best + 3, "best {best} of {epochs}");
    assert_eq!(run(best + 1), (best, best + 1), "a run that ends before its patience");
}
