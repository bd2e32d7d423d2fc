//! Formulas as losses and as layers, and the layers that index.

#[path = "../common/mod.rs"]
mod common;
mod expressions;
#[path = "../pytorch/fixture.rs"]
#[allow(dead_code, reason = "these cases train no optimizer")]
mod fixture;
mod papers;
mod weights;

use gemmnet::Network;
use gemmnet::layer::{Constant, Conv1d, Mul, Reshape};
use gemmnet::loss::Loss;
use gemmnet::ndarray::ArrayD;
use gemmnet::{Init, Result, Workspace};

use fixture::Case;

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
        y = graph.add(Reshape::new(&[count, gemmnet::Shape::ANY]), &[y]);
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
