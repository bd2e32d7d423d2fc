//! Adapters' folders, and what `reference.py` computed for them.

use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::data::AnyArray;
use gemmnet::io::StateDict;
use gemmnet::ndarray::{Array2, ArrayD, array};
use gemmnet::{Gradients, Network, Workspace};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::folders::{read_json, set};
use crate::common::{assert_close, random};

pub const SETTINGS: &str = "adapter_config.json";
pub const TENSORS: &str = "adapter_model.safetensors";

pub fn adapter(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lora/fixtures").join(name)
}

/// Copies one of PEFT's adapters, with these settings in place of its own.
pub fn adapter_with(name: &str, settings: Value) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in [SETTINGS, TENSORS] {
        fs::copy(adapter(name).join(file), copy.path().join(file)).unwrap();
    }
    let own = read_json(copy.path().join(SETTINGS));
    let base = adapter(name).join(own["base_model_name_or_path"].as_str().unwrap());
    set(&copy, SETTINGS, json!({"base_model_name_or_path": base}));
    set(&copy, SETTINGS, settings);
    copy
}

pub fn tensor_names(file: impl AsRef<Path>) -> Vec<String> {
    StateDict::read(file).unwrap().shapes().map(|(name, _)| name.to_owned()).collect()
}

/// Moves every parameter that is not frozen, as training would.
pub fn disturb(net: &mut Network) {
    for (seed, (_, param)) in (0..).zip(net.params_mut()).filter(|(_, (_, own))| !own.is_frozen()) {
        let noise = random(param.value().dim(), seed);
        param.value_mut().scaled_add(0.1, &noise);
    }
}

/// Returns a model's first output for the tokens of `reference.py`.
pub fn output(net: &Network) -> ArrayD<f32> {
    let ids = ids();
    let mask = Array2::ones(ids.dim());
    let outputs = net.predict_named(&inputs(net, &ids, &mask)).unwrap();
    outputs[net.output_names().next().unwrap()].to_owned()
}

fn inputs<'a>(
    net: &Network,
    ids: &'a Array2<usize>,
    mask: &'a Array2<f32>,
) -> Vec<(&'a str, &'a dyn AnyArray)> {
    let mut inputs: Vec<(_, &dyn AnyArray)> =
        vec![("input_ids", ids), ("attention_mask", mask), ("decoder_input_ids", ids)];
    inputs.retain(|(name, _)| net.input_names().any(|own| own == *name));
    inputs
}

pub fn ids() -> Array2<usize> {
    array![[2, 9, 14, 11, 30, 3], [2, 40, 12, 25, 10, 3]]
}

#[track_caller]
pub fn check_output(folder: &Path, net: &Network) {
    let expected = StateDict::read(folder.join("expected.safetensors")).unwrap();
    let case = folder.display().to_string();
    assert_close(&case, &output(net), &expected.tensor("output").unwrap(), 1e-5);
}

/// Compares the gradient of half the output's squares, in evaluation.
#[track_caller]
pub fn check_gradients(folder: &Path, net: &Network) {
    let expected = StateDict::read(folder.join("expected.safetensors")).unwrap();
    let ids = ids();
    let mask = Array2::<f32>::ones(ids.dim());
    let mut workspace = Workspace::new().training(false);
    let pass = net.forward_named(&mut workspace, &inputs(net, &ids, &mask)).unwrap();
    let mut gradients = Gradients::new();
    let name = net.output_names().next().unwrap();
    pass.backward(net, &[(name, &output(net))], &mut gradients).unwrap();

    let factors: Vec<_> = expected.shapes().filter(|(name, _)| name.contains(".lora_")).collect();
    assert!(!factors.is_empty());
    for (name, _) in factors {
        assert_close(name, &gradients.get(name).unwrap(), &expected.tensor(name).unwrap(), 1e-4);
    }
}
