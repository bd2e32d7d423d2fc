//! Small models from both of PyTorch's exporters. `peers.py fixtures small` wrote them.

use std::path::{Path, PathBuf};

use gemmnet::loss::Mse;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer};

use super::cases::{check_all, difference, kinds, read_cases, subfolders};
use crate::networks::run;
use crate::raw::read_arrays;

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/onnx_import/fixtures")
}

fn load(name: &str) -> Network {
    Network::load_onnx(fixtures().join(name).join("model.onnx")).unwrap()
}

#[test]
fn a_unet_a_tagger_and_an_encoder_match_onnx_runtime() {
    check_all(&fixtures(), 3);
}

#[test]
fn transformers_and_recurrent_networks_get_their_layers() {
    let count =
        |name: &str, kind: &str| kinds(&load(name)).iter().filter(|own| *own == kind).count();
    for name in ["encoder-script", "encoder-dynamo"] {
        for (kind, expected) in
            [("attention", 2), ("linear", 8), ("layer_norm", 4), ("gelu", 2), ("permute", 0)]
        {
            assert_eq!(
                count(name, kind),
                expected,
                "{name}: {kind} among {:?}",
                kinds(&load(name))
            );
        }
    }
    assert_eq!(
        kinds(&load("tagger-script")),
        ["embedding", "lstm", "lstm", "linear", "log_softmax"]
    );
}

#[test]
fn an_imported_network_saves_and_exports() {
    for folder in subfolders(&fixtures()) {
        let net = Network::load_onnx(folder.join("model.onnx")).unwrap();
        let loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
        let exported = Network::from_onnx(&net.to_onnx().unwrap()).unwrap();
        for case in read_cases(&folder) {
            let expected = run(&net, &case.inputs).unwrap();
            assert_eq!(run(&loaded, &case.inputs).unwrap(), expected);
            assert!(difference(&run(&exported, &case.inputs).unwrap()["y"], &expected["y"]) < 1e-5);
        }
    }
}

/// A step of plain SGD at a rate of 1 subtracts the gradient itself.
#[test]
fn one_training_step_has_pytorchs_gradients() {
    for name in ["unet-script", "encoder-script"] {
        let folder = fixtures().join(name);
        let recorded = read_arrays(&folder.join("cases.safetensors"));
        let inputs = read_cases(&folder).remove(0).inputs;
        let data = inputs.iter().fold(Dataset::builder(), |data, (name, x)| data.input(name, x));
        let data = data.target("y", &recorded["target"]).build().unwrap();
        let before = load(name);
        let mut after = before.clone();
        Trainer::new(Mse::new(), Sgd::new(1.0)).epochs(1).fit(&mut after, &data).unwrap();

        let gradients = recorded
            .iter()
            .filter_map(|(key, array)| Some((key.strip_prefix("gradient/")?, array)));
        let gradients: Vec<_> = gradients.collect();
        assert_eq!(
            gradients.len(),
            before.params().filter(|(_, param)| param.is_trainable()).count()
        );
        for (param, expected) in gradients {
            let step = &before.param(param).unwrap().value() - &after.param(param).unwrap().value();
            let step = step.into_shape_with_order(expected.shape()).unwrap();
            assert!(difference(&step, expected) < 1e-6, "{name}: {param}");
        }
    }
}
