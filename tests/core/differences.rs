//! Gradients by central differences, to hold against those of a backward pass.

use gemmnet::data::AnyArray;
use gemmnet::ndarray::{Array1, ArrayD, ArrayViewD};
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::{Gradients, Network, Workspace, network::Pass};

use crate::common::{assert_close, random};

const STEP: f32 = 1.0 / 128.0;
/// What f32 leaves of a difference quotient with that step.
const TOLERANCE: f64 = 2e-3;
/// Larger arrays are checked at about this many places.
const PLACES: usize = 120;

/// `moved(place, by)` is the function's value with one element of its argument moved.
pub fn check_slopes(case: &str, found: ArrayViewD<'_, f32>, moved: impl Fn(usize, f32) -> f64) {
    let places = || (0..found.len()).step_by((found.len() / PLACES) | 1);
    let slope = |place| (moved(place, STEP) - moved(place, -STEP)) / f64::from(2.0 * STEP);
    let found = Array1::from_iter(places().map(|place| found.as_slice().unwrap()[place]));
    assert_close(case, &found, &Array1::from_iter(places().map(slope)), TOLERANCE);
}

/// Random values that a step cannot carry across a kink at zero.
pub fn away_from_zero(shape: &[usize], seed: u64) -> ArrayD<f32> {
    random(shape, seed).mapv(|x| 1.5 * x + 0.1_f32.copysign(x))
}

/// Checks the gradient of every input and parameter of a graph, in training mode.
pub fn check_graph(
    case: &str,
    shapes: &[&[usize]],
    wire: impl Fn(&mut GraphBuilder, &[NodeId]) -> NodeId,
) {
    let mut graph = Network::graph();
    let inputs = NAMES.iter().zip(shapes).map(|(name, shape)| graph.fixed_input(name, shape));
    let inputs: Vec<_> = inputs.collect();
    let output = wire(&mut graph, &inputs);
    graph.output("output", output);
    let network = graph.build().unwrap();
    let x: Vec<_> =
        shapes.iter().zip(0..).map(|(shape, seed)| away_from_zero(shape, seed)).collect();

    let (mut workspace, mut gradients) = (Workspace::new().input_gradients(true), Gradients::new());
    let pass = forward(&network, &mut workspace, &x);
    let direction = random(pass.output("output").unwrap().dim(), 9);
    let pass = pass.backward(&network, &[("output", &direction)], &mut gradients).unwrap();
    // A new workspace draws the same dropout masks.
    let objective = |network: &Network, x: &[ArrayD<f32>]| {
        let mut workspace = Workspace::new();
        let output = forward(network, &mut workspace, x).output("output").unwrap().mapv(f64::from);
        (output * direction.mapv(f64::from)).sum()
    };

    for (index, name) in NAMES[..x.len()].iter().enumerate() {
        let found = pass.gradient(name).unwrap();
        assert_eq!(found.shape(), shapes[index], "{case}");
        check_slopes(&format!("{case}: {name}"), found, |place, by| {
            let mut x = x.clone();
            x[index].as_slice_mut().unwrap()[place] += by;
            objective(&network, &x)
        });
    }
    let is_statistic = |name: &str| name.contains("running") || name.contains("tracked");
    for (name, _) in network.params().filter(|(name, _)| !is_statistic(name)) {
        let found = gradients.get(name).unwrap().into_dyn();
        check_slopes(&format!("{case}: {name}"), found, |place, by| {
            let mut network = network.clone();
            network.param_mut(name).unwrap().value_mut().as_slice_mut().unwrap()[place] += by;
            objective(&network, &x)
        });
    }
}

const NAMES: [&str; 3] = ["x", "y", "z"];

fn forward<'w>(network: &Network, workspace: &'w mut Workspace, x: &[ArrayD<f32>]) -> Pass<'w> {
    let named: Vec<_> = NAMES.into_iter().zip(x.iter().map(|x| x as &dyn AnyArray)).collect();
    network.forward_named(workspace, &named).unwrap()
}
