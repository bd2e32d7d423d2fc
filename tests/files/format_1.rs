//! Files of format 1, which every release must open. The fixtures are never written again.
//!
//! What is only read and written back is compared exactly. What is computed has a tolerance, since
//! its last bits depend on the CPU.

use std::fs;

use approx::assert_abs_diff_eq;
use gemmnet::Network;
use gemmnet::loss::Link;
use gemmnet::optim::{Adam, Optimizer};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::checkpoints::{fit, new_path, trainer};
use crate::networks::*;
use crate::raw::*;

fn saved(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("format-1/{name}.safetensors"))).unwrap()
}

#[test]
fn the_model_opens_whole_and_gives_the_outputs_of_pytorch() {
    let file = saved("model");
    let net = Network::from_bytes(&file).unwrap();
    assert_eq!(parts(&net.to_bytes().unwrap()), parts(&file));
    let links = ["logits", "amounts", "activated", "projected"].map(|name| net.link(name).unwrap());
    assert_eq!(links, [Link::Softmax, Link::Identity, Link::Sigmoid, Link::Exp].map(Some));

    let [inputs, outputs] = ["inputs", "outputs"]
        .map(|name| read_arrays(&fixture(&format!("format-1/{name}.safetensors"))));
    assert!(largest_difference(&run(&net, &inputs).unwrap(), &outputs) <= 1e-5);
}

#[test]
fn models_of_image_and_sequence_layers_open_whole_and_give_the_outputs_of_pytorch() {
    assert_eq!(check_models_in("format-1-release-0.2"), 5);
}

#[test]
fn models_of_formulas_families_and_narrow_weights_open_whole_and_give_the_outputs_of_onnx_runtime()
{
    assert_eq!(check_models_in("format-1-release-0.3"), 9);
}

/// Returns the number of models, each of which lies in a folder with its inputs and outputs.
fn check_models_in(release: &str) -> usize {
    let mut folders = 0;
    for entry in fs::read_dir(fixture(release)).unwrap() {
        let folder = entry.unwrap().path();
        let file = fs::read(folder.join("model.safetensors")).unwrap();
        let net = Network::from_bytes(&file).unwrap();
        assert_eq!(parts(&net.to_bytes().unwrap()), parts(&file), "{folder:?}");
        let [inputs, outputs] = ["inputs.safetensors", "outputs.safetensors"]
            .map(|name| read_arrays(&folder.join(name)));
        assert!(largest_difference(&run(&net, &inputs).unwrap(), &outputs) <= 1e-5, "{folder:?}");
        folders += 1;
    }
    folders
}

/// Equal but for times and the last digits of reals.
fn assert_alike(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            assert!(found.keys().eq(expected.keys()), "{found:?} against {expected:?}");
            let keys = expected.keys().filter(|&key| key != "seconds");
            keys.for_each(|key| assert_alike(&found[key], &expected[key]));
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found.iter().zip(expected).for_each(|(found, expected)| assert_alike(found, expected));
        }
        (Value::Number(found), Value::Number(expected)) if expected.is_f64() => {
            let [found, expected] = [found, expected].map(|real| real.as_f64().unwrap());
            assert_abs_diff_eq!(found, expected, epsilon = 1e-4);
        }
        _ => assert_eq!(found, expected),
    }
}

#[test]
fn the_checkpoint_goes_on_as_the_run_that_wrote_it_did() {
    let (_folder, path) = new_path();
    fs::write(&path, saved("checkpoint")).unwrap();
    fit(trainer().checkpoint(&path), 2);

    let (found, expected) = (fs::read(&path).unwrap(), saved("finished"));
    let mut metadata = parts(&found).0;
    // This record is optional, and the fixture has none.
    metadata["__metadata__"].as_object_mut().unwrap().remove("gemmnet.resume").unwrap();
    assert_alike(&metadata, &parts(&expected).0);
    let [found, expected] = [&found, &expected].map(|file| SafeTensors::deserialize(file).unwrap());
    for (name, expected) in expected.iter() {
        let found = found.tensor(name).unwrap();
        match expected.dtype() {
            Dtype::F32 => assert_abs_diff_eq!(array_of(found), array_of(expected), epsilon = 1e-4),
            _ => assert_eq!(found, expected),
        }
    }
}

#[test]
fn the_checkpoint_of_a_custom_loop_opens_whole() {
    let (_folder, path) = new_path();
    fs::write(&path, saved("loop")).unwrap();
    let (mut net, mut adam) = (classifier(2), Adam::new(1.0));
    assert_eq!(net.load_checkpoint(&path, &mut adam).unwrap(), 2);
    assert_abs_diff_eq!(adam.learning_rate(), 0.01 * 0.9 * 0.9);
    net.save_checkpoint(&path, &adam, 2).unwrap();
    assert_eq!(parts(&fs::read(&path).unwrap()), parts(&saved("loop")));
}
