//! The example's layers, which use only what the crate makes public.

#[path = "../../examples/own_layers/dense.rs"]
mod dense;
#[path = "../../examples/own_layers/model.rs"]
mod model;
#[path = "../../examples/own_layers/token_shift.rs"]
mod token_shift;
#[path = "../../examples/own_layers/twins.rs"]
mod twins;
#[path = "../../examples/own_layers/unit_rows.rs"]
mod unit_rows;

use gemmnet::check::GradientCheck;
use gemmnet::data::Ragged;
use gemmnet::layer::Layer;
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array1, array, s};
use gemmnet::network::{Sampler, Sequence};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::{assert_close, random, weights};
use dense::Dense;
use token_shift::TokenShift;
use twins::Twins;
use unit_rows::UnitRows;

/// With so many rows and columns, each layer shares its work among threads.
const ROWS: usize = 256;
const WIDTH: usize = 300;

fn trained(network: &Network, threads: usize) -> Network {
    let mut network = network.clone();
    let data = Dataset::new(random((2 * ROWS, WIDTH), 1), random((2 * ROWS, WIDTH), 2)).unwrap();
    let mut trainer = Trainer::new(Mse::new(), Adam::new(0.01)).batch_size(ROWS).threads(threads);
    trainer.fit(&mut network, &data).unwrap();
    network
}

#[test]
fn their_gradients_match_finite_differences() {
    let x = crate::random(&[2, 3, 37], 1);
    GradientCheck::new().layer(Dense::new(37, 4), &[&x]).unwrap();
    GradientCheck::new().layer(UnitRows, &[&x]).unwrap();
    GradientCheck::new().layer(TokenShift, &[&x]).unwrap();
    let shifted =
        TokenShift.apply(&[&array![[[1.0], [2.0], [3.0]], [[4.0], [5.0], [6.0]]]]).unwrap();
    assert_eq!(shifted, array![[[0.0], [1.0], [2.0]], [[0.0], [4.0], [5.0]]].into_dyn());
}

#[test]
fn a_dense_layer_trains_and_serves_with_the_bits_of_its_twin() {
    let Twins { own, built_in } = twins::dense(WIDTH).unwrap();
    let mut own = trained(&own, 2);
    let mut built_in = trained(&built_in, 1);
    assert_eq!(weights(&own), weights(&built_in));
    own.optimize_for_serving().unwrap();
    built_in.optimize_for_serving().unwrap();
    let x = random((ROWS, WIDTH), 3);
    assert_eq!(own.predict(&x).unwrap(), built_in.predict(&x).unwrap());
}

#[test]
fn a_loop_over_rows_trains_as_its_twin_with_the_same_bits_on_any_threads() {
    let Twins { own, built_in } = twins::unit_rows(WIDTH).unwrap();
    let on_two = weights(&trained(&own, 2));
    assert_eq!(on_two, weights(&trained(&own, 1)));
    assert_close("weights", &on_two, &weights(&trained(&built_in, 2)), 1e-5);
    let x = random((ROWS, WIDTH), 3);
    assert_close("outputs", &own.predict(&x).unwrap(), &built_in.predict(&x).unwrap(), 1e-5);
}

#[test]
fn their_model_learns_is_loaded_and_generates() {
    let mut network = model::build().unwrap();
    model::train(&mut network).unwrap();
    let file = network.to_bytes().unwrap();
    model::register_layers().unwrap();
    let loaded = Network::from_bytes(&file).unwrap();
    assert_eq!(loaded.to_bytes().unwrap(), file);
    let mut workspace = Workspace::new();
    let generation = loaded.generate(&mut workspace, &[1, 1], Sampler::greedy()).unwrap();
    let digits: Vec<_> = generation.take(10).map(Result::unwrap).collect();
    assert_eq!(digits, [2, 3, 5, 8, 3, 1, 4, 5, 9, 4]);
}

#[test]
fn sequences_of_different_lengths_advance_from_their_caches_also_once_truncated() {
    let network = model::build().unwrap();
    let last_logits = |digits: &[usize]| {
        let x = Array1::from(digits.to_vec()).into_shape_with_order((1, digits.len())).unwrap();
        let logits = network.predict(&x).unwrap();
        Array1::from_iter(logits.iter().copied().skip(logits.len() - 10))
    };
    let mut workspace = Workspace::new();
    let mut sequences = [Sequence::new(), Sequence::new()];
    let prompts = Ragged::new([array![3_usize, 1, 4], array![2]]).unwrap();
    let logits = network.advance(&mut workspace, &mut sequences, &prompts).unwrap();
    assert_close("long prompt", &logits.slice(s![0, ..]), &last_logits(&[3, 1, 4]), 1e-5);
    assert_close("short prompt", &logits.slice(s![1, ..]), &last_logits(&[2]), 1e-5);

    sequences[0].truncate(2);
    let logits = network.advance(&mut workspace, &mut sequences, &array![[9_usize], [7]]).unwrap();
    assert_close("truncated", &logits.slice(s![0, ..]), &last_logits(&[3, 1, 9]), 1e-5);
    assert_close("continued", &logits.slice(s![1, ..]), &last_logits(&[2, 7]), 1e-5);
}

#[cfg(feature = "onnx")]
#[test]
fn their_model_exports_their_operators() {
    use onnx_protobuf::{Message, ModelProto};

    let bytes = model::build().unwrap().to_onnx().unwrap();
    let graph = ModelProto::parse_from_bytes(&bytes).unwrap().graph.unwrap();
    let operators: Vec<_> = graph.node.iter().map(|node| node.op_type.as_str()).collect();
    let expected = "Cast Gather ReduceL2 Max Div Pad Slice Concat \
                    Transpose MatMul Add Relu Transpose MatMul Add Identity";
    assert_eq!(operators.join(" "), expected);
}
