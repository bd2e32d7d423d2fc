//! The values of nodes that depend on no input. The network's own layers compute them.

use std::collections::HashSet;

use ndarray::{ArcArray, IxDyn, array};

use super::{Emitter, readers};
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::{Array, Draft, Id, Op, Weight};
use crate::io::onnx_import::number::Number;
use crate::io::onnx_import::size::{Size, fixed_shape};
use crate::network::Network;

/// What building a node and running it costs of the budget, beside its values.
const NODE_COST: usize = 1024;

impl Draft {
    /// Returns a constant as a parameter. It keeps its initializer's name if it only rearranges that.
    pub fn weight_of(&mut self, id: Id) -> Result<Weight> {
        let node = &self[id];
        if !node.is_constant {
            return Err(Error::invalid(format!(
                "`{}` must be an initializer or a constant, but depends on an input",
                node.name
            )));
        }
        if let Some(weight) = self.rearranged_weight(id) {
            return Ok(weight);
        }
        let needed: Vec<_> = readers(self, &[id]).into_keys().collect();
        let trains = |&id: &Id| match &self[id].op {
            Op::Weight(weight) | Op::Embedding(weight) | Op::Linear { weight, .. } => {
                !weight.is_frozen
            }
            _ => false,
        };
        let is_frozen = !needed.iter().any(trains);
        let name = (node.owns_name && !is_frozen).then(|| node.name.clone());
        for id in needed {
            let values = Size::product(&self[id].shape).fixed().unwrap_or(usize::MAX);
            self.spend(values.saturating_add(NODE_COST))?;
        }
        Ok(Weight { name, values: self.evaluate(id)?, is_frozen })
    }

    /// Returns a finite constant as a list, if it has a value for each place of one axis of `x`, and
    /// broadcasts along all others.
    pub fn vector_along(&mut self, vector: Id, x: Id, axis: usize) -> Result<Option<Weight>> {
        let shape = &self[x].shape;
        let own = &self[vector].shape;
        let own_axis = (axis + own.len()).checked_sub(shape.len());
        let fits = own.len() <= shape.len()
            && own_axis.and_then(|axis| own.get(axis)).is_some_and(|size| {
                *size == shape[axis] && *size == Size::product(own) && !size.is(0)
            });
        if !fits || !self[vector].is_constant {
            return Ok(None);
        }
        let list = self.along(vector, 0, 1)?;
        let weight = self.weight_of(list)?;
        Ok(weight.values.iter().all(|value| value.is_finite()).then_some(weight))
    }

    /// Returns the numbers of a node that an operator takes as a setting.
    pub fn numbers_of(&mut self, id: Id) -> Result<ArcArray<Number, IxDyn>> {
        if let Some(numbers) = self.as_known(id) {
            return Ok(numbers.clone());
        }
        let values = self.weight_of(id)?.values;
        let known = self.reals(values)?;
        self.as_known(known).cloned().ok_or_else(|| Error::invalid("a setting is far too long"))
    }

    /// Views an initializer through at most two reshapes and transposes, without a copy.
    fn rearranged_weight(&self, id: Id) -> Option<Weight> {
        let sources = std::iter::successors(Some(id), |&id| self[id].inputs.first().copied());
        let mut path: Vec<_> = sources.take(3).collect();
        let Op::Weight(mut weight) = self[path.pop()?].op.clone() else { return None };
        for &view in path.iter().rev() {
            weight.values = match &self[view].op {
                Op::Transpose(order) => weight.values.permuted_axes(&order[..]),
                Op::Reshape => {
                    let extents = fixed_shape(&self[view].shape)?;
                    let is_row_major = weight.values.is_standard_layout();
                    weight.values.into_shape_with_order(extents).ok().filter(|_| is_row_major)?
                }
                _ => return None,
            };
        }
        Some(weight)
    }

    fn evaluate(&mut self, id: Id) -> Result<Array> {
        const UNUSED: &str = "unused";
        const RESULT: &str = "constant";
        let mut graph = Network::graph();
        graph.fixed_input(UNUSED, &[1]);
        let names = HashSet::from([UNUSED.to_owned()]);
        let nodes = Emitter::new(self, &mut graph, &[], names).emit(&[id])?;
        graph.output(RESULT, nodes[0]);
        let mut results = graph.build()?.predict_named(&[(UNUSED, &array![0.0_f32])])?;
        Ok(results.remove(RESULT).expect("it is the output").into_shared())
    }
}
