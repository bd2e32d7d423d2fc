//! Formulas as losses and as layers, and the layers that index.

mod engine;
mod expressions;
mod graphs;
mod indexing;
mod papers;
mod pitfalls;
mod random;
mod weights;

use gemmnet::layer::{Constant, Conv1d, Mul, Reshape};
use gemmnet::loss::Loss;
use gemmnet::ndarray::{ArrayD, arr0};
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::{Gradients, Init, Network, Result, Shape, Workspace};

use crate::fixture::Case;

/// The relative error allowed against PyTorch's `f64`.
const TOLERANCE: f64 = 1e-5;

/// Returns a case that `make_fixtures.py` has computed.
fn pytorch(name: &str) -> Case {
    Case::named(include_str!("pytorch.json"), name)
}

/// Makes a network that passes its input on. With `channels` its output has its classes on axis 1, as a
/// convolution's has.
fn identity(example: &[usize], channels: bool) -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", example);
    let one = graph.add(Constant::new(&[1], Init::Constant(1.0)), &[]);
    let mut y = graph.add(Mul::new(), &[x, one]);
    if channels {
        let count = example[0];
        y = graph.add(Reshape::new(&[count, Shape::ANY]), &[y]);
        let copy = Conv1d::new(count, count, 1).groups(count);
        y = graph.add(copy.init(Init::Constant(1.0), Init::Constant(0.0)), &[y]);
        y = graph.add(Reshape::new(example), &[y]);
    }
    graph.output("y", y);
    graph.build().unwrap()
}

/// Returns the mean loss of an output that has its true shape, and its gradient.
fn mean_loss(
    loss: &dyn Loss,
    channels: bool,
    output: &ArrayD<f64>,
    targets: &ArrayD<f64>,
    weights: Option<&[f32]>,
) -> Result<(f64, ArrayD<f32>)> {
    let network = identity(&output.shape()[1..], channels);
    let mut workspace = Workspace::new();
    let (mean, gradient) =
        network.forward(&mut workspace, output)?.loss("y", loss, targets, weights)?;
    Ok((mean, gradient.into_shape_with_order(output.shape()).unwrap()))
}

/// How a case's result follows from the output of its graph.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Values,
    Mean,
}

/// Builds a graph on the arrays `a`, `b` and so on of a case, and compares its result and the gradients
/// of their sum with PyTorch's. An array of one axis is the same for the whole batch.
#[track_caller]
fn check_graph<const N: usize>(
    name: &str,
    outcome: Outcome,
    build: impl FnOnce(&mut GraphBuilder, [NodeId; N]) -> NodeId,
) {
    let case = pytorch(name);
    let names: [&str; N] = std::array::from_fn(|input| ["a", "b", "c"][input]);
    let mut graph = Network::graph();
    let inputs = names.map(|name| match case.get(name).shape() {
        list @ [_] => graph.fixed_input(name, list),
        shape => graph.input(name, &shape[1..]),
    });
    let y = build(&mut graph, inputs);
    let y = graph.formula_named("y", [y], |[y]| y);
    graph.output("y", y);
    let network = graph.build().unwrap();

    let mut workspace = Workspace::new().input_gradients(true);
    let pass = network
        .forward_named(&mut workspace, &names.map(|name| (name, case.get(name) as _)))
        .unwrap();
    let y = pass.data("y").unwrap().to_owned();
    let mut dy = ArrayD::<f32>::ones(y.shape());
    if outcome == Outcome::Mean {
        case.check("result", &arr0(y.mean().unwrap()), TOLERANCE);
        dy /= y.len() as f32;
    } else {
        case.check("result", &y, TOLERANCE);
    }
    let pass = pass.backward(&network, &[("y", &dy)], &mut Gradients::new()).unwrap();
    for (input, _) in case.group("gradient ") {
        case.check(&format!("gradient {input}"), &pass.gradient(input).unwrap(), TOLERANCE);
    }
}
