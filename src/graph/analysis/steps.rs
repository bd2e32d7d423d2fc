//! How nodes treat the steps of sequences, and the route for sequences that arrive bit by bit.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::{BatchUse, Graph};
use crate::layer::{Stepping, View};

/// How a graph gets from new steps to the output of the last one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    /// The last nodes that are computed for every step. The nodes after them need only the last.
    pub trunk_ends: Vec<usize>,
    /// The most steps that the graph has positions for.
    pub max_steps: usize,
    /// The nodes that the steps read but do not change, which are computed once for each sequence.
    pub kept: Vec<usize>,
}

impl Graph {
    /// Tells whether a node is a batch of sequences of any length.
    pub(crate) fn has_steps(&self, node: usize) -> bool {
        let node = &self.wiring.nodes[node];
        node.batch_use == BatchUse::RowsApart && node.pattern.is_free(1)
    }

    /// Returns what a node's layer declares about its steps, if the shapes around it bear that out.
    pub(crate) fn stepping(&self, index: usize) -> Stepping {
        let nodes = &self.wiring.nodes;
        let node = &nodes[index];
        let reads_steps = node.batch_use == BatchUse::RowsApart
            && node.inputs.iter().any(|&input| self.has_steps(input));
        let Some(named) = self.layer_of(node).filter(|_| reads_steps) else {
            return Stepping::Mixed;
        };
        let shapes: Vec<_> = node.inputs.iter().map(|&input| nodes[input].pattern.sample).collect();
        // An operand with one row for each sequence would have to be repeated for each of its steps.
        let fits_any_step = |&input: &usize| {
            let is_shared = nodes[input].batch_use == BatchUse::Unbatched;
            self.has_steps(input) || is_shared && !nodes[input].pattern.has_free_axes()
        };
        let stepping = named.layer.stepping(&shapes);
        let is_borne_out = match stepping {
            Stepping::Alone => {
                self.has_steps(index)
                    && node.inputs.iter().all(fits_any_step)
                    && !self.may_regroup_steps(index)
            }
            Stepping::Cached | Stepping::BothWays | Stepping::Across => {
                self.has_steps(index) && self.has_steps(node.inputs[0])
            }
            Stepping::Pooled | Stepping::First | Stepping::Mixed => self.has_steps(node.inputs[0]),
        };
        if is_borne_out { stepping } else { Stepping::Mixed }
    }

    /// Finds the route to a node, unless some layer before it cannot take its steps bit by bit. The
    /// `fixed` input nodes are known from the start of a sequence, and the others bring its steps.
    pub fn route_to(&self, output: usize, fixed: &[usize]) -> Result<Route> {
        let nodes = &self.wiring.nodes;
        let mut advances = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let brings_steps = node.layer.is_none() && !fixed.contains(&index);
            advances.push(brings_steps || node.inputs.iter().any(|&input| advances[input]));
        }
        if !advances[output] {
            return Err(Error::invalid("the output does not depend on the steps of the sequence"));
        }

        let mut needed = vec![false; nodes.len()];
        let mut needs_every_step = vec![false; nodes.len()];
        let mut route = Route { trunk_ends: vec![output], max_steps: usize::MAX, kept: Vec::new() };
        needed[output] = true;
        for (index, node) in nodes.iter().enumerate().rev() {
            if !needed[index] {
                continue;
            }
            // All sequences of a call share a node without rows, so none of them can keep it.
            if node.batch_use == BatchUse::Unbatched {
                if node.layer.is_none() {
                    return Err(Error::invalid(format!(
                        "input `{}` has no batch axis, so the steps of a sequence cannot read it",
                        node.name
                    )));
                }
                node.inputs.iter().for_each(|&input| needed[input] = true);
                continue;
            }
            if !advances[index] {
                route.kept.push(index);
                continue;
            }
            let Some(named) = self.layer_of(node) else { continue };
            let stepping = self.stepping(index);
            if !self.can_advance(index, stepping, &advances) {
                return Err(Error::invalid(format!(
                    "{named} is not known to look only at earlier steps, so no cache can stand in for them"
                )));
            }
            let limit = named.layer.properties().max_steps;
            route.max_steps = route.max_steps.min(limit.unwrap_or(usize::MAX));
            node.inputs.iter().for_each(|&input| needed[input] = true);
            let sources = node.inputs.iter().copied().filter(|&input| advances[input]);
            let follows_layers = sources.clone().all(|source| nodes[source].layer.is_some());
            if stepping == Stepping::Alone && follows_layers && !needs_every_step[index] {
                route.trunk_ends.retain(|&end| end != index);
                route.trunk_ends.extend(sources);
            } else {
                sources.for_each(|source| needs_every_step[source] = true);
            }
        }
        route.trunk_ends.sort_unstable();
        route.trunk_ends.dedup();
        Ok(route)
    }

    /// Tells whether a node can be computed for new steps alone, given which nodes bring new steps.
    fn can_advance(&self, node: usize, stepping: Stepping, advances: &[bool]) -> bool {
        let mut inputs = self.wiring.nodes[node].inputs.iter().copied();
        match stepping {
            Stepping::Alone | Stepping::Cached => {
                inputs.all(|input| advances[input] == self.has_steps(input))
            }
            Stepping::Across => inputs.skip(1).all(|input| !advances[input]),
            _ => false,
        }
    }

    /// Tells whether a node is a view that merges a second free axis into another. Its steps may then
    /// be those of its input in the sample's shape, and not in others.
    fn may_regroup_steps(&self, node: usize) -> bool {
        let nodes = &self.wiring.nodes;
        let free_axes = |node: usize| {
            nodes[node].pattern.extents().skip(2).filter(|&extent| extent == Shape::ANY).count()
        };
        self.view(node, false) == Some(View::Input)
            && free_axes(nodes[node].inputs[0]) != free_axes(node)
    }
}
