//! Which nodes lie channels-last.
//!
//! Layers such as activations join their inputs and output into a region that shares one layout. A
//! region lies channels-last if an image layer writes into it and nothing needs it to be standard.

use super::Plan;
use super::regions::Regions;
use crate::graph::Graph;
use crate::layer::{Layout, Layouts};

impl Plan {
    pub(super) fn choose_layouts(&mut self, graph: &Graph) {
        let nodes = &graph.wiring.nodes;
        let rank = |node: usize| nodes[node].pattern.sample.len();
        let mut regions = Regions::new(nodes.len());
        let mut images = Vec::new();
        let mut standard = [&self.supplied[..], &self.wanted].concat();
        for node in self.operations.iter().map(|operation| operation.node) {
            let inputs = &nodes[node].inputs;
            match graph.properties(node).layouts {
                Layouts::PrefersChannelsLast => images.push(node),
                Layouts::Shared if inputs.iter().all(|&input| rank(input) == rank(node)) => {
                    inputs.iter().for_each(|&input| regions.join(node, input));
                }
                _ => standard.extend(inputs.iter().chain([&node])),
            }
        }
        let mut layouts = vec![Layout::Standard; nodes.len()];
        images.into_iter().for_each(|node| layouts[regions.of(node)] = Layout::ChannelsLast);
        standard.into_iter().for_each(|node| layouts[regions.of(node)] = Layout::Standard);
        self.layouts = (0..nodes.len()).map(|node| layouts[regions.of(node)]).collect();
    }
}
