//! MatMul as a node of a graph, between operands that both want their gradient.

use std::time::Duration;

use gemmnet::layer::{Constant, MatMul};
use gemmnet::{Init, Network, Result, Workspace};

/// The nodes are called `x`, `y` and `z`.
pub fn graph(x: &[usize], y: &[usize]) -> Result<Network> {
    let mut graph = Network::graph();
    // A profile computes no gradient for an input, so the operands are parameters.
    graph.input("unused", &[1]);
    let operands = [("x", x), ("y", y)]
        .map(|(name, shape)| graph.add_named(name, Constant::new(shape, Init::He), &[]));
    let z = graph.add_named("z", MatMul::new(), &operands);
    graph.output("output", z);
    graph.build()
}

/// The time that `passes` passes spend in the MatMul node, forward and backward.
pub fn time(graph: &Network, threads: usize, passes: u32) -> Result<[Duration; 2]> {
    let profile = graph.profile(&Workspace::new().threads(threads), 1, passes)?;
    let node = profile.nodes().last().expect("the graph ends in its MatMul");
    Ok([node.forward * passes, node.backward * passes])
}
