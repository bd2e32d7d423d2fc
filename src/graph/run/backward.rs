//! The backward sweep, and the weight gradients that wait until it has ended.

use std::sync::Arc;

use super::executor::{Executor, Stopwatch, Values};
use super::supply::Supply;
use crate::blas::{Matrix, Product};
use crate::error::Result;
use crate::graph::plan::{Action, Keep, Operation, Slot};
use crate::graph::{Cost, Graph, StreamedGradient};
use crate::kernels::first_non_finite;
use crate::layer::{Backward, Mode, Operands, Sinks};
use crate::memory::Sink;
use crate::param::{Gradients, ParamGradient, Storage};

impl Graph {
    /// Makes `gradients` an empty set for this graph's parameters, with room for each that
    /// `is_stored`.
    pub fn start_gradients(
        &self,
        gradients: &mut Gradients,
        is_stored: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let names = &self.wiring.param_names;
        if !Arc::ptr_eq(&gradients.names, names) {
            gradients.names = Arc::clone(names);
        }
        gradients.params.resize_with(names.len(), ParamGradient::default);
        gradients.clear();
        for (index, (gradient, param)) in gradients.params.iter_mut().zip(self.params()).enumerate()
        {
            let storage = match is_stored(index) {
                true if self.wiring.is_table[index] => Storage::Rows,
                true => Storage::Whole,
                false => Storage::None,
            };
            gradient.reset_for(&names[index], param, storage)?;
        }
        Ok(())
    }
}

impl Executor {
    /// Marks the nodes whose gradients lead to a trainable parameter or, if asked, to an input.
    pub fn start_backward(&mut self, graph: &Graph, input_gradients: bool) {
        self.gradients.clear();
        if self.plans[0].keep == Keep::Everything {
            self.gradient_copies.reset(graph.wiring.nodes.len());
        }
        for (node, &buffer) in graph.wiring.nodes.iter().zip(&self.plans[0].gradient_buffers) {
            let is_wanted = match node.layer {
                None => input_gradients,
                Some(_) => graph.wants_gradient(node, |input| self.gradients.is_wanted(input)),
            };
            self.gradients.push(buffer, is_wanted);
        }
    }

    /// Returns the place for the gradient of an output's node, unless nothing before it wants one.
    pub fn seed(&mut self, graph: &Graph, node: usize) -> Result<Option<Sink<'_>>> {
        let len = self.plans[0].shape(node).elements();
        self.gradients.reserve(node, len, &graph.wiring.nodes[node])?;
        Ok(self.gradients.sink(node))
    }

    /// Carries the seeded gradients back, and adds to those of the parameters.
    pub fn backward(
        &mut self,
        graph: &Graph,
        supply: &dyn Supply,
        mode: &Mode,
        params: &mut [ParamGradient],
    ) -> Result<()> {
        self.pack_seeds(graph)?;
        let plan = &self.plans[0];
        let nodes = &graph.wiring.nodes;
        let packing = &self.packing;
        let blobs =
            &Values { plan, buffers: &self.buffers, packing, layers: &graph.layers, supply };
        for &Operation { node: index, layer, action, .. } in plan.operations.iter().rev() {
            let named = &graph.layers[layer];
            let inputs = &nodes[index].inputs[..];
            let output = blobs.stored(index);
            let params = &mut params[graph.wiring.params_of[layer].clone()];
            let saved = &mut self.saved[plan.saved_place(index)];
            if output.shape.contains(&0) {
                continue;
            }
            if self.gradients.written(index).is_none() {
                let observes = mode.training && plan.saved_place(index) > 0;
                if observes && let Some(statistics) = named.layer.properties().statistics {
                    let mut sinks = Sinks { inputs: &[], nodes: &mut self.gradients, params };
                    statistics.observe(output.shape, saved, &mut sinks);
                }
                continue;
            }
            if let (Action::View, &[source]) = (action, inputs)
                && self.gradients.hand_over(index, source)
            {
                continue;
            }
            for &input in inputs {
                self.gradients.reserve(
                    input,
                    packing.stored_shape(plan, input).elements(),
                    &nodes[input],
                )?;
            }
            let outcome = self.gradients.while_reading(index, |output_gradient, nodes| {
                let node = Operands { blobs, index, inputs, mode };
                let sinks = Sinks { inputs, nodes, params };
                let scratch = &mut self.scratch;
                let mut pass = Backward { node, output, output_gradient, saved, scratch, sinks };
                self.stopwatch.time(index, Stopwatch::BACKWARD, || named.layer.backward(&mut pass))
            });
            outcome.map_err(|error| error.within(named))?;
        }
        Ok(())
    }

    /// Counts the multiplications of both sweeps, after [`start_backward`](Self::start_backward).
    pub fn step_cost(&self, graph: &Graph) -> Cost {
        let cost = |operation: &Operation| {
            let node = &graph.wiring.nodes[operation.node];
            let forward =
                self.packing.real_share(&self.plans[0], operation.node, operation.multiplications);
            graph.cost(node, forward, |input| self.gradients.is_wanted(input))
        };
        self.plans[0].operations.iter().map(cost).sum()
    }

    /// Returns the product that is a streamed gradient, if a gradient reached its node.
    pub fn streamed_product<'a>(
        &'a self,
        streamed: StreamedGradient,
        supply: &'a dyn Supply,
    ) -> Option<Product<'a>> {
        let plan = &self.plans[0];
        debug_assert!(!matches!(plan.slots[streamed.input], Slot::Weight(_)));
        let dz = Matrix::new(
            self.gradients.written(streamed.node)?,
            self.packing.stored_shape(plan, streamed.node).matrix(),
        );
        Some((streamed.product)(dz, self.values(&[], supply).stored(streamed.input).matrix()))
    }

    /// Tells whether a streamed gradient would be made from a gradient that is not finite. A stored
    /// bias gradient is a sum of that one and is checked anyway, so then there is no need to look.
    pub fn would_stream_non_finite(
        &self,
        streamed: StreamedGradient,
        params: &[ParamGradient],
    ) -> bool {
        streamed.bias.is_none_or(|bias| params[bias].writers == 0)
            && self.gradients.written(streamed.node).and_then(first_non_finite).is_some()
    }
}
