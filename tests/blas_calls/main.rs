//! Which calls really reach OpenBLAS.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod convolution;
mod recorder;
mod sequences;

use gemmnet::blas::Transpose::NoTrans;
use gemmnet::blas::gemm;
use gemmnet::layer::{Layer, MatMul};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array2, s};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use common::{FusedUpdate, classified, random};
use recorder::{calls, products};

const FORWARD: [&str; 3] = ["NT 32 256 784", "NT 32 128 256", "NT 32 10 128"];

fn mnist() -> Network {
    Network::mlp(&[784, 256, 128, 10]).build().unwrap()
}

/// One row goes to sgemv, unless OpenBLAS has sgemm kernels that do not pack.
fn of_one_row(product: &str) -> String {
    let kernel = gemmnet::blas::info().kernel.to_lowercase();
    let has_small_kernels = ["skylakex", "cooperlake", "sapphirerapids"].contains(&&*kernel);
    format!("{}{product}", if has_small_kernels { 'N' } else { 'v' })
}

/// After the forward pass, a step must make these products in any order, and no other call.
#[track_caller]
fn assert_step(mut network: Network, fused: bool, backward: &[&str]) {
    let (x, labels) = classified((32, 784), 10);
    let trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.05).momentum(0.9));
    let mut trainer = trainer.threads(1).fused_update(fused);
    let data = Dataset::new(x, labels).unwrap();
    let mut found = products(&calls(|| trainer.fit(&mut network, &data).unwrap()));
    let mut expected = [&FORWARD, backward].concat();
    found[FORWARD.len()..].sort();
    expected[FORWARD.len()..].sort();
    assert_eq!(found, expected);
}

#[test]
fn a_step_is_caffes_eight_products_and_nothing_else() {
    let backward =
        ["TN 10 128 32", "NN 32 128 10", "TN 128 256 32", "NN 32 256 128", "TN 256 784 32"];
    assert_step(mnist(), true, &backward);
    assert_step(mnist(), false, &backward);
}

#[test]
fn a_frozen_layer_costs_no_gradient_product() {
    let cases: [(&str, &[&str]); 2] = [
        ("0", &["TN 10 128 32", "NN 32 128 10", "TN 128 256 32"]),
        ("2", &["TN 10 128 32", "NN 32 128 10", "NN 32 256 128", "TN 256 784 32"]),
    ];
    for (layer, backward) in cases {
        let mut network = mnist();
        network.set_frozen(layer, true).unwrap();
        assert_step(network.clone(), true, backward);
        assert_step(network, false, backward);
    }
}

#[test]
fn a_prediction_is_the_forward_products_and_for_one_row_packs_nothing() {
    let (network, mut workspace) = (mnist(), Workspace::new().threads(1));
    let mut predict = |rows| {
        let x = random((rows, 784), 1);
        products(&calls(|| network.predict_with(&mut workspace, &x).unwrap().len()))
    };
    assert_eq!(predict(32), FORWARD);
    assert_eq!(predict(1), ["T 1 256 784", "T 1 128 256", "T 1 10 128"].map(of_one_row));
}

#[test]
fn matmul_transposes_by_flags_and_folds_the_batch_over_a_shared_right_operand() {
    let each_call = |x: &[usize], y: &[usize]| {
        let (x, y, dz) = (random(x, 1), random(y, 2), random((2, 3, 5), 3));
        let calls = calls(|| MatMul::new().gradients(&[&x, &y], &dz).unwrap());
        calls.chunks(1).flat_map(products).collect::<Vec<_>>()
    };
    assert_eq!(each_call(&[2, 3, 4], &[4, 5]), ["NN 6 5 4", "NT 6 4 5", "TN 4 5 6"]);
    let for_each_item = ["NN 3 5 4", "NT 3 4 5", "TN 4 5 3"].map(|product| [product; 2]).concat();
    assert_eq!(each_call(&[3, 4], &[2, 4, 5]), for_each_item);
    assert_eq!(each_call(&[2, 3, 4], &[2, 4, 5]), for_each_item);
}

#[test]
fn tiny_and_odd_views_stay_on_blas_and_are_copied_only_if_they_must_be() {
    let (wide, row, b) = (random((4, 6), 1), random(3, 2), random((3, 2), 3));
    for (a, product, in_place) in [
        (wide.slice(s![.., 1..4]), "NN 4 2 3", true),
        (wide.slice(s![..3, ..]).reversed_axes(), "TN 6 2 3", true),
        (wide.slice(s![2..3, ..3]), &of_one_row("N 1 2 3"), true),
        (wide.slice(s![..;-1, ..3]), "NN 4 2 3", false),
        (wide.slice(s![.., ..;2]), "NN 4 2 3", false),
        (row.broadcast((5, 3)).unwrap(), "NN 5 2 3", false),
    ] {
        let mut c = Array2::zeros((a.nrows(), 2));
        let calls = calls(|| gemm(NoTrans, NoTrans, 1.0, a, b.view(), 0.0, c.view_mut()).unwrap());
        assert_eq!(products(&calls), [product]);
        assert_eq!(calls[0].a == a.as_ptr(), in_place, "{product}");
    }
}
