//! The output, every gradient and the running statistics of each layer.

use gemmnet::data::AnyArray;
use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Constant, Dropout, Embedding, L2Normalize, LayerNorm,
    Linear, LogSoftmax, MatMul, Mean, Mul, Reshape, Scale, Softmax, StopGradient,
};
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Gradients, Init, Network, Workspace};

use crate::fixture::Case;
use crate::pytorch::OPERATION;

fn activation(name: &str) -> Activation {
    match name {
        "relu" => Activation::Relu,
        "leaky relu" => Activation::LeakyRelu(0.2),
        "elu" => Activation::Elu(1.5),
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        "gelu" => Activation::Gelu,
        "gelu tanh" => Activation::GeluTanh,
        "silu" => Activation::Silu,
        "softplus" => Activation::Softplus,
        _ => panic!("no graph for `{name}`"),
    }
}

fn wire(name: &str, graph: &mut GraphBuilder, x: &[NodeId]) -> NodeId {
    let mut constant = |shape: &[usize]| graph.add(Constant::new(shape, Init::He), &[]);
    let x = match name {
        "add constant" => &[x[0], constant(&[3, 4])],
        "mul constant" => &[constant(&[4]), x[0]],
        "matmul constant left" => &[constant(&[5, 3]), x[0]],
        "matmul constant right" => &[x[0], constant(&[4, 5])],
        _ => x,
    };
    match name {
        "linear" => graph.add(Linear::new(7, 5), x),
        "linear without bias" => graph.add(Linear::new(4, 5).no_bias(), x),
        "shared linear" => {
            let first = graph.add(Linear::new(4, 4), x);
            let between = graph.add(Activation::Tanh, &[first]);
            graph.reuse(first, &[between])
        }
        "softmax" => graph.add(Softmax::new(), x),
        "log softmax" => graph.add(LogSoftmax::new(), x),
        "dropout in evaluation" => graph.add(Dropout::new(0.3), x),
        "layer norm" => graph.add(LayerNorm::new(19), x),
        "layer norm with epsilon" => graph.add(LayerNorm::new(4).epsilon(0.1), x),
        "batch norm" => graph.add(BatchNorm::new(5), x),
        "batch norm of sequences" => graph.add(BatchNorm::new(3).epsilon(0.1).momentum(0.3), x),
        "batch norm in evaluation" => graph.add(BatchNorm::new(3), x),
        "embedding" => graph.add(Embedding::new(6, 4), x),
        "scale" => graph.add(Scale::new(-1.75), x),
        "concat" => graph.add(Concat::new(1), x),
        "reshape" => graph.add(Reshape::new(&[6, 2]), x),
        "mean" => graph.add(Mean::new(1), x),
        "l2 normalize" => graph.add(L2Normalize::new(), x),
        "stop gradient" => {
            let fixed = graph.add(StopGradient::new(), x);
            graph.add(Mul::new(), &[fixed, x[0]])
        }
        "matmul transposed" => graph.add(MatMul::new().transpose_left().transpose_right(), x),
        _ => match name.split_once(' ').unwrap_or((name, "")) {
            ("add", _) => graph.add(Add::new(), x),
            ("mul", _) => graph.add(Mul::new(), x),
            ("matmul", _) => graph.add(MatMul::new(), x),
            ("fused", name) => {
                let z = graph.add(Linear::new(4, 5), x);
                graph.add(activation(name), &[z])
            }
            _ => graph.add(activation(name), x),
        },
    }
}

#[test]
fn every_layer_gives_pytorchs_output_gradients_and_statistics() {
    for case in Case::all(include_str!("fixtures/layers.json")) {
        let mut graph = Network::graph();
        let inputs = || case.group("input ");
        let nodes: Vec<_> = inputs().map(|(name, x)| graph.fixed_input(name, x.shape())).collect();
        let output = wire(&case.name, &mut graph, &nodes);
        graph.output("output", output);
        let start = case.start(graph.build().unwrap());

        let training = !case.name.ends_with("in evaluation");
        let mut workspace = Workspace::new().training(training).input_gradients(true);
        let arrays: Vec<_> = inputs().map(|(name, x)| (name, x as &dyn AnyArray)).collect();
        let pass = start.forward_named(&mut workspace, &arrays).unwrap();
        let output = pass.output("output").unwrap();
        case.check("output", &output.to_shape(case.get("output").shape()).unwrap(), OPERATION);

        let mut gradients = Gradients::new();
        let seed = case.get("gradient output");
        let pass = pass.backward(&start, &[("output", seed)], &mut gradients).unwrap();
        for (name, expected) in case.group("gradient ").filter(|(name, _)| *name != "output") {
            let found = match gradients.get(name) {
                Ok(matrix) => matrix.into_shape_with_order(expected.shape()).unwrap(),
                Err(_) => pass.gradient(name).unwrap(),
            };
            case.check(&format!("gradient {name}"), &found, OPERATION);
        }

        let mut end = start.clone();
        Sgd::new(0.0).step(&mut end, &gradients).unwrap();
        case.check_moves(&start, &end, OPERATION);
    }
}
