//! What a graph's shapes say before any value is computed.

use crate::array::Shape;
use crate::error::Result;
use crate::graph::{Graph, Node};
use crate::layer::Param;

/// Multiplications in matrix products.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub forward: u64,
    pub backward: u64,
}

impl Cost {
    pub fn step(self) -> u64 {
        self.forward.saturating_add(self.backward)
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |total, cost| Self {
            forward: total.forward.saturating_add(cost.forward),
            backward: total.backward.saturating_add(cost.backward),
        })
    }
}

impl Graph {
    /// Returns the shape of every node for a batch of this size, with the trial extent on free axes.
    pub fn trial_shapes(&self, rows: usize) -> Result<Vec<Shape>> {
        self.shapes_for(rows, &self.wiring.trial_extents)
    }

    /// Returns the shape of every node for so many rows, and an extent for each free axis.
    pub(crate) fn shapes_for(&self, rows: usize, extents: &[usize]) -> Result<Vec<Shape>> {
        let shapes = self.wiring.input_shapes(rows, extents)?;
        self.shapes_from(|input| Ok(shapes[self.wiring.inputs[input].node]))
    }

    /// Returns the shape of every node, given that of each input.
    pub fn shapes_from(&self, input_shape: impl Fn(usize) -> Result<Shape>) -> Result<Vec<Shape>> {
        let nodes = &self.wiring.nodes;
        let mut operands = Vec::new();
        let mut shapes = vec![Shape::default(); nodes.len()];
        for (index, input) in self.wiring.inputs.iter().enumerate() {
            shapes[input.node] = input_shape(index)?;
        }
        for (index, node) in nodes.iter().enumerate() {
            let Some(named) = self.layer_of(node) else { continue };
            node.gather_shapes(&shapes, &mut operands);
            shapes[index] =
                named.layer.output_shape(&operands).map_err(|error| error.within(named))?;
        }
        Ok(shapes)
    }

    /// Returns what each node costs in a training step on these shapes.
    pub fn costs(&self, shapes: &[Shape]) -> Vec<Cost> {
        let mut wanted = Vec::new();
        let mut operands = Vec::new();
        let cost = |node: &Node| {
            wanted.push(self.wants_gradient(node, |input| wanted[input]));
            node.gather_shapes(shapes, &mut operands);
            let forward =
                self.layer_of(node).map_or(0, |named| named.layer.multiplications(&operands));
            self.cost(node, forward, |input| wanted[input])
        };
        self.wiring.nodes.iter().map(cost).collect()
    }

    /// Each operand that wants a gradient costs a product the size of the forward one.
    pub(crate) fn cost(&self, node: &Node, forward: u64, wanted: impl Fn(usize) -> bool) -> Cost {
        let Some(named) = self.layer_of(node).filter(|_| forward > 0) else {
            return Cost::default();
        };
        let weight = named.layer.params().first().is_some_and(Param::is_trainable);
        let inputs = node.inputs.iter().filter(|&&input| wanted(input)).count();
        Cost { forward, backward: forward.saturating_mul(inputs as u64 + u64::from(weight)) }
    }

    /// Tells whether a layer's node has a gradient to compute, given which earlier nodes want theirs.
    pub(crate) fn wants_gradient(&self, node: &Node, wanted: impl Fn(usize) -> bool) -> bool {
        self.layer_of(node).is_some_and(|named| {
            named.layer.params().iter().any(Param::is_trainable)
                || node.inputs.iter().any(|&input| wanted(input))
                    && named.layer.properties().passes_gradient
        })
    }
}

impl Node {
    /// Fills `operands` with the shapes of this node's inputs.
    pub(crate) fn gather_shapes(&self, shapes: &[Shape], operands: &mut Vec<Shape>) {
        operands.clear();
        operands.extend(self.inputs.iter().map(|&input| shapes[input]));
    }
}
