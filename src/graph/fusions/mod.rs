//! The layers that need not run: views, and those that the step before computes tile by tile.

use super::plan::{Action, Keep, Plan};
use crate::graph::Graph;
use crate::layer::Layout;

/// The nodes that a prediction folds into a step, between its layer and any epilogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FoldedNodes {
    /// The node that normalises each channel of the step's output.
    pub normalization: Option<usize>,
    /// The node whose values are then added.
    pub residual: Option<usize>,
}

impl Plan {
    pub(super) fn choose_actions(&mut self, graph: &Graph, readers: &[usize]) {
        for index in 0..self.steps.len() {
            let node = self.steps[index].node;
            let Some(layer) = graph.built_in(node) else { continue };
            if self.steps[index].action == Action::Fused {
                continue;
            }
            // A view without inputs is a weight, which a pass that outlives its network must copy.
            let is_weight = graph.wiring.nodes[node].inputs.is_empty();
            if layer.view(self.training).is_some() && (self.keep != Keep::Everything || !is_weight)
            {
                self.steps[index].action = Action::View;
                continue;
            }
            let predicts = self.keep == Keep::Wanted && !self.training;
            let is_image = self.layouts[node] == Layout::ChannelsLast;
            let mut last = index;
            if predicts && is_image && layer.takes_folds() {
                last = self.fold(graph, readers, index);
            }
            let epilogue = self.next_reader(graph, last).filter(|&next| {
                layer.takes_epilogue()
                    && graph.built_in(next).is_some_and(|next| next.as_epilogue().is_some())
            });
            self.steps[index].action = Action::Compute { epilogue };
            for step in &mut self.steps[index + 1..=last + usize::from(epilogue.is_some())] {
                step.action = Action::Fused;
            }
        }
    }

    /// Folds what it can into a step, and returns the last step that this takes care of.
    fn fold(&mut self, graph: &Graph, readers: &[usize], index: usize) -> usize {
        let (mut last, mut folded) = (index, FoldedNodes::default());
        let sole_reader = |step: usize| {
            let next = self.next_reader(graph, step)?;
            Some((next, graph.built_in(next)?)).filter(|_| readers[self.steps[step].node] == 1)
        };
        if let Some((next, layer)) = sole_reader(last)
            && layer.as_normalization().is_some()
        {
            (folded.normalization, last) = (Some(next), last + 1);
        }
        if let Some((next, layer)) = sole_reader(last)
            && layer.is_sum()
            && !self.broadcasting_sums.contains(&next)
        {
            let mut operands = graph.wiring.nodes[next].inputs.iter().copied();
            folded.residual = operands.find(|&operand| operand != self.steps[last].node);
            last += 1;
        }
        self.steps[index].folded = folded;
        last
    }

    /// Returns the node of the step after this one, if that reads this one's.
    fn next_reader(&self, graph: &Graph, step: usize) -> Option<usize> {
        let next = self.steps.get(step + 1)?.node;
        graph.wiring.nodes[next].inputs.contains(&self.steps[step].node).then_some(next)
    }

    /// Finds the sums that were folded although their operands have turned out to differ in shape.
    pub(super) fn misfolded_sums(&self, graph: &Graph) -> Vec<usize> {
        let differ =
            |inputs: &[usize]| matches!(*inputs, [a, b] if self.shapes[a] != self.shapes[b]);
        let fused = self.steps.iter().filter(|step| step.action == Action::Fused);
        fused
            .map(|step| step.node)
            .filter(|&node| differ(&graph.wiring.nodes[node].inputs))
            .collect()
    }
}
