//! Which nodes can do without the padding of their sequences.
//!
//! Nodes that share their steps form a region, such as an encoder or a decoder. A region can be
//! packed if no layer lets its padding reach a real step.

use std::collections::BTreeMap;

use super::Plan;
use super::regions::Regions;
use crate::graph::Graph;
use crate::layer::{Layout, Stepping};

impl Graph {
    /// Lists the nodes of each region that can be packed, when some are computed from others.
    pub fn packable_regions(&self, supplied: &[usize], computed: &[usize]) -> Vec<Vec<usize>> {
        let nodes = &self.wiring.nodes;
        let mut regions = Regions::new(nodes.len());
        let mut padded = Vec::new();
        for &node in computed {
            let stepping = self.stepping(node);
            let mut inputs = nodes[node].inputs.clone();
            inputs.retain(|&input| self.has_steps(input));
            match stepping {
                Stepping::Mixed => padded.extend(inputs.iter().chain([&node])),
                Stepping::Pooled | Stepping::First => padded.push(node),
                Stepping::Across => regions.join(node, inputs.remove(0)),
                Stepping::Alone | Stepping::Cached | Stepping::BothWays => {
                    regions.join(node, inputs[0]);
                }
            }
            inputs.iter().for_each(|&input| regions.join(inputs[0], input));

            // Only a supplied mask is known to be 0 on the steps that packing leaves out.
            let is_masked = || self.mask_of(node).is_some_and(|mask| supplied.contains(&mask));
            let sees_later_steps =
                matches!(stepping, Stepping::BothWays | Stepping::Across | Stepping::Pooled);
            if sees_later_steps && !is_masked() {
                padded.extend(inputs);
            }
        }

        let mut members = BTreeMap::<_, Vec<_>>::new();
        for &node in supplied.iter().chain(computed).filter(|&&node| self.has_steps(node)) {
            members.entry(regions.of(node)).or_default().push(node);
        }
        for node in padded {
            members.remove(&regions.of(node));
        }
        members.into_values().collect()
    }
}

impl Plan {
    /// Finds the regions that this plan can pack. The layouts must have been chosen.
    pub(super) fn find_packable(&mut self, graph: &Graph) {
        if !graph.wiring.has_free_axes() {
            return;
        }
        let mut supplied = self.supplied.clone();
        supplied.retain(|&node| self.needs(node));
        let computed: Vec<_> = self.operations.iter().map(|operation| operation.node).collect();
        self.packable = graph.packable_regions(&supplied, &computed);
        // Dropout draws in the order of memory, which packing would change for channels that lie last.
        if self.training {
            let is_standard = |&node: &usize| self.layouts[node] == Layout::Standard;
            self.packable.retain(|nodes| nodes.iter().all(is_standard));
        }
    }
}
