//! Which positions of a batch's sequences matter, so that a pass can leave the others out.

use super::Problem;
use crate::graph::{ALL_STEPS, Graph};
use crate::train::loader::Batch;

/// Nodes that share their positions and whose padding reaches no real position, in all stages together.
pub(super) struct Region {
    nodes: Vec<usize>,
    /// The fields of the inputs and the targets among those nodes.
    inputs: Vec<usize>,
    targets: Vec<usize>,
}

impl Problem<'_> {
    /// Finds the regions that have a `Ragged` input.
    pub(super) fn find_regions(&mut self, graph: &Graph) {
        let wiring = &graph.wiring;
        let inputs: Vec<_> = wiring.inputs.iter().map(|input| input.node).collect();
        let computed: Vec<_> =
            (0..wiring.nodes.len()).filter(|node| !inputs.contains(node)).collect();
        for nodes in graph.packable_regions(&inputs, &computed) {
            let targets = 0..self.target_nodes.len();
            let targets = targets.filter(|&target| nodes.contains(&self.target_nodes[target]));
            let region = Region {
                inputs: (0..inputs.len()).filter(|&input| nodes.contains(&inputs[input])).collect(),
                targets: targets.map(|target| self.loader.target_field(target)).collect(),
                nodes,
            };
            if region.inputs.iter().any(|&field| self.loader.fields[field].lengths().is_some()) {
                self.regions.push(region);
            }
        }
    }

    /// Counts the positions of a node that matter for one place in a batch, which holds these rows.
    pub(super) fn real_length(
        &self,
        batch: &Batch,
        rows: &[u32],
        node: usize,
        place: usize,
    ) -> usize {
        let Some(region) = self.regions.iter().find(|region| region.nodes.contains(&node)) else {
            return ALL_STEPS;
        };
        let row = rows[place] as usize;
        let of_target = |&field: &usize| {
            self.loader.fields[field].lengths().map_or(ALL_STEPS, |own| own.of(row))
        };
        // Padding is zeros, whether it came from a `Ragged` or from a default, until an augmentation
        // writes there.
        let of_input = |&field: &usize| {
            let gathered = &batch.fields[field];
            let values = gathered.rows(&(place..place + 1));
            let last = values.iter().rposition(|&value| value != 0.0);
            let written = last.map_or(0, |last| last / gathered.example.examples().1 + 1);
            written.max(self.loader.fields[field].lengths().map_or(0, |own| own.of(row)))
        };
        let positions =
            region.inputs.iter().map(of_input).chain(region.targets.iter().map(of_target));
        positions.max().unwrap_or(ALL_STEPS)
    }
}
