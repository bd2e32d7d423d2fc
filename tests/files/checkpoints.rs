//! The trainer's checkpoints: what resumes, and what is refused.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::optim::{Adam, AdamW, Schedule, Sgd};
use gemmnet::train::{Control, History};
use gemmnet::{Dataset, Error, Network, Trainer};
use tempfile::TempDir;

use crate::networks::*;

/// With 80 training rows, [`trainer`] takes 5 steps an epoch.
pub const ROWS: usize = 100;

/// It has every kind of state: moments, a scaling, a plateau, and best weights.
pub fn trainer<'a>() -> Trainer<'a> {
    configured(Trainer::new(CrossEntropy::new(), AdamW::new(0.2)))
}

fn configured(trainer: Trainer<'_>) -> Trainer<'_> {
    let trainer = trainer.schedule(Schedule::reduce_on_plateau(0.5, 1)).early_stopping(4);
    trainer.validation_split(0.2).standardize().batch_size(16).epochs(12).seed(3)
}

pub fn stopping_at(trainer: Trainer<'_>, last: u64) -> Trainer<'_> {
    trainer.on_step(move |step, _| {
        Ok(if step.step == last { Control::Stop } else { Control::Continue })
    })
}

pub fn fit(mut trainer: Trainer<'_>, seed: u64) -> (Network, History) {
    let mut net = classifier(seed);
    let history = trainer.fit(&mut net, &classes(ROWS)).unwrap();
    (net, history)
}

pub fn new_path() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    (folder, path)
}

/// All of a history but its times.
fn timeless(history: &History) -> String {
    let epochs = history.epochs().iter();
    let epochs = epochs.map(|e| {
        (e.epoch, e.steps, e.rows, e.loss, e.validation, e.learning_rate, e.multiplications)
    });
    format!("{:?} {:?}", epochs.collect::<Vec<_>>(), history.best_epoch().map(|best| best.epoch))
}

#[test]
fn a_run_that_is_stopped_at_any_step_resumes_to_the_same_weights_and_history() {
    let (unbroken, history) = fit(trainer(), 1);
    let last = history.last().unwrap();
    assert!(history.best_epoch().unwrap().epoch < last.epoch, "the best weights must matter");
    assert!(last.learning_rate < 0.2, "the plateau must matter");

    for stop in 1..=last.steps {
        let (_folder, path) = new_path();
        let (_, first) = fit(stopping_at(trainer().checkpoint(&path), stop), 1);
        assert_eq!(first.was_interrupted(), stop < last.steps);
        let (net, resumed) = fit(trainer().checkpoint(&path), 2);
        assert_eq!(net.to_bytes().unwrap(), unbroken.to_bytes().unwrap(), "stopped at {stop}");
        assert_eq!(timeless(&resumed), timeless(&history), "stopped at {stop}");
    }
}

#[test]
fn the_middle_of_a_shuffled_epoch_resumes_with_the_very_next_batch() {
    let rows_seen = |path: &Path, stop| {
        let seen = Mutex::new(Vec::new());
        let data = classes(40).augment(|example| {
            seen.lock().unwrap().push(example.row());
            Ok(())
        });
        let trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).batch_size(8).threads(1);
        let mut trainer = stopping_at(trainer.epochs(2).checkpoint(path), stop);
        trainer.fit(&mut classifier(1), &data).unwrap();
        seen.lock().unwrap().clone()
    };
    let ((_a, whole), (_b, broken)) = (new_path(), new_path());
    let expected = rows_seen(&whole, 0);
    assert!(!expected[..40].is_sorted());
    assert_eq!(rows_seen(&broken, 7), expected[..56]);
    assert_eq!(rows_seen(&broken, 0), expected[56..]);
}

#[test]
fn a_second_fit_runs_that_many_more_epochs_and_can_be_resumed_itself() {
    let plain = || Trainer::new(CrossEntropy::new(), Adam::new(0.01)).batch_size(20).epochs(2);
    let ((_folder, path), data) = (new_path(), classes(ROWS));
    let mut net = classifier(1);
    let mut first = stopping_at(plain().checkpoint(&path), 12);
    assert_eq!(first.fit(&mut net, &data).unwrap().epochs().len(), 2);
    assert!(first.fit(&mut net, &data).unwrap().was_interrupted());

    let (mut net, mut second) = (classifier(2), plain().checkpoint(&path));
    for epochs in [2, 4, 6] {
        assert_eq!(second.fit(&mut net, &data).unwrap().epochs().len(), epochs);
    }
    assert_eq!(bits(&net), bits(&fit(plain().epochs(6), 1).0));

    // The last call had ended, so only more epochs make it go on.
    assert_eq!(bits(&fit(plain().checkpoint(&path), 2).0), bits(&net));
    assert_eq!(
        bits(&fit(plain().checkpoint(&path).epochs(3), 2).0),
        bits(&fit(plain().epochs(7), 1).0)
    );
}

#[test]
fn a_checkpoint_of_another_run_is_refused_and_kept() {
    let (_folder, path) = new_path();
    fit(stopping_at(trainer().checkpoint(&path), 7), 1);
    let saved = fs::read(&path).unwrap();
    let refused = |trainer: Trainer<'_>, mut net: Network, rows, difference| {
        let (before, mut trainer) = (net.to_bytes().unwrap(), trainer.checkpoint(&path));
        for _attempt in 0..2 {
            let result = trainer.fit(&mut net, &classes(rows));
            assert_refused(result, &["run.safetensors", "another run", difference]);
        }
        assert_eq!((net.to_bytes().unwrap(), &fs::read(&path).unwrap()), (before, &saved));
    };
    let adam = configured(Trainer::new(CrossEntropy::new(), Adam::new(0.2)));
    refused(adam, classifier(1), ROWS, "AdamW with 2 moments, not Adam");
    refused(trainer(), Network::mlp(&[6, 9, 3]).build().unwrap(), ROWS, r#""outputs":9"#);
    refused(trainer().seed(4), classifier(1), ROWS, "seed is 3, not 4");
    refused(trainer().batch_size(8), classifier(1), ROWS, "batch size is 16, not 8");
    refused(trainer().accumulate(2), classifier(1), ROWS, "accumulate is 1, not 2");
    refused(trainer().shuffle(false), classifier(1), ROWS, "`shuffle` is true, not false");
    refused(trainer(), classifier(1), 2 * ROWS, "training rows is 80, not 160");
}

#[test]
fn a_file_that_is_no_checkpoint_is_refused_and_kept() {
    let (_folder, path) = new_path();
    let model = classifier(1).to_bytes().unwrap();
    for (content, problem) in
        [(&model[..], "not a checkpoint"), (b"my notes, my only copy", "format")]
    {
        fs::write(&path, content).unwrap();
        let result = trainer().checkpoint(&path).fit(&mut classifier(1), &classes(ROWS));
        assert_refused(result, &[problem]);
        assert_eq!(fs::read(&path).unwrap(), content);
    }
}

#[test]
fn a_run_that_diverges_keeps_its_last_finite_checkpoint() {
    let ((_folder, path), last_weights) = (new_path(), Mutex::new(Vec::new()));
    let data = Dataset::new(values(40, 6, 1), values(40, 3, 2) * 1e3).unwrap();
    // The third update overflows, which no loss has shown by the time its checkpoint is due.
    let result = Trainer::new(Mse::new(), Sgd::new(1.0))
        .schedule(Schedule::from_fn(|step| if step < 2 { 1e-3 } else { 1e38 }))
        .batch_size(8)
        .checkpoint(&path)
        .checkpoint_every(1)
        .on_step(|_, net| {
            *last_weights.lock().unwrap() = bits(net);
            Ok(Control::Continue)
        })
        .fit(&mut Network::mlp(&[6, 3]).build().unwrap(), &data);
    assert!(matches!(result, Err(Error::Diverged { step: 3, .. })), "{result:?}");
    assert_eq!(bits(&Network::load(&path).unwrap()), *last_weights.lock().unwrap());
}

#[test]
fn settings_that_cannot_work_are_refused_before_the_first_step() {
    let (folder, path) = new_path();
    for (mut trainer, problem) in [
        (trainer().checkpoint(folder.path().join("absent/run")), "absent/run"),
        (trainer().checkpoint(folder.path()), "not a regular file"),
        (trainer().checkpoint(&path).checkpoint_every(0), "at least 1"),
        (trainer().checkpoint_every(5), "needs `checkpoint`"),
    ] {
        let mut net = classifier(1);
        assert_refused(trainer.fit(&mut net, &classes(ROWS)), &[problem]);
        assert_eq!(bits(&net), bits(&classifier(1)));
    }
}
