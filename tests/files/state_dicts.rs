//! State dicts from PyTorch. `scripts/interop/make_fixtures.py` wrote the files.

use std::fs;

use approx::assert_abs_diff_eq;
use gemmnet::io::StateDict;
use gemmnet::layer::{Activation, BatchNorm, Linear};
use gemmnet::ndarray::array;
use gemmnet::{Error, Network};
use safetensors::{Dtype, SafeTensors};

use crate::networks::*;
use crate::raw::*;

/// The module of the fixtures, which calls these layers `body.0`, `body.1` and `head`.
fn network([first, norm, last]: [&str; 3], outputs: usize) -> Network {
    let builder = Network::sequential(&[4]).layer_named(first, Linear::new(4, 4));
    let builder = builder.layer_named(norm, BatchNorm::new(4)).layer(Activation::Tanh);
    builder.layer_named(last, Linear::new(4, outputs)).build().unwrap()
}

fn state_dict(dtype: &str) -> StateDict {
    StateDict::read(fixture(&format!("pytorch/{dtype}.safetensors"))).unwrap()
}

#[track_caller]
fn assert_predicts_as_pytorch(net: &Network, dtype: &str) {
    let expected = read_arrays(&fixture("pytorch/expected.safetensors"));
    let found = net.predict(&expected["input"]).unwrap().into_dyn();
    assert_abs_diff_eq!(found, expected[dtype], epsilon = 1e-6);
}

#[test]
fn every_float_type_gives_the_outputs_of_pytorch_and_keeps_the_counter() {
    for (name, dtype) in
        [("f32", Dtype::F32), ("f64", Dtype::F64), ("f16", Dtype::F16), ("bf16", Dtype::BF16)]
    {
        let path = fixture(&format!("pytorch/{name}.safetensors"));
        let bytes = fs::read(&path).unwrap();
        let file = SafeTensors::deserialize(&bytes).unwrap();
        assert_eq!(file.tensor("head.weight").unwrap().dtype(), dtype);
        assert_eq!(file.tensor("body.1.num_batches_tracked").unwrap().dtype(), Dtype::I64);

        let mut net = network(["body.0", "body.1", "head"], 2);
        net.load_weights(&path).unwrap();
        assert_predicts_as_pytorch(&net, name);
        assert_eq!(net.param("body.1.num_batches_tracked").unwrap().value(), array![[3.0]]);
    }
}

#[test]
fn names_can_be_mapped_and_tensors_dropped() {
    let renamed = |name: &str| name.replace("body.", "").replace("head", "3");
    let mut net = network(["0", "1", "3"], 2);
    net.load_state_dict(&state_dict("f32").map_names(|name| Some(renamed(name))).unwrap()).unwrap();
    assert_predicts_as_pytorch(&net, "f32");

    let head = state_dict("f32").map_names(|name| name.starts_with("head").then(|| renamed(name)));
    let head = head.unwrap();
    assert_eq!(head.shapes().collect::<Vec<_>>(), [("3.bias", &[2][..]), ("3.weight", &[2, 4])]);

    let colliding = state_dict("f32").map_names(|name| Some(name.replace("body.1", "body.0")));
    assert_refused(colliding, &["`body.1.bias`", "both renamed to `body.0.bias`"]);
}

#[test]
fn missing_extra_and_misshapen_tensors_are_all_listed_and_nothing_changes() {
    let mut net = network(["first", "body.1", "head"], 3);
    let before = bits(&net);
    let error = net.load_state_dict(&state_dict("f32")).unwrap_err();
    let Error::Tensors { missing, extra, misshapen, .. } = &error else { panic!("{error}") };
    assert_eq!(missing, &["first.weight", "first.bias"]);
    assert_eq!(extra, &["body.0.bias", "body.0.weight"]);
    assert_eq!(
        misshapen,
        &["head.weight (expected (3, 4), found (2, 4))", "head.bias (expected (3), found (2))"]
    );
    assert_refused::<()>(Err(error), &["f32.safetensors", "missing: first", "extra: body.0"]);
    assert_eq!(bits(&net), before);
}

/// For `Network::mlp(&[2, 2])`.
fn square_file(bias: (Dtype, Vec<u8>), more: &[&str]) -> StateDict {
    let mut tensors = vec![
        ("0.weight", Dtype::F32, &[2, 2][..], f32_bytes(&[1.0, 2.0, 3.0, 4.0])),
        ("0.bias", bias.0, &[2], bias.1),
    ];
    tensors.extend(more.iter().map(|&name| (name, Dtype::F32, &[][..], vec![0; 4])));
    StateDict::from_bytes(&file_of(&tensors)).unwrap()
}

#[test]
fn a_square_asymmetric_weight_is_not_transposed_in_either_memory_order() {
    for serving in [false, true] {
        let mut net = Network::mlp(&[2, 2]).build().unwrap();
        if serving {
            net.optimize_for_serving().unwrap();
        }
        net.load_state_dict(&square_file((Dtype::F32, vec![0; 8]), &[])).unwrap();
        assert_eq!(net.predict_one(&[1.0, 10.0]).unwrap(), [21.0, 43.0]);
    }
}

#[test]
fn a_tensor_that_cannot_be_used_is_named_and_nothing_changes() {
    let too_large = [0.0, 1e300].into_iter().flat_map(f64::to_le_bytes).collect();
    let mut net = Network::mlp(&[2, 2]).build().unwrap();
    let before = bits(&net);
    for (bias, problem) in [
        ((Dtype::I64, vec![0; 16]), "found I64"),
        ((Dtype::F8_E4M3, vec![0; 2]), "found F8_E4M3"),
        ((Dtype::F32, f32_bytes(&[0.0, f32::NAN])), "NaN"),
        ((Dtype::F64, too_large), "column 1"),
    ] {
        assert_refused(net.load_state_dict(&square_file(bias, &[])), &["`0.bias`", problem]);
    }
    let named_as_in_a_checkpoint = square_file((Dtype::F32, vec![0; 8]), &["training/x"]);
    assert_refused(net.load_state_dict(&named_as_in_a_checkpoint), &["extra: training/x"]);
    assert_eq!(bits(&net), before);
}

#[test]
fn a_state_dict_is_not_taken_for_a_whole_model() {
    let result = Network::load(fixture("pytorch/f32.safetensors"));
    assert_refused(result, &["no architecture", "load_weights"]);
}

#[test]
fn the_trunk_of_a_standardised_model_keeps_the_inputs_scaling_only() {
    let (x, y) = (array![[10.0, 0.0], [30.0, 4.0]], array![100.0, 300.0]);
    let mut whole = Network::mlp(&[2, 3, 1]).build().unwrap();
    let trainer = gemmnet::Trainer::new(gemmnet::loss::Mse::new(), gemmnet::optim::Sgd::new(0.1));
    trainer.standardize().fit(&mut whole, &gemmnet::Dataset::new(&x, &y).unwrap()).unwrap();
    let first_layer = |name: &str| name.starts_with("0.").then(|| name.to_owned());
    let weights = StateDict::from_bytes(&whole.to_bytes().unwrap()).unwrap();
    let mut trunk = Network::mlp(&[2, 3]).build().unwrap();
    trunk.load_state_dict(&weights.map_names(first_layer).unwrap()).unwrap();

    let [weight, bias] = ["0.weight", "0.bias"].map(|name| whole.param(name).unwrap().value());
    let expected = array![[-1.0, -1.0], [1.0, 1.0]].dot(&weight.t()) + bias;
    assert_abs_diff_eq!(trunk.predict(&x).unwrap(), expected, epsilon = 1e-6);
}
