//! Whatever is exported comes back with the same outputs.

use std::path::Path;

use gemmnet::ndarray::ArrayD;
use gemmnet::{Network, models};

use super::cases::{difference, subfolders};
use crate::mutations::layer_records::samples;
use crate::networks::{Arrays, run, values};
use crate::{child, interop};

/// Checks that a network's export, imported again, computes what the network does.
#[track_caller]
fn assert_comes_back(case: &str, net: &Network, batches: &[Arrays]) {
    let imported = Network::from_onnx(&net.to_onnx().unwrap())
        .unwrap_or_else(|error| panic!("{case}: {error}"));
    for inputs in batches {
        let mut inputs = inputs.clone();
        inputs.retain(|name, _| net.input_names().any(|own| own == name));
        let found = run(&imported, &inputs).unwrap_or_else(|error| panic!("{case}: {error}"));
        for (name, expected) in run(net, &inputs).unwrap() {
            let difference = difference(&found[&name], &expected);
            assert!(difference <= 1e-5, "{case}: `{name}` is off by {difference}");
        }
    }
}

/// Returns an array for each input of a network, in the shape that its summary shows.
fn inputs_for(net: &Network, rows: usize, value: fn(f32) -> f32) -> Arrays {
    let summary = net.summary(rows).unwrap();
    let input = |(seed, name): (usize, &str)| {
        let shape = summary.shape(name).unwrap();
        let x: ArrayD<f32> =
            values(1, shape.elements(), seed).into_shape_with_order(&*shape).unwrap();
        // Some families have only one type of token.
        (name.to_owned(), x.mapv(if name == "token_type_ids" { |_| 0.0 } else { value }))
    };
    net.input_names().enumerate().map(input).collect()
}

/// Returns two batches of the first kind that the network takes: real, positive, or zeros and ones.
fn batches_for(net: &Network) -> [Arrays; 2] {
    let kinds: [fn(f32) -> f32; 4] = [|x| x, |x| x.abs() + 0.1, |x| f32::from(x > -0.5), |_| 1.0];
    [1, 5].map(|rows| {
        let mut batches = kinds.into_iter().map(|kind| inputs_for(net, rows, kind));
        batches.find(|batch| run(net, batch).is_ok()).unwrap()
    })
}

#[test]
fn each_built_in_layer_comes_back() {
    child::alone(|_| {
        for file in samples() {
            let net = Network::from_bytes(&file).unwrap();
            if net.to_onnx().is_ok() {
                assert_comes_back(&super::cases::kinds(&net).join(", "), &net, &batches_for(&net));
            }
        }
    });
}

#[test]
fn the_networks_that_onnx_runtime_checks_come_back() {
    for (name, net, inputs) in interop::cases() {
        assert_comes_back(name, &net, &[1, 7, 20].map(inputs));
    }
}

#[test]
fn published_families_come_back() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures");
    let mut folders = subfolders(&fixtures.join("encoders"));
    folders.extend(["gpt2", "resnet-basic"].map(|name| fixtures.join(name)));
    for folder in folders {
        let net = models::load(&folder).unwrap();
        assert_comes_back(&folder.to_string_lossy(), &net, &batches_for(&net));
    }
}
