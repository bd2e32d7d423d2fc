//! Running a batch of sequences without their padding.
//!
//! A plan's shapes are always the padded (B, T, …), and so are the arrays that a caller supplies and
//! reads. In between, a packed node holds only the N real steps of all sequences, as (N, 1, …).

use super::supply::Supply;
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::graph::plan::Plan;
use crate::layer::Stepping;
use crate::memory::{Buffer, lengthen};
use crate::threads::Borders;

/// Counts, for a supplied or wanted node and one of its rows, the steps that matter to the caller.
/// A supplied mask must be 0 after them.
pub(crate) type RealSteps<'a> = &'a dyn Fn(usize, usize) -> usize;

/// The count of real steps in a row that has no padding.
pub(crate) const ALL_STEPS: usize = usize::MAX;

#[derive(Clone, Copy, Debug)]
pub(super) struct PackedNode {
    pub region: usize,
    shape: Shape,
}

/// How the last forward sweep was packed.
#[derive(Clone, Debug, Default)]
pub(super) struct Packing {
    /// It has an entry for each node, or none if nothing is packed.
    pub nodes: Vec<Option<PackedNode>>,
    /// For each region, the first row of each sequence and then the number of all rows.
    pub starts: Vec<Vec<usize>>,
    /// The packed copy of each supplied array.
    pub supplied: Vec<Buffer>,
    /// The padded copy of each wanted node.
    pub wanted: Vec<Buffer>,
}

impl Packing {
    #[inline]
    pub fn clear(&mut self) {
        self.nodes.clear();
    }

    /// Returns the shape of a node, if it is packed.
    #[inline]
    pub fn shape(&self, node: usize) -> Option<&Shape> {
        self.nodes.get(node)?.as_ref().map(|packed| &packed.shape)
    }

    /// Returns the shape in which the layers see a node.
    #[inline]
    pub fn stored_shape<'a>(&'a self, plan: &'a Plan, node: usize) -> &'a Shape {
        self.shape(node).unwrap_or_else(|| plan.shape(node))
    }

    /// Returns the rows of each sequence of a node, if it is packed.
    #[inline]
    pub fn borders(&self, node: usize) -> Option<Borders<'_>> {
        let packed = self.nodes.get(node)?.as_ref()?;
        Some(Borders::Listed(&self.starts[packed.region]))
    }

    pub fn supplied(&self, array: usize) -> &[f32] {
        self.supplied[array].values()
    }

    /// Returns the padded copy of a wanted node, if it is packed.
    #[inline]
    pub fn padded(&self, node: usize) -> Option<&[f32]> {
        self.shape(node).map(|_| self.wanted[node].values())
    }

    /// Packs each region that has padding, with copies of its supplied arrays.
    pub fn pack(
        &mut self,
        plan: &Plan,
        supply: &dyn Supply,
        real_steps: RealSteps<'_>,
    ) -> Result<()> {
        self.clear();
        lengthen(&mut self.starts, plan.packable.len());
        for (region, nodes) in plan.packable.iter().enumerate() {
            let starts = &mut self.starts[region];
            if !find_borders(plan, nodes, real_steps, starts) {
                continue;
            }
            let borders = Borders::Listed(starts);
            lengthen(&mut self.nodes, plan.slots.len());
            for &node in nodes {
                let shape = Shape::joined(&[borders.all_rows(), 1], &plan.shape(node)[2..])?;
                self.nodes[node] = Some(PackedNode { region, shape });
            }
            lengthen(&mut self.supplied, plan.supplied.len());
            for (array, &node) in plan.supplied.iter().enumerate() {
                if !nodes.contains(&node) {
                    continue;
                }
                let shape = plan.shape(node);
                let step_len = shape.step_len();
                let len = borders.all_rows() * step_len;
                let packed = self.supplied[array].resize(len, "a packed input")?;
                let examples = supply.values(array).chunks_exact(shape.examples().1);
                for (rows, example) in borders.iter().zip(examples) {
                    let real = &example[..rows.len() * step_len];
                    packed[rows.start * step_len..rows.end * step_len].copy_from_slice(real);
                }
            }
        }
        Ok(())
    }

    /// Turns the place of a bad value among packed steps into its place in the padded batch. A layer
    /// that knows the borders has done so itself.
    #[cold]
    pub fn locate(&self, graph: &Graph, plan: &Plan, node: usize, mut error: Error) -> Error {
        if let Error::Value { row, column, .. } = &mut error
            && let Some(borders) = self.borders(node)
            && graph.stepping(node) == Stepping::Alone
        {
            let (sequence, step) = borders.locate(*row);
            *row = sequence;
            *column += step * plan.shape(graph.wiring.nodes[node].inputs[0]).step_len();
        }
        error
    }

    /// Returns the part of a node's padded work that falls on real steps.
    pub fn real_share(&self, plan: &Plan, node: usize, work: u64) -> u64 {
        let Some(packed) = self.shape(node) else { return work };
        let padded = plan.shape(node);
        (u128::from(work) * packed[0] as u128 / (padded[0] * padded[1]) as u128) as u64
    }
}

/// Writes the borders of a region's sequences, and tells whether they leave any padding out. Each
/// keeps its first step, even if that is padding.
fn find_borders(
    plan: &Plan,
    nodes: &[usize],
    real_steps: RealSteps<'_>,
    starts: &mut Vec<usize>,
) -> bool {
    let batch = &plan.shape(nodes[0])[..2];
    starts.clear();
    starts.resize(batch[0] + 1, 0);
    for &node in plan.supplied.iter().chain(&plan.wanted).filter(|node| nodes.contains(node)) {
        if !plan.shape(node).starts_with(batch) {
            return false;
        }
        for (row, length) in starts[1..].iter_mut().enumerate() {
            *length = real_steps(node, row).min(batch[1]).max(*length).max(1);
        }
    }
    // So far these are the lengths.
    for row in 1..starts.len() {
        starts[row] += starts[row - 1];
    }
    let is_alike = |&node: &usize| plan.shape(node).starts_with(batch);
    starts[batch[0]] < batch[0] * batch[1] && nodes.iter().all(is_alike)
}
