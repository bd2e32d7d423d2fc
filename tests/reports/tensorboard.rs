//! Event files. `make interop` shows them to TensorBoard's own reader.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use gemmnet::loss::CrossEntropy;
use gemmnet::train::{Control, Epoch, Step};
use gemmnet::{Error, Trainer};

use crate::common::assert_refused;
use crate::{fit, trainer};

/// Returns the bytes of each file in a folder.
fn files(folder: &Path) -> Vec<Vec<u8>> {
    fs::read_dir(folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect()
}

/// Returns the values that follow a tag in the messages of a file.
fn values_of(file: &[u8], tag: &str) -> Vec<f32> {
    const TAG_KEY: u8 = 0x0a;
    const VALUE_KEY: u8 = 0x15;
    let start = [&[TAG_KEY, tag.len() as u8], tag.as_bytes(), &[VALUE_KEY]].concat();
    let values = file.windows(start.len() + 4).filter_map(|bytes| bytes.strip_prefix(&start[..]));
    values.map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap())).collect()
}

#[test]
fn all_calls_of_a_trainer_write_to_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let run = folder.path().join("runs/first");
    let mut trainer = trainer(2).tensorboard(&run, 3);
    let mut network = crate::network();
    trainer.fit(&mut network, &crate::data()).unwrap();
    let history = trainer.fit(&mut network, &crate::data()).unwrap();

    let [file] = &files(&run)[..] else { panic!("there is not one file") };
    // The first record's length, and its checksum as TensorFlow writes it.
    assert_eq!(file[..12], [24, 0, 0, 0, 0, 0, 0, 0, 0xa3, 0x7f, 0x4b, 0x22]);
    let losses: Vec<_> = history.epochs().iter().map(|epoch| epoch.loss as f32).collect();
    assert_eq!(values_of(file, "epoch/loss"), losses);
    assert_eq!(values_of(file, "step/learning_rate"), [0.1; 20 / 3]);
    assert!(values_of(file, "step/gradient_norm").is_empty());
}

#[test]
fn a_folder_that_cannot_be_made_and_an_interval_of_zero_are_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    assert_refused(fit(&mut trainer(1).tensorboard(path, 1)), &[path]);
    assert_refused(fit(&mut trainer(1).tensorboard(path, 0)), &["TensorBoard", "at least 1"]);
}

type Curves = BTreeMap<String, Vec<(u64, f32)>>;

fn watched<'a>() -> Trainer<'a> {
    let trainer = trainer(3).output_loss("output", CrossEntropy::new(), 1.0).penalty("output", 0.1);
    trainer.validation_split(0.2).track_gradient_norm()
}

/// Returns what the callbacks of a run that is never broken are told.
fn unbroken_curves() -> Curves {
    let mut steps: Vec<Step> = Vec::new();
    let history = fit(&mut watched().on_step(|step, _| {
        steps.push(step.clone());
        Ok(Control::Continue)
    }));
    let history = history.unwrap();
    let of_steps = |value: fn(&Step) -> f64| -> Vec<_> {
        steps.iter().map(|step| (step.step, value(step) as f32)).collect()
    };
    let of_epochs = |value: fn(&Epoch) -> Option<f64>| -> Vec<_> {
        history.epochs().iter().map(|epoch| (epoch.steps, value(epoch).unwrap() as f32)).collect()
    };
    let curves = [
        ("step/loss", of_steps(|step| step.loss)),
        ("step/learning_rate", of_steps(|_| 0.1)),
        ("step/gradient_norm", of_steps(|step| step.gradient_norm.unwrap())),
        ("epoch/loss", of_epochs(|epoch| Some(epoch.loss))),
        ("epoch/learning_rate", of_epochs(|_| Some(0.1))),
        ("epoch/gradient_norm", of_epochs(|epoch| epoch.gradient_norm)),
        ("epoch/loss/output.1", of_epochs(|epoch| Some(epoch.terms[0].loss))),
        ("epoch/loss/output.2", of_epochs(|epoch| Some(epoch.terms[1].loss))),
        ("validation/loss", of_epochs(|epoch| Some(epoch.validation?.loss))),
        ("validation/accuracy", of_epochs(|epoch| epoch.validation?.accuracy)),
        ("validation/loss/output.1", of_epochs(|epoch| epoch.terms[0].validation_loss)),
        ("validation/loss/output.2", of_epochs(|epoch| epoch.terms[1].validation_loss)),
    ];
    curves.map(|(tag, points)| (tag.to_owned(), points)).into()
}

#[test]
#[ignore = "needs TensorBoard: run `make interop`"]
fn interop_tensorboard_reads_a_run_that_failed_and_resumed_as_an_unbroken_one() {
    let folder = tempfile::tempdir().unwrap();
    let events = folder.path().join("events");
    let saving = || watched().tensorboard(&events, 1).checkpoint(folder.path().join("run"));
    let failed = fit(&mut saving().on_step(|step, _| match step.step {
        7 => Err(Error::other("the power fails")),
        _ => Ok(Control::Continue),
    }));
    assert_refused(failed, &["the power fails"]);
    fit(&mut saving()).unwrap();
    assert_eq!(files(&events).len(), 2);

    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/interop/read_events.py");
    let output = Command::new(python).arg(script).arg(&events).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut curves: Curves = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(curves.remove("epoch/rows_per_second").unwrap().len(), 3);
    assert_eq!(curves, unbroken_curves());
}
