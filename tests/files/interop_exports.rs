//! ONNX Runtime runs exports that have no twin in PyTorch. `make interop` runs this.

use std::path::Path;
use std::process::Command;

use gemmnet::layer::{Concat, Embedding, Slice};
use gemmnet::models::{Loader, Tokenizer};
use gemmnet::ndarray::{ArrayViewD, array};
use gemmnet::{Init, Network};
use serde_json::{Value, json};

use crate::networks::{Arrays, largest_difference, run, values};
use crate::raw::read_arrays;

#[path = "../common/dynamic.rs"]
mod dynamic;

/// Returns what ONNX Runtime computes. `request` is what `scripts/interop/run_export.py` describes.
fn run_export(net: &Network, request: &Value) -> Arrays {
    let folder = tempfile::tempdir().unwrap();
    net.save_onnx(folder.path().join("model.onnx")).unwrap();
    std::fs::write(folder.path().join("request.json"), request.to_string()).unwrap();
    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/interop/run_export.py");
    assert!(Command::new(python).arg(script).arg(folder.path()).status().unwrap().success());
    read_arrays(&folder.path().join("outputs.safetensors"))
}

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn exported_bert_takes_the_int64_arrays_of_a_tokenizer() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures/bert");
    let net = Loader::new(&folder).embedding().load().unwrap();
    let pairs = [("the cat sat", "on the mat"), ("it rained all day long", "take a warm coat")];
    let ours = Tokenizer::of(&net).unwrap().encode_pairs(&pairs).unwrap().predict(&net).unwrap();
    let request = json!({"tokenizer": folder.join("tokenizer.json"), "texts": pairs});
    let expected = [("embedding".to_owned(), ours.into_dyn())].into();
    assert!(largest_difference(&run_export(&net, &request), &expected) <= 1e-5);
}

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn exported_indices_stay_exact_through_layers_that_move_them() {
    const LONG: usize = 1 << 24;
    let mut graph = Network::graph();
    let ids = graph.input("ids", &[2]);
    let second = graph.add(Slice::new(1, 1..), &[ids]);
    let all = graph.add(Concat::new(1), &[second, ids]);
    let y = graph.add_named("table", Embedding::new(LONG + 2, 1).init(Init::Constant(0.0)), &[all]);
    graph.output("y", y);
    let mut net = graph.build().unwrap();
    net.param_mut("table.weight").unwrap().value_mut()[[LONG + 1, 0]] = 1.0;
    let outputs = run_export(&net, &json!({"int64": {"ids": [[LONG, LONG + 1]]}}));
    assert_eq!(outputs["y"], array![[[1.0], [0.0], [1.0]]].into_dyn());
}

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn exported_extents_follow_the_shapes_of_the_inputs() {
    fn nested(x: ArrayViewD<'_, f32>) -> Value {
        match x.ndim() {
            0 => json!(x.first()),
            _ => x.outer_iter().map(nested).collect(),
        }
    }
    let check = |net: &Network, shape: &[usize]| {
        let name = net.input_names().next().unwrap();
        let x = values(1, shape.iter().product(), 1).into_shape_with_order(shape).unwrap();
        let theirs = run_export(net, &json!({"float32": {name: nested(x.view())}}));
        let ours = run(net, &[(name.to_owned(), x)].into()).unwrap();
        assert!(largest_difference(&ours, &theirs) <= 1e-5, "{shape:?}");
    };
    check(&dynamic::unet_of_any_size(), &[2, 1, 30, 30]);
    check(&dynamic::unet_of_any_size(), &[1, 1, 17, 32]);
    check(&dynamic::with_every_operator(), &[3, 5, 2]);
    check(&dynamic::with_every_operator(), &[1, 9, 2]);
}
