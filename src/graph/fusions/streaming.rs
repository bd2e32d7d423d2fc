//! Weight gradients that go into the optimizer tile by tile.

use crate::graph::Graph;
use crate::layer::{BIAS, View, WEIGHT, WeightGradient};

/// A weight gradient that is one product, and is never stored. It can wait until the sweep has
/// ended, because its operands stay in the executor.
#[derive(Clone, Copy)]
pub(crate) struct StreamedGradient {
    pub node: usize,
    pub(in crate::graph) input: usize,
    /// The place of the layer's bias among all parameters.
    pub(in crate::graph) bias: Option<usize>,
    pub(in crate::graph) product: WeightGradient,
}

impl Graph {
    /// Returns, for each parameter, how its gradient can be streamed, if it can.
    pub fn streamable_gradients(&self) -> Vec<Option<StreamedGradient>> {
        let nodes = &self.wiring.nodes;
        let mut uses = vec![0; self.layers.len()];
        nodes.iter().filter_map(|node| node.layer).for_each(|layer| uses[layer] += 1);
        // An operand that is a view of a weight would change while the optimizer runs.
        let mut views_weight = vec![false; nodes.len()];
        let mut streamed = vec![None; self.wiring.param_names.len()];
        for (index, node) in nodes.iter().enumerate() {
            let Some(layer) = node.layer else {
                continue;
            };
            views_weight[index] = self.view(index, true).is_some_and(|view| match view {
                View::Weight => true,
                View::Input => views_weight[node.inputs[0]],
            });
            if let Some(product) = self.properties(index).weight_gradient
                && uses[layer] == 1
                && !views_weight[node.inputs[0]]
            {
                let mut params = self.wiring.params_of[layer].clone();
                let weight = params.start + WEIGHT;
                let input = node.inputs[0];
                let bias = params.nth(BIAS);
                streamed[weight] = Some(StreamedGradient { node: index, input, bias, product });
            }
        }
        streamed
    }
}
