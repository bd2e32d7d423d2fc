//! Sweeps over packed sequences, and the padding that the caller sees around them.

use super::executor::Executor;
use super::packing::{PackedNode, Packing, RealSteps};
use super::supply::Supply;
use crate::error::Result;
use crate::graph::Graph;
use crate::graph::plan::Slot;
use crate::layer::{Cache, Mode};
use crate::memory::lengthen;
use crate::threads::Borders;

impl Executor {
    /// Runs the current plan as [`forward`](Self::forward) does, but computes nothing for padding
    /// where that changes no real step.
    #[inline]
    pub fn forward_packed(
        &mut self,
        graph: &Graph,
        supply: &dyn Supply,
        mode: &Mode,
        real_steps: RealSteps<'_>,
    ) -> Result<()> {
        if self.plans[0].packable.is_empty() {
            return self.forward(graph, supply, mode);
        }
        self.packing.pack(&self.plans[0], supply, real_steps)?;
        self.sweep(graph, supply, mode, None)?;
        self.pad_wanted()
    }

    /// Runs the current plan on steps that follow those in each row's cache, and appends to the
    /// caches' lists. The wanted nodes stay packed, for [`Values::stored`](crate::graph::Values::stored).
    pub fn forward_cached(
        &mut self,
        graph: &Graph,
        supply: &dyn Supply,
        mode: &Mode,
        real_steps: RealSteps<'_>,
        caches: &mut [Cache],
    ) -> Result<()> {
        self.packing.pack(&self.plans[0], supply, real_steps)?;
        self.sweep(graph, supply, mode, Some(caches))
    }

    /// Makes a padded copy of each wanted node that is packed. The padding repeats the last real step,
    /// so that it holds no value which the node could not have, such as a probability of 0.
    fn pad_wanted(&mut self) -> Result<()> {
        let plan = &self.plans[0];
        let Packing { nodes, starts, supplied, wanted } = &mut self.packing;
        for &node in &plan.wanted {
            let Some(PackedNode { region, .. }) = nodes.get(node).copied().flatten() else {
                continue;
            };
            let packed = match plan.slots[node] {
                Slot::Buffer(buffer) => self.buffers[buffer].values(),
                Slot::Supplied(array) => supplied[array].values(),
                _ => unreachable!("a node with steps is computed or supplied"),
            };
            let shape = plan.shape(node);
            let step_len = shape.step_len();
            lengthen(wanted, node + 1);
            let padded = wanted[node].resize(shape.elements(), "a padded output")?;
            let examples = padded.chunks_exact_mut(shape.examples().1);
            for (rows, example) in Borders::Listed(&starts[region]).iter().zip(examples) {
                for (row, step) in (rows.start..).zip(example.chunks_exact_mut(step_len)) {
                    step.copy_from_slice(&packed[row.min(rows.end - 1) * step_len..][..step_len]);
                }
            }
        }
        Ok(())
    }

    /// Packs the gradients that the caller has seeded, which are padded as the wanted nodes were.
    pub(super) fn pack_seeds(&mut self, graph: &Graph) -> Result<()> {
        let plan = &self.plans[0];
        for &node in &plan.wanted {
            let Some(borders) = self.packing.borders(node) else { continue };
            let shape = plan.shape(node);
            // A node that is wanted twice has been packed the first time.
            let seed = self.gradients.written_mut(node);
            let Some(seed) = seed.filter(|seed| seed.len() == shape.elements()) else { continue };
            let step_len = shape.step_len();
            for (sequence, rows) in borders.iter().enumerate() {
                let start = sequence * shape.examples().1;
                seed.copy_within(start..start + rows.len() * step_len, rows.start * step_len);
            }
            let len = borders.all_rows() * step_len;
            self.gradients.reserve(node, len, &graph.wiring.nodes[node])?;
        }
        Ok(())
    }
}
