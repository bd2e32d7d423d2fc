//! What reads an input decides whether it is standardised.

use gemmnet::layer::{Activation, Add, Concat, Div, Linear, MatMul, Mul, Reshape, Scale, Softmax};
use gemmnet::loss::Mse;
use gemmnet::ndarray::Array2;
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::random;

/// Joins the hidden features of another input with the input under test, each of four columns.
type Reader = fn(&mut GraphBuilder, NodeId, NodeId) -> NodeId;

/// Tells whether `standardize` scales an input that holds these values in turn.
fn is_scaled(read: Reader, values: &[f32]) -> bool {
    let mut graph = Network::graph();
    let [x, input] = ["x", "input"].map(|name| graph.input(name, &[4]));
    let hidden = graph.add(Linear::new(4, 4), &[x]);
    let joined = read(&mut graph, hidden, input);
    let y = graph.add(Linear::new(4, 1), &[joined]);
    graph.output("y", y);
    let mut net = graph.build().unwrap();

    let x = random((12, 4), 1);
    let input = Array2::from_shape_fn((12, 4), |(row, at)| values[(row + at) % values.len()]);
    let data = Dataset::builder().input("x", &x).input("input", &input).target("y", random(12, 2));
    let mut trainer = Trainer::new(Mse::new(), Sgd::new(0.0)).standardize();
    trainer.fit(&mut net, &data.build().unwrap()).unwrap();
    let mut workspace = Workspace::new();
    let pass = net.forward_named(&mut workspace, &[("x", &x), ("input", &input)]).unwrap();
    pass.data("input").unwrap() != input.into_dyn()
}

#[test]
fn a_mask_is_left_alone_whatever_it_holds() {
    let readers: [Reader; 6] = [
        |graph, hidden, mask| graph.add(Mul::new(), &[hidden, mask]),
        |graph, hidden, mask| graph.add(Mul::new(), &[mask, hidden]),
        |graph, hidden, mask| {
            let masked = graph.add(Mul::new(), &[hidden, mask]);
            let with_flags = graph.add(Concat::new(1), &[masked, mask]);
            graph.add(Linear::new(8, 4), &[with_flags])
        },
        |graph, hidden, mask| {
            let divisor = graph.add(Scale::new(1.0).offset(10.0), &[mask]);
            graph.add(Div::new(), &[hidden, divisor])
        },
        |graph, scores, mask| {
            let penalty = graph.add(Scale::new(9.0).offset(-9.0), &[mask]);
            let masked = graph.add(Add::new(), &[scores, penalty]);
            graph.add(Softmax::new(), &[masked])
        },
        |graph, hidden, edges| {
            let square = [edges, hidden].map(|node| graph.add(Reshape::new(&[2, 2]), &[node]));
            let sums = graph.add(MatMul::new(), &square);
            graph.add(Reshape::new(&[4]), &[sums])
        },
    ];
    for (case, read) in readers.into_iter().enumerate() {
        for values in [&[0.0, 0.5, 1.0][..], &[0.0, 1.0]] {
            assert!(!is_scaled(read, values), "reader {case} of {values:?}");
        }
    }
}

#[test]
fn an_amount_is_scaled_whatever_it_holds() {
    let readers: [Reader; 4] = [
        |graph, hidden, amount| graph.add(Add::new(), &[hidden, amount]),
        |graph, _, amount| {
            let change = graph.add(Linear::new(4, 4), &[amount]);
            graph.add(Add::new(), &[amount, change])
        },
        |graph, _, amount| {
            let crossed = graph.add(Linear::new(4, 4), &[amount]);
            graph.add(Mul::new(), &[amount, crossed])
        },
        |graph, hidden, amount| {
            let gate = graph.add(Activation::Sigmoid, &[hidden]);
            graph.add(Mul::new(), &[gate, amount])
        },
    ];
    for (case, read) in readers.into_iter().enumerate() {
        for values in [&[0.0, 50_000.0][..], &[0.0, 20_000.0, 50_000.0]] {
            assert!(is_scaled(read, values), "reader {case} of {values:?}");
        }
    }
}
