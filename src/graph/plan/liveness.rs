//! Which values a plan must keep for a backward sweep.

use super::{Keep, Plan};
use crate::graph::Graph;
use crate::layer::{BackwardReads, Param};

/// What the `backward` of one node needs from the forward sweep.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub reads: BackwardReads,
    /// Whether the layer's own memory must last, for its gradients or for its statistics.
    pub own_memory: bool,
}

impl Plan {
    pub(super) fn find_needs(&mut self, graph: &Graph) {
        let nodes = &graph.wiring.nodes;
        let alike = |reads, own_memory| vec![Needs { reads, own_memory }; nodes.len()];
        self.needs = match self.keep {
            Keep::Wanted => alike(BackwardReads::Nothing, false),
            Keep::Everything => alike(BackwardReads::Both, true),
            Keep::ForBackward { .. } => {
                self.frozen = graph.params().map(Param::is_frozen).collect();
                needs_of_training(graph)
            }
        };
    }

    /// Tells whether the parameters are frozen as they were when the needs were found.
    #[inline]
    pub(super) fn has_current_needs(&self, graph: &Graph) -> bool {
        self.frozen.is_empty()
            || graph.params().map(Param::is_frozen).eq(self.frozen.iter().copied())
    }

    /// Returns the place of a node's own memory. All nodes whose memory need not last share the first.
    #[inline]
    pub(in crate::graph) fn saved_place(&self, node: usize) -> usize {
        if self.needs[node].own_memory { 1 + node } else { 0 }
    }
}

fn needs_of_training(graph: &Graph) -> Vec<Needs> {
    let mut wants_gradient = Vec::new();
    let mut needs = Vec::new();
    for (index, node) in graph.wiring.nodes.iter().enumerate() {
        let has_backward = graph.wants_gradient(node, |input| wants_gradient[input]);
        wants_gradient.push(has_backward);
        let reads = if has_backward {
            graph.properties(index).backward_reads
        } else {
            BackwardReads::Nothing
        };
        let params = graph.layer_of(node).map(|named| named.layer.params()).unwrap_or_default();
        let own_memory = has_backward || !params.iter().all(Param::is_frozen);
        needs.push(Needs { reads, own_memory });
    }
    needs
}
