//! A user's own source of examples, and augmentation.

use std::collections::HashSet;
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

use gemmnet::data::Example;
use gemmnet::ndarray::{Array1, aview_mut1};
use gemmnet::{Dataset, Error, Network, Result};

use crate::common::{assert_refused, assert_same_bits, classified, random, weights};
use crate::trainer::{data, network, trained, trainer};

#[test]
fn a_source_trains_as_the_arrays_that_it_reads() {
    let (x, labels) = classified((20, 4), 3);
    let source = Dataset::from_fn(20, &[1], |example| {
        let row = example.row();
        x.row(row).assign_to(example.input(0));
        example.target(0)[0] = labels[row] as f32;
        example.set_weight((row % 3) as f32);
        Ok(())
    });
    let arrays = data(20).weighted(Array1::from_shape_fn(20, |row| row % 3)).unwrap();
    let [found, expected] =
        [source.unwrap(), arrays].map(|data| trained(trainer().epochs(2).standardize(), &data));
    assert_same_bits("source", &found, &expected);
    assert_eq!(found.predict(&x).unwrap(), expected.predict(&x).unwrap());
}

#[test]
fn each_epoch_augments_every_training_row_once_in_a_new_order_with_a_new_seed() {
    let seen = Mutex::new(Vec::new());
    let data = data(20).augment(|example| {
        assert!(example.is_training());
        seen.lock().unwrap().push((example.row(), example.seed()));
        Ok(())
    });
    trained(trainer().epochs(2).threads(1).standardize().validation(&data), &data);
    let (mut rows, seeds): (Vec<_>, HashSet<_>) = seen.lock().unwrap().iter().copied().unzip();
    assert_eq!((rows.len(), seeds.len()), (40, 40));
    assert_ne!(rows[..20], rows[20..]);
    for epoch in rows.chunks_mut(20) {
        epoch.sort_unstable();
        assert_eq!(epoch, Vec::from_iter(0..20));
    }
}

const WIDE: usize = 300;

/// One step whose examples are wide enough to be shared among threads.
fn train_wide(
    threads: usize,
    change: impl Fn(&mut Example<'_>) -> Result<()> + Send + Sync,
) -> Result<Network> {
    let (x, labels) = classified((64, WIDE), 3);
    let mut network = Network::mlp(&[WIDE, 3]).build()?;
    let mut trainer = trainer().batch_size(64).shuffle(false).threads(threads);
    trainer.fit(&mut network, &Dataset::new(x, labels)?.augment(change))?;
    Ok(network)
}

#[test]
fn seeded_augmentation_gives_the_same_bits_on_any_number_of_threads() {
    let jitter = |example: &mut Example<'_>| {
        let noise = random(WIDE, example.seed());
        aview_mut1(example.input(0)).scaled_add(0.5, &noise);
        Ok(())
    };
    let expected = train_wide(1, jitter).unwrap();
    assert_ne!(weights(&expected), weights(&train_wide(1, |_| Ok(())).unwrap()));
    for threads in [2, 5] {
        assert_same_bits("jitter", &train_wide(threads, jitter).unwrap(), &expected);
    }
}

#[test]
fn augmentation_runs_on_the_trainers_threads() {
    let (threads, arrived) = (Mutex::new(HashSet::new()), Condvar::new());
    // The first row holds its thread until another has come. More threads than any other test asks
    // for leave a worker free.
    let meet = |example: &mut Example<'_>| {
        let mut threads = threads.lock().unwrap();
        threads.insert(thread::current().id());
        arrived.notify_all();
        if example.row() == 0 {
            drop(arrived.wait_timeout_while(threads, Duration::from_secs(60), |all| all.len() < 2));
        }
        Ok(())
    };
    train_wide(12, meet).unwrap();
    assert!(threads.lock().unwrap().len() > 1);
}

#[test]
fn of_several_errors_on_several_threads_the_first_rows_is_reported() {
    let fail = |example: &mut Example<'_>| match example.row() {
        row @ 21.. => Err(Error::other(format!("no image {row}"))),
        _ => Ok(()),
    };
    for threads in [1, 5] {
        assert_refused(train_wide(threads, fail), &["no image 21"]);
    }
}

#[test]
fn what_a_source_writes_is_checked_and_named_by_its_row() {
    for ([x, label, weight], parts) in [
        ([f32::NAN, 0.0, 1.0], ["input `input`", "row 13, column 2"]),
        ([0.0, 3.0, 1.0], ["a label from 0 to 2", "row 13"]),
        ([0.0, 0.0, -1.0], ["weights", "row 13"]),
    ] {
        let source = Dataset::from_fn(20, &[1], |example| {
            if example.row() == 13 {
                (example.input(0)[2], example.target(0)[0]) = (x, label);
                example.set_weight(weight);
            }
            Ok(())
        });
        assert_refused(trainer().fit(&mut network(), &source.unwrap()), &parts);
    }
}

#[test]
fn more_rows_than_can_be_numbered_are_refused_unread() {
    let one = gemmnet::ndarray::array![0.0_f32];
    let rows = one.broadcast(1 << 32).unwrap();
    assert_refused(Dataset::new(rows, rows), &["2³² rows"]);
    assert_refused(Dataset::from_fn(1 << 32, &[1], |_| Ok(())), &["2³² rows"]);
}
