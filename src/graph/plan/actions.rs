//! The layers that need not run: views, and those that are fused into the layer before.

use super::{Action, Keep, Plan};
use crate::graph::Graph;
use crate::graph::fusions::{Chain, FoldedNodes};
use crate::layer::{Layout, View};

impl Plan {
    pub(super) fn choose_actions(&mut self, graph: &Graph, readers: &[usize]) {
        let order: Vec<_> = self.operations.iter().map(|operation| operation.node).collect();
        let predicts = self.keep == Keep::Wanted && !self.training;
        for (index, &node) in order.iter().enumerate() {
            if self.operations[index].action == Action::Fused {
                continue;
            }
            // A pass that outlives its network must copy a weight.
            let may_borrow = |view| view != View::Weight || self.keep != Keep::Everything;
            if graph.view(node, self.training).is_some_and(may_borrow) {
                self.operations[index].action = Action::View;
                continue;
            }
            let mut chain = Chain::new(graph, &order[index..], readers);
            let folded = if predicts && self.layouts[node] == Layout::ChannelsLast {
                chain.take_folds(&self.broadcasting_sums)
            } else {
                FoldedNodes::default()
            };
            self.operations[index].folded = folded;
            self.operations[index].action = Action::Compute { epilogue: chain.take_epilogue() };
            for operation in &mut self.operations[index + 1..][..chain.taken()] {
                operation.action = Action::Fused;
            }
        }
    }

    /// Finds the sums that were folded although their operands have turned out to differ in shape.
    pub(super) fn misfolded_sums(&self, graph: &Graph) -> Vec<usize> {
        let differ =
            |inputs: &[usize]| matches!(*inputs, [a, b] if self.shapes[a] != self.shapes[b]);
        let fused = self.operations.iter().filter(|operation| operation.action == Action::Fused);
        fused
            .map(|operation| operation.node)
            .filter(|&node| differ(&graph.wiring.nodes[node].inputs))
            .collect()
    }
}
