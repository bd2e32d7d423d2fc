//! Which buffer holds each node's values and gradient. A buffer is used again once nothing will read
//! what it holds.

use std::collections::BTreeSet;

use super::{Action, Keep, Operation, Plan, Slot};
use crate::graph::Graph;

/// Buffers to lend. The sizes are those of a trial batch, and only guide the choice.
#[derive(Default)]
struct BufferPool {
    sizes: Vec<usize>,
    /// For each buffer, how many times it will still be released.
    claims: Vec<usize>,
    /// The size and the number of each buffer that has no claim.
    free: BTreeSet<(usize, usize)>,
}

impl BufferPool {
    /// Lends the smallest free buffer that is large enough, or else the largest, or else a new one.
    fn take(&mut self, size: usize, claims: usize) -> usize {
        let best = self.free.range((size, 0)..).next().or(self.free.last()).copied();
        self.lend(best, size, claims)
    }

    /// Lends the largest free buffer that is no larger than needed, or else a new one.
    fn take_without_waste(&mut self, size: usize, claims: usize) -> usize {
        let best = self.free.range(..=(size, usize::MAX)).next_back().copied();
        self.lend(best, size, claims)
    }

    fn lend(&mut self, best: Option<(usize, usize)>, size: usize, claims: usize) -> usize {
        let Some(best @ (_, buffer)) = best else {
            self.sizes.push(size);
            self.claims.push(claims);
            return self.sizes.len() - 1;
        };
        self.free.remove(&best);
        self.sizes[buffer] = self.sizes[buffer].max(size);
        self.claims[buffer] = claims;
        buffer
    }

    fn release(&mut self, buffer: usize) {
        self.claims[buffer] -= 1;
        if self.claims[buffer] == 0 {
            self.free.insert((self.sizes[buffer], buffer));
        }
    }
}

fn trial_size(graph: &Graph, node: usize) -> usize {
    graph.wiring.nodes[node].pattern.sample.elements()
}

impl Plan {
    pub(super) fn assign_slots(&mut self, graph: &Graph, readers: &[usize]) {
        self.assign_value_slots(graph, readers);
        self.gradient_buffers = match self.keep {
            Keep::Wanted => Vec::new(),
            Keep::ForBackward { streams } => self.shared_gradient_buffers(graph, readers, streams),
            Keep::Everything => (0..self.slots.len()).collect(),
        };
    }

    fn assign_value_slots(&mut self, graph: &Graph, readers: &[usize]) {
        let mut pool = BufferPool::default();
        let is_kept = self.kept_for_backward(graph);
        let largest_later = self.largest_later_sizes(graph);
        for (index, &Operation { node, layer, action, .. }) in self.operations.iter().enumerate() {
            let inputs = &graph.wiring.nodes[node].inputs;
            let mut new_slot = |node| {
                let size = trial_size(graph, node);
                // A value that stays must not hold on to a large buffer that a later one could use.
                Slot::Buffer(match is_kept[node] && size < largest_later[index] {
                    true => pool.take_without_waste(size, readers[node]),
                    false => pool.take(size, readers[node]),
                })
            };
            let mut alias = None;
            match action {
                Action::Compute { epilogue } => {
                    self.slots[node] = new_slot(node);
                    if let Some(next) = epilogue
                        && !(readers[graph.wiring.nodes[next].inputs[0]] == 1
                            && self.may_overwrite_input(graph, next))
                    {
                        self.slots[next] = new_slot(next);
                    }
                }
                Action::View if inputs.is_empty() => self.slots[node] = Slot::Weight(layer),
                Action::View => alias = Some((node, inputs[0])),
                Action::Fused if self.slots[node] == Slot::Unused => {
                    alias = Some((node, self.operations[index - 1].node));
                }
                Action::Fused => {}
            }
            if let Some((node, source)) = alias {
                self.slots[node] = self.slots[source];
                if let Slot::Buffer(buffer) = self.slots[node] {
                    pool.claims[buffer] += readers[node];
                }
            }
            // A claim for the backward sweep is never released.
            let reads = self.needs[node].reads;
            if let (Slot::Buffer(buffer), true) = (self.slots[node], reads.output()) {
                pool.claims[buffer] += 1;
            }
            for &input in inputs.iter().filter(|_| !reads.inputs()) {
                if let Slot::Buffer(buffer) = self.slots[input] {
                    pool.release(buffer);
                }
            }
        }
        self.buffers = pool.sizes.len();
    }

    /// Tells, for each node, whether the backward sweep reads its values, or a view of them.
    fn kept_for_backward(&self, graph: &Graph) -> Vec<bool> {
        let mut is_kept = vec![false; self.slots.len()];
        for &Operation { node, action, .. } in self.operations.iter().rev() {
            let reads = self.needs[node].reads;
            is_kept[node] |= reads.output();
            let keeps_inputs = reads.inputs() || is_kept[node] && action == Action::View;
            graph.wiring.nodes[node]
                .inputs
                .iter()
                .for_each(|&input| is_kept[input] |= keeps_inputs);
        }
        is_kept
    }

    /// Returns, for each operation, the size of the largest node that is computed after it.
    fn largest_later_sizes(&self, graph: &Graph) -> Vec<usize> {
        let mut sizes = vec![0; self.operations.len()];
        for (index, operation) in self.operations.iter().enumerate().skip(1).rev() {
            let is_computed = operation.action != Action::View;
            let own = if is_computed { trial_size(graph, operation.node) } else { 0 };
            sizes[index - 1] = sizes[index].max(own);
        }
        sizes
    }

    fn may_overwrite_input(&self, graph: &Graph, epilogue: usize) -> bool {
        let function = graph.properties(epilogue).elementwise;
        match self.keep {
            Keep::Wanted => true,
            Keep::ForBackward { .. } => function.is_some_and(|own| !own.gradient_reads_input()),
            Keep::Everything => false,
        }
    }

    /// A gradient lives from the `backward` of the node's last reader to the node's own.
    fn shared_gradient_buffers(
        &self,
        graph: &Graph,
        readers: &[usize],
        streams: bool,
    ) -> Vec<usize> {
        let nodes = &graph.wiring.nodes;
        let mut pool = BufferPool::default();
        // The inputs get no gradient, so they can all name one buffer that stays empty.
        let unused = pool.take(0, 1);
        let mut buffers: Vec<_> =
            nodes.iter().map(|node| node.layer.is_none().then_some(unused)).collect();
        for &node in &self.wanted {
            buffers[node].get_or_insert_with(|| pool.take(trial_size(graph, node), 1));
        }
        for &Operation { node, layer, action, .. } in self.operations.iter().rev() {
            let own = *buffers[node].get_or_insert_with(|| pool.take(trial_size(graph, node), 1));
            // A view that is its source's only reader hands its gradient over without a copy.
            if let (Action::View, &[source]) = (action, &nodes[node].inputs[..])
                && readers[source] == 1
                && buffers[source].is_none()
            {
                buffers[source] = Some(own);
                continue;
            }
            for &input in &nodes[node].inputs {
                buffers[input].get_or_insert_with(|| pool.take(trial_size(graph, input), 1));
            }
            // A frozen weight has no gradient for this one to wait for.
            let is_streamed = graph.properties(node).weight_gradient.is_some()
                && graph.layers[layer].layer.params().first().is_some_and(|own| !own.is_frozen());
            if !(streams && is_streamed) {
                pool.release(own);
            }
        }
        buffers.into_iter().map(|buffer| buffer.unwrap_or(unused)).collect()
    }
}
