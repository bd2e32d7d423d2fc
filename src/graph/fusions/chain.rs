//! The layers that a layer computes along with its own, while each tile is in cache.

use crate::graph::Graph;

/// The nodes that a prediction folds into a layer, before any epilogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FoldedNodes {
    /// The node that normalises each channel of the layer's output.
    pub normalization: Option<usize>,
    /// The node whose values are then added.
    pub residual: Option<usize>,
}

/// A node, and those right after it that its layer takes over, each of which reads the one before.
pub(crate) struct Chain<'a> {
    graph: &'a Graph,
    /// The first node, and all that run after it.
    nodes: &'a [usize],
    /// How many readers each node of the graph has.
    readers: &'a [usize],
    taken: usize,
}

impl<'a> Chain<'a> {
    pub fn new(graph: &'a Graph, nodes: &'a [usize], readers: &'a [usize]) -> Self {
        Self { graph, nodes, readers, taken: 0 }
    }

    /// Returns how many nodes the first has taken over.
    pub fn taken(&self) -> usize {
        self.taken
    }

    /// Takes a normalization and then a sum, as far as they follow.
    pub fn take_folds(&mut self, broadcasting_sums: &[usize]) -> FoldedNodes {
        let graph = self.graph;
        let mut folded = FoldedNodes::default();
        if !graph.properties(self.nodes[0]).takes_folds {
            return folded;
        }
        if let Some(next) = self.sole_reader()
            && graph.properties(next).normalization.is_some()
        {
            folded.normalization = Some(next);
            self.taken += 1;
        }
        if let Some(next) = self.sole_reader()
            && graph.properties(next).is_sum
            && !broadcasting_sums.contains(&next)
        {
            let mut operands = graph.wiring.nodes[next].inputs.iter().copied();
            folded.residual = operands.find(|&operand| operand != self.last());
            self.taken += 1;
        }
        folded
    }

    /// Takes a function of each value, if one follows, and returns its node.
    pub fn take_epilogue(&mut self) -> Option<usize> {
        let next = self.next_reader()?;
        let fires = self.graph.properties(self.nodes[0]).takes_epilogue
            && self.graph.properties(next).elementwise.is_some();
        self.taken += usize::from(fires);
        fires.then_some(next)
    }

    fn last(&self) -> usize {
        self.nodes[self.taken]
    }

    /// Returns the node that runs after the chain, if it reads the chain's last.
    fn next_reader(&self) -> Option<usize> {
        let next = *self.nodes.get(self.taken + 1)?;
        self.graph.wiring.nodes[next].inputs.contains(&self.last()).then_some(next)
    }

    fn sole_reader(&self) -> Option<usize> {
        self.next_reader().filter(|_| self.readers[self.last()] == 1)
    }
}
