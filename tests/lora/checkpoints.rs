//! Checkpoints of a run in which most weights are frozen.

use std::path::Path;

use gemmnet::loss::CrossEntropy;
use gemmnet::network::Lora;
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Trainer};

use super::expected::tensor_names;
use super::networks::adapted;
use crate::common::{assert_refused, assert_same_bits, classified};

fn start() -> Network {
    adapted(&Lora::new(4).dropout(0.1))
}

fn data() -> Dataset<'static> {
    let (x, labels) = classified((80, 12), 3);
    Dataset::new(x, labels).unwrap()
}

/// It keeps an average and the best weights, which are two more copies of what trains.
fn trainer() -> Trainer<'static> {
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.02)).batch_size(16).epochs(4);
    trainer.average_weights(0.5).validation_split(0.2).early_stopping(9)
}

fn interrupt(trainer: Trainer<'static>, path: &Path) {
    let mut steps = 0;
    let mut trainer = trainer.checkpoint(path).on_step(move |_, _| {
        steps += 1;
        Ok(if steps == 10 { Control::Stop } else { Control::Continue })
    });
    trainer.fit(&mut start(), &data()).unwrap();
}

#[test]
fn a_run_resumes_with_the_same_bits_and_holds_each_frozen_weight_at_most_once() {
    let mut unbroken = start();
    trainer().fit(&mut unbroken, &data()).unwrap();
    let small = || trainer().checkpoint_without_frozen();
    for (trainer, copies) in [(trainer as fn() -> _, 1), (small, 0)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.safetensors");
        interrupt(trainer(), &path);
        let names = tensor_names(&path);
        assert_eq!(names.iter().filter(|name| name.ends_with("0.weight")).count(), copies);
        assert_eq!(names.iter().filter(|name| name.ends_with("0.lora_A.weight")).count(), 5);

        let mut resumed = start();
        trainer().checkpoint(&path).fit(&mut resumed, &data()).unwrap();
        assert_same_bits("resumed", &resumed, &unbroken);
        let mut filled = start();
        filled.load_weights(&path).unwrap();
        assert_same_bits("filled", &filled, &unbroken);
    }
}

#[test]
fn a_checkpoint_without_frozen_weights_needs_the_same_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    interrupt(trainer().checkpoint_without_frozen(), &path);

    let mut other = start();
    other.param_mut("2.weight").unwrap().value_mut()[[3, 4]] += 1e-3;
    let parts = ["run.safetensors", "other values of `2.weight`"];
    assert_refused(other.load_weights(&path), &parts);
    assert_refused(trainer().checkpoint(&path).fit(&mut other, &data()), &parts);
    assert_refused(Network::load(&path), &["leaves out frozen weights", "`load_weights`"]);
}
