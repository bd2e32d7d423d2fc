//! Runs that go on from a checkpoint after something has changed.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gemmnet::loss::{Huber, Mse};
use gemmnet::optim::{Adam, Schedule, Sgd};
use gemmnet::train::{Control, History};
use gemmnet::{Dataset, Error, Network, Result, Trainer};
use tempfile::TempDir;

use crate::common::{assert_refused, assert_same_bits, random};

pub fn checkpoint() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    (folder, path)
}

fn net() -> Network {
    Network::mlp(&[3, 8, 1]).dropout(0.1).seed(1).build().unwrap()
}

/// A linear target, moved by `offset`.
fn data(seed: u64, offset: f32) -> Dataset<'static> {
    let x = random((40, 3), seed);
    let y = &x.column(0) - &x.column(1) + offset;
    Dataset::new(x, y).unwrap()
}

fn trainer<'a>(epochs: usize, path: &Path) -> Trainer<'a> {
    Trainer::new(Mse::new(), Adam::new(0.01)).batch_size(8).epochs(epochs).checkpoint(path)
}

#[track_caller]
fn assert_notice(history: &History, part: &str) {
    assert!(
        history.notices().iter().any(|notice| notice.contains(part)),
        "{:?}",
        history.notices()
    );
}

#[test]
fn other_data_is_an_error_unless_the_caller_asks_to_go_on_with_it() {
    let source = |shift: f32| {
        let fill = move |example: &mut gemmnet::data::Example<'_>| {
            example.target(0)[0] = shift + example.row() as f32 / 40.0;
            Ok(())
        };
        Dataset::from_fn(40, &[1], fill).unwrap()
    };
    let folds = [1, 2].map(|seed| data(1, 0.0).split(0.2, seed).unwrap().0);
    for [first, second] in [[data(1, 0.0), data(2, 0.0)], [source(0.0), source(1.0)], folds] {
        let (_folder, path) = checkpoint();
        let trainer = |epochs| trainer(epochs, &path).standardize();
        trainer(2).fit(&mut net(), &first).unwrap();
        assert!(trainer(2).fit(&mut net(), &first).unwrap().notices().is_empty());
        let mut untouched = net();
        assert_refused(trainer(2).fit(&mut untouched, &second), &["finished on other data"]);
        assert_same_bits("refused", &untouched, &net());

        let asking = |epochs| trainer(epochs).resume_on_other_data();
        assert_refused(asking(2).fit(&mut net(), &second), &["finished on other data"]);
        assert_refused(trainer(3).fit(&mut net(), &second), &["`resume_on_other_data`"]);
        let history = asking(3).fit(&mut net(), &second).unwrap();
        assert_notice(&history, "other data");
        assert_eq!(history.epochs().len(), 3);
    }
}

#[test]
fn the_codes_frozen_flags_win() {
    let ((_folder, path), mut first) = (checkpoint(), net());
    first.set_frozen("0", true).unwrap();
    trainer(1, &path).fit(&mut first, &data(1, 0.0)).unwrap();
    let mut second = net();
    second.set_frozen("3", true).unwrap();
    assert_notice(&trainer(2, &path).fit(&mut second, &data(1, 0.0)).unwrap(), "`0.weight`");
    let moved = |name| first.param(name).unwrap().value() != second.param(name).unwrap().value();
    assert!(moved("0.weight") && !moved("3.weight"));
}

#[test]
fn the_best_loss_is_measured_again_when_its_meaning_changes() {
    let stopping =
        |trainer: Trainer<'static>, offset| trainer.validation(&data(2, offset)).early_stopping(3);
    let (_folder, path) = checkpoint();
    let huber = Trainer::new(Huber::new().delta(0.001), Adam::new(0.01)).batch_size(8);
    stopping(huber.epochs(2).checkpoint(&path), 0.0).fit(&mut net(), &data(1, 0.0)).unwrap();
    // The squared error is hundreds of times larger, so it could never beat the old figure.
    let history = stopping(trainer(6, &path), 0.0).fit(&mut net(), &data(1, 0.0)).unwrap();
    assert_notice(&history, "measured again");
    assert!(history.best_epoch().unwrap().epoch > 2);

    let same = stopping(trainer(7, &path), 0.0).fit(&mut net(), &data(1, 0.0)).unwrap();
    assert!(same.notices().is_empty());
    let history = stopping(trainer(12, &path).resume_on_other_data(), 3.0)
        .fit(&mut net(), &data(1, 3.0))
        .unwrap();
    assert!(history.best_epoch().unwrap().epoch > 7);
}

#[test]
fn a_plateau_forgets_the_best_of_other_validation_data() {
    let (_folder, path) = checkpoint();
    let run = |epochs, offset| {
        let trainer = trainer(epochs, &path).schedule(Schedule::reduce_on_plateau(0.5, 0));
        let trainer = trainer.resume_on_other_data();
        trainer.validation(&data(2, offset)).fit(&mut net(), &data(1, offset)).unwrap()
    };
    let before = run(2, 0.0).last().unwrap().learning_rate;
    assert_eq!(run(5, 5.0).last().unwrap().learning_rate, before);
}

#[test]
fn a_program_of_five_calls_reaches_the_same_bits_from_any_step() {
    let program = |path: &Path, last_step: u64| -> Result<(Network, Vec<usize>)> {
        let (mut net, mut lengths) = (net(), Vec::new());
        let mut trainer =
            trainer(2, path).checkpoint_every(2).validation(&data(9, 0.0)).early_stopping(5);
        trainer = trainer.on_step(move |step, _| match step.step == last_step {
            true => Err(Error::other("killed")),
            false => Ok(Control::Continue),
        });
        for call in 0..5 {
            net.set_frozen("0", call == 1)?;
            net.param_mut("3.bias")?.value_mut().mapv_inplace(|bias| bias * 0.5);
            lengths.push(trainer.fit(&mut net, &data(call, 0.0))?.epochs().len());
        }
        Ok((net, lengths))
    };
    let (_folder, path) = checkpoint();
    let (unbroken, lengths) = program(&path, 0).unwrap();
    assert_eq!(lengths, [2, 4, 6, 8, 10]);
    assert_same_bits("run again", &program(&path, 0).unwrap().0, &unbroken);
    for last_step in [3, 10, 11, 21, 24, 30, 47] {
        let (_folder, path) = checkpoint();
        assert_refused(program(&path, last_step), &["killed"]);
        let (resumed, found) = program(&path, 0).unwrap();
        assert_same_bits(&format!("killed at step {last_step}"), &resumed, &unbroken);
        assert_eq!(found, lengths);
    }
}

#[test]
fn a_finished_run_stays_finished_and_a_paused_one_goes_on() {
    for (answer, epochs) in [(Control::Finish, [2, 2, 2]), (Control::Stop, [2, 3, 4])] {
        let (_folder, path) = checkpoint();
        for expected in epochs {
            let mut trainer = trainer(9, &path)
                .on_epoch(|epoch, _| Ok(if epoch.epoch >= 2 { answer } else { Control::Continue }));
            let history = trainer.fit(&mut net(), &data(1, 0.0)).unwrap();
            assert_eq!(
                (history.epochs().len(), history.was_interrupted()),
                (expected, answer == Control::Stop)
            );
        }
    }
}

#[test]
fn an_epoch_whose_callback_failed_or_was_killed_is_reported_on_resuming() {
    let ((folder, path), heard) = (checkpoint(), Mutex::new(Vec::new()));
    let killed = folder.path().join("killed.safetensors");
    let run = |path: &Path, fails_at| {
        let mut trainer = trainer(3, path).on_epoch(|epoch, _| {
            if epoch.epoch == fails_at {
                // This is what a process that was killed here would leave.
                std::fs::copy(path, &killed).unwrap();
                return Err(Error::other("the log is full"));
            }
            heard.lock().unwrap().push(epoch.epoch);
            Ok(Control::Continue)
        });
        let outcome = trainer.fit(&mut net(), &data(1, 0.0));
        (outcome.is_ok(), std::mem::take(&mut *heard.lock().unwrap()))
    };
    assert_eq!(run(&path, 2), (false, vec![1]));
    assert_eq!(run(&killed, 0), (true, vec![2, 3]));
    assert_eq!(run(&path, 3), (false, vec![2]));
    assert_eq!(run(&path, 0), (true, vec![3]));
    assert_eq!(run(&path, 0), (true, vec![]));
}

#[test]
fn a_second_run_on_one_checkpoint_is_refused_and_no_lock_is_left() {
    let (folder, path) = checkpoint();
    let mut first = trainer(1, &path).on_step(|_, _| {
        assert_refused(
            trainer(1, &path).fit(&mut net(), &data(1, 0.0)),
            &["run.safetensors", "another run"],
        );
        Ok(Control::Continue)
    });
    first.fit(&mut net(), &data(1, 0.0)).unwrap();
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    trainer(2, &path).fit(&mut net(), &data(1, 0.0)).unwrap();
}

#[test]
fn divergence_names_the_checkpoint_to_remove() {
    let (_folder, path) = checkpoint();
    let wild = || Trainer::new(Mse::new(), Sgd::new(50.0)).batch_size(40).epochs(50);
    let linear = || Network::mlp(&[3, 1]).build().unwrap();
    let diverged = wild().checkpoint(&path).fit(&mut linear(), &data(1, 0.0));
    assert_refused(diverged, &["diverged", "remove", "run.safetensors"]);
    assert!(!wild().fit(&mut linear(), &data(1, 0.0)).unwrap_err().to_string().contains("remove"));
}
