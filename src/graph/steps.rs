//! Running a graph on a sequence that arrives a few steps at a time.

use super::{BatchUse, Graph};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{Stepping, View};

/// How a graph gets from new steps to the output of the last one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    /// The last node that is computed for every step. The nodes after it need only the last.
    pub trunk: usize,
    /// The most steps that the graph has positions for.
    pub max_steps: usize,
}

impl Graph {
    /// Finds the route to a node, unless some layer before it cannot take its steps bit by bit.
    pub fn route_to(&self, output: usize) -> Result<Route> {
        let nodes = &self.wiring.nodes;
        let has_steps = |&&node: &&usize| nodes[node].batch_use != BatchUse::Unbatched;
        let (mut needed, mut shapes) = (vec![false; nodes.len()], Vec::new());
        let mut route = Route { trunk: output, max_steps: usize::MAX };
        needed[output] = true;
        for (index, node) in nodes.iter().enumerate().rev() {
            let Some(named) = self.layer_of(node).filter(|_| needed[index]) else { continue };
            shapes.clear();
            shapes.extend(node.inputs.iter().map(|&input| nodes[input].pattern.sample));
            let keeps_steps = node.batch_use == BatchUse::RowsApart
                && node.pattern.is_free(1)
                && !self.may_regroup_steps(index);
            let layer = named.built_in().filter(|_| keeps_steps);
            let stepping = layer.map_or(Stepping::Mixed, |layer| layer.stepping(&shapes));
            if stepping == Stepping::Mixed {
                return Err(Error::invalid(format!(
                    "{named} is not known to look only at earlier steps, so no cache can stand in for them"
                )));
            }
            let limit = layer.and_then(|layer| layer.max_steps());
            route.max_steps = route.max_steps.min(limit.unwrap_or(usize::MAX));
            let mut sources = node.inputs.iter().filter(has_steps);
            sources.clone().for_each(|&source| needed[source] = true);
            if let (Some(&source), None) = (sources.next(), sources.next())
                && (index, stepping) == (route.trunk, Stepping::Alone)
                && nodes[source].layer.is_some()
            {
                route.trunk = source;
            }
        }
        Ok(route)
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
