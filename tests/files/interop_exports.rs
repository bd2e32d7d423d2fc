//! ONNX Runtime runs exports that have no twin in PyTorch. `make interop` runs this.

use std::path::Path;
use std::process::Command;

use gemmnet::formula::Expr;
use gemmnet::layer::{Concat, CumSum, Embedding, Gather, ScatterAdd, SegmentMean, Slice};
use gemmnet::models::{Loader, Tokenizer};
use gemmnet::ndarray::{ArrayViewD, array};
use gemmnet::{Init, Network, Shape};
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
    let outputs = read_arrays(&folder.path().join("outputs.safetensors"));
    #[cfg(feature = "onnx-import")]
    assert_import_agrees(net, request, &outputs);
    outputs
}

/// Checks that the export, imported again, also gives ONNX Runtime's outputs.
#[cfg(feature = "onnx-import")]
fn assert_import_agrees(net: &Network, request: &Value, outputs: &Arrays) {
    use gemmnet::ndarray::{ArrayD, Axis, arr0, stack};

    fn array(nested: &Value) -> ArrayD<f64> {
        let Some(items) = nested.as_array() else {
            return arr0(nested.as_f64().unwrap()).into_dyn();
        };
        let items: Vec<_> = items.iter().map(array).collect();
        stack(Axis(0), &Vec::from_iter(items.iter().map(|item| item.view()))).unwrap()
    }

    let named =
        ["float32", "int64"].into_iter().filter_map(|kind| request[kind].as_object()).flatten();
    let arrays: Vec<_> = named.map(|(name, nested)| (name.as_str(), array(nested))).collect();
    if !arrays.is_empty() {
        let imported = Network::from_onnx(&net.to_onnx().unwrap()).unwrap();
        let inputs: Vec<_> = arrays.iter().map(|(name, array)| (*name, array as _)).collect();
        assert!(largest_difference(&imported.predict_named(&inputs).unwrap(), outputs) <= 1e-5);
    }
}

fn nested(x: ArrayViewD<'_, f32>) -> Value {
    match x.ndim() {
        0 => json!(x.first()),
        _ => x.outer_iter().map(nested).collect(),
    }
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

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn exported_formulas_compute_every_operation() {
    let formulas: [fn([Expr; 2]) -> Expr; 10] = [
        |[a, b]| -a.abs() + a.sign() * b.relu() - b.detach() / 3.0,
        |[a, b]| a.exp().sqrt() + (b + 2.0).ln() + a.sin() * b.cos(),
        |[a, b]| a.tanh() + a.sigmoid() * b.softplus() + a.erf(),
        |[a, b]| (a * 1e-6).ln_1p() * 1e6 + (b * 0.5).ln_1p(),
        |[a, b]| (a + 2.0).powf(b) + a.powf(3.0) + a.min(b) * a.max(0.1),
        |[a, b]| a.gt(b) + 2.0 * a.ge(0.0) + 4.0 * a.lt(b).select(a.le(-0.5), a.eq(a.amax(1))),
        |[a, b]| a.relu().select(a.clamp(b, 0.5), Expr::constant(&array![1.0, 2.0, 3.0])),
        |[a, b]| a.sum(1) + a.mean(-1) + b.amax(0) + (a * 200.0).logsumexp(2) / 200.0,
        |[a, _]| a.gt(0.5).select(a, f32::NEG_INFINITY).logsumexp(-1).max(-9.0),
        |[a, b]| a.gt(b),
    ];
    let mut graph = Network::graph();
    let inputs = [graph.input("a", &[Shape::ANY, 3]), graph.input("b", &[1, 3])];
    for (index, formula) in formulas.into_iter().enumerate() {
        let y = graph.formula(inputs, formula);
        graph.output(&format!("y{index}"), y);
    }
    let net = graph.build().unwrap();
    let a = values(2, 15, 1).into_shape_with_order(vec![2, 5, 3]).unwrap();
    let b = values(2, 3, 2).into_shape_with_order(vec![2, 1, 3]).unwrap();
    let request = json!({"float32": {"a": nested(a.view()), "b": nested(b.view())}});
    let ours = run(&net, &[("a".to_owned(), a), ("b".to_owned(), b)].into()).unwrap();
    assert!(largest_difference(&ours, &run_export(&net, &request)) <= 1e-5);
}

#[test]
#[ignore = "needs ONNX Runtime: run `make interop`"]
fn exported_indexing_takes_every_shape_of_indices() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[4, 2]);
    let lists = [
        graph.fixed_input("shared", &[4]),
        graph.input("by_example", &[4]),
        graph.input("by_value", &[4, 2]),
    ];
    let mut outputs = vec![graph.add(CumSum::new(1), &[x])];
    for indices in lists {
        outputs.push(graph.add(Gather::new(1), &[x, indices]));
        outputs.push(graph.add(ScatterAdd::new(1, 6), &[x, indices]));
        outputs.push(graph.add(SegmentMean::like(1), &[x, indices, x]));
    }
    for (index, y) in outputs.into_iter().enumerate() {
        graph.output(&format!("y{index}"), y);
    }
    let net = graph.build().unwrap();

    let mut inputs = Arrays::new();
    let mut request = json!({});
    for (name, shape) in [("shared", &[4][..]), ("by_example", &[3, 4]), ("by_value", &[3, 4, 2])] {
        let places = values(1, shape.iter().product(), 2).mapv(|value| (value * 1.9 + 2.0).floor());
        let places = places.into_shape_with_order(shape).unwrap();
        request["int64"][name] = nested(places.view());
        inputs.insert(name.to_owned(), places);
    }
    inputs.insert("x".to_owned(), values(3, 8, 1).into_shape_with_order(vec![3, 4, 2]).unwrap());
    request["float32"]["x"] = nested(inputs["x"].view());
    assert!(largest_difference(&run(&net, &inputs).unwrap(), &run_export(&net, &request)) <= 1e-5);
}
