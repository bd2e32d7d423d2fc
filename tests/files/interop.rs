//! Real PyTorch and ONNX Runtime open our files, and we open PyTorch's. `make interop` runs this.

use std::fs;
use std::path::Path;
use std::process::Command;

use gemmnet::layer::{
    Concat, L2Normalize, LayerNorm, Linear, MatMul, Mean, Reshape, Scale, Softmax,
};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2, array};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer};

use crate::networks::*;
use crate::raw::{read_arrays, write_arrays};
use crate::{interop_images, interop_sequences};

const TOLERANCE: f32 = 1e-5;
const BATCHES: [usize; 3] = [1, 7, 300];

/// A name in `scripts/interop/modules.py`, the network, and its inputs for a number of rows.
pub type Case = (&'static str, Network, fn(usize) -> Arrays);

fn named<const N: usize>(arrays: [(&str, Array2<f32>); N]) -> Arrays {
    arrays.map(|(name, array)| (name.to_owned(), array.into_dyn())).into()
}

/// A mean of a million deviations, which a scaling rounded to f32 would get wrong.
fn far_from_zero() -> Case {
    let inputs = |rows| named([("input", values(rows, 6, 1) * 2.0 + 1e6)]);
    let (mut net, labels) = (classifier(1), Array1::from_shape_fn(90, |row| row % 3));
    let data = Dataset::new(inputs(90).remove("input").unwrap(), labels).unwrap();
    Trainer::new(CrossEntropy::new(), Adam::new(0.01)).standardize().fit(&mut net, &data).unwrap();
    ("far_from_zero", net, inputs)
}

/// Rows whose mean is 1,000, which a variance from the mean of the squares would get wrong.
fn offset_rows() -> Case {
    // Sixteenths have exact sums in f32, so that no library's order of adding changes the mean.
    let inputs = |rows| named([("input", (values(rows, 16, 1) * 32.0).round() / 16.0 + 1000.0)]);
    ("offset_rows", Network::sequential(&[16]).layer(LayerNorm::new(16)).build().unwrap(), inputs)
}

fn mlp() -> Case {
    let mut net = Network::mlp(&[784, 256, 128, 10]).seed(7).build().unwrap();
    net.optimize_for_serving().unwrap();
    ("mlp", net, |rows| named([("input", values(rows, 784, 1).abs())]))
}

/// Rows that mix, the batch's axis, settings of zero, saturation, and names that collide in ONNX.
fn corners() -> Case {
    let mut graph = Network::graph();
    let (a, b) = (graph.input("a", &[3]), graph.input("b", &[3]));
    let extremes = graph.fixed_input("extremes", &[1, 5]);
    let square = graph.add_named("square", Linear::new(3, 3), &[a]);
    let pairs = graph.add(MatMul::new().transpose_right(), &[square, b]);
    let all = graph.add(Concat::new(0), &[a, b]);
    let mean = graph.add(Mean::new(0), &[all]);
    let columns = graph.add(Reshape::new(&[3, 1]), &[a]);
    let stacked = graph.add_named("stacked", Linear::new(1, 2).no_bias(), &[columns]);
    let saturated = activations(0.0, 0.0).map(|layer| graph.add(layer, &[extremes]));
    let saturated = graph.add(Concat::new(1), &saturated);
    let shares = graph.add(Softmax::new(), &[extremes]);
    let zeros = graph.add(Scale::new(0.0), &[a]);
    let zeros = graph.add(L2Normalize::new(), &[zeros]);
    let names = ["pairs", "square.weight", "copy", "stacked", "saturated", "shares", "zeros"];
    for (name, node) in names.into_iter().zip([pairs, mean, a, stacked, saturated, shares, zeros]) {
        graph.output(name, node);
    }
    let inputs = |rows| {
        let extremes = array![[-200.0, -90.0, 0.0, 90.0, 200.0]];
        named([("a", values(rows, 3, 1)), ("b", values(rows + 2, 3, 2)), ("extremes", extremes)])
    };
    ("corners", graph.build().unwrap(), inputs)
}

pub fn cases() -> Vec<Case> {
    let cases: [Case; _] = [
        ("every_layer", every_layer(), every_layer_inputs),
        far_from_zero(),
        offset_rows(),
        mlp(),
        corners(),
        interop_images::fixed_size(),
        interop_images::any_size(),
    ];
    cases.into_iter().chain(interop_sequences::all()).collect()
}

/// Asserts that what `source` computed is what `net` does, and prints how close it is.
fn compare(folder: &Path, source: &str, net: &Network, inputs: fn(usize) -> Arrays) {
    let difference = |rows| {
        let theirs = read_arrays(&folder.join(format!("{source}-{rows}.safetensors")));
        largest_difference(&run(net, &inputs(rows)).unwrap(), &theirs)
    };
    let largest = BATCHES.map(difference).into_iter().fold(0.0, f32::max);
    println!("{:14} {source:12} {largest:.1e}", folder.file_name().unwrap().display().to_string());
    assert!(largest <= TOLERANCE);
}

#[test]
#[ignore = "needs PyTorch and ONNX Runtime: run `make interop`"]
fn pytorch_and_onnx_runtime_agree_with_us() {
    let cases = cases();
    let root = tempfile::tempdir().unwrap();
    for (name, net, inputs) in &cases {
        let folder = root.path().join(name);
        fs::create_dir(&folder).unwrap();
        net.save(folder.join("model.safetensors")).unwrap();
        net.save_onnx(folder.join("model.onnx")).unwrap();
        for rows in BATCHES {
            write_arrays(&folder.join(format!("inputs-{rows}.safetensors")), &inputs(rows));
        }
    }

    let python = std::env::var_os("GEMMNET_PYTHON").expect("`make interop` sets GEMMNET_PYTHON");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/interop/exchange.py");
    assert!(Command::new(python).arg(script).arg(root.path()).status().unwrap().success());

    println!("network        against      largest difference");
    for (name, mut net, inputs) in cases {
        let folder = root.path().join(name);
        compare(&folder, "pytorch", &net, inputs);
        compare(&folder, "onnxruntime", &net, inputs);
        for dtype in ["f32", "f64", "f16", "bf16"] {
            net.load_weights(folder.join(format!("weights-{dtype}.safetensors"))).unwrap();
            compare(&folder, dtype, &net, inputs);
        }
    }
}
