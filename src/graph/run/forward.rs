//! The forward sweep.

use super::executor::{Executor, Stopwatch, Values};
use super::supply::Supply;
use crate::error::Result;
use crate::graph::Graph;
use crate::graph::fusions::FoldedNodes;
use crate::graph::plan::{Action, Keep, Operation, Slot};
use crate::layer::{Cache, Caches, Folds, Forward, Mode, Operands};
use crate::memory::{Buffer, lengthen};

/// The buffers that one operation writes.
struct Outputs<'a> {
    own: &'a mut Buffer,
    /// That of the epilogue, unless it overwrites the operation's own.
    epilogue: Option<&'a mut Buffer>,
}

impl Executor {
    /// Runs the current plan, whose shapes must have been fitted to the supplied arrays.
    #[inline]
    pub fn forward(&mut self, graph: &Graph, supply: &dyn Supply, mode: &Mode) -> Result<()> {
        self.packing.clear();
        self.sweep(graph, supply, mode, None)
    }

    /// Runs the operations of the current plan, on nodes that are packed as the executor's packing says.
    pub(super) fn sweep(
        &mut self,
        graph: &Graph,
        supply: &dyn Supply,
        mode: &Mode,
        mut caches: Option<&mut [Cache]>,
    ) -> Result<()> {
        graph.check_params()?;
        let plan = &self.plans[0];
        lengthen(&mut self.buffers, plan.buffers);
        lengthen(&mut self.saved, if plan.keep == Keep::Wanted { 1 } else { 1 + plan.slots.len() });
        if plan.keep == Keep::Everything {
            self.value_copies.reset(plan.slots.len());
        }
        for index in 0..plan.operations.len() {
            let operation = self.plans[0].operations[index];
            let Action::Compute { epilogue } = operation.action else { continue };
            self.interruption.check()?;
            // The outputs leave the executor for the operation, so that it can read all other buffers.
            let own = self.buffer_of(operation.node);
            let next = epilogue.map(|node| self.buffer_of(node)).filter(|&next| next != own);
            let mut output = std::mem::take(&mut self.buffers[own]);
            let mut next_output = next.map(|next| std::mem::take(&mut self.buffers[next]));
            let outputs = Outputs { own: &mut output, epilogue: next_output.as_mut() };
            let caches = caches.as_mut().map(|caches| Caches::new(caches, operation.node));
            let outcome = self.compute(graph, supply, mode, operation, outputs, caches);
            self.buffers[own] = output;
            if let Some((next, output)) = next.zip(next_output) {
                self.buffers[next] = output;
            }
            outcome?;
        }
        Ok(())
    }

    #[inline]
    fn buffer_of(&self, node: usize) -> usize {
        match self.plans[0].slots[node] {
            Slot::Buffer(buffer) => buffer,
            _ => unreachable!("a computed node has a buffer"),
        }
    }

    #[inline]
    fn compute(
        &mut self,
        graph: &Graph,
        supply: &dyn Supply,
        mode: &Mode,
        operation: Operation,
        outputs: Outputs<'_>,
        caches: Option<Caches<'_>>,
    ) -> Result<()> {
        let Action::Compute { epilogue } = operation.action else { return Ok(()) };
        let plan = &self.plans[0];
        let packing = &self.packing;
        let nodes = &graph.wiring.nodes;
        let node = &nodes[operation.node];
        let named = &graph.layers[operation.layer];
        let shape = packing.stored_shape(plan, operation.node);
        let output = outputs.own.resize(shape.elements(), node)?;
        let epilogue_output = match epilogue.zip(outputs.epilogue) {
            Some((next, buffer)) => Some(buffer.resize(output.len(), &nodes[next])?),
            None => None,
        };
        if output.is_empty() {
            return Ok(());
        }
        let blobs =
            &Values { plan, buffers: &self.buffers, packing, layers: &graph.layers, supply };
        let FoldedNodes { normalization, residual } = operation.folded;
        let mut pass = Forward {
            node: Operands { blobs, index: operation.node, inputs: &node.inputs, mode },
            shape,
            output,
            saved: &mut self.saved[plan.saved_place(operation.node)],
            scratch: &mut self.scratch,
            caches,
            folds: Folds {
                normalization: normalization.and_then(|node| graph.properties(node).normalization),
                residual: residual.map(|node| blobs.stored(node).values),
            },
            epilogue: epilogue.and_then(|next| graph.properties(next).elementwise),
            epilogue_output,
        };
        let outcome = self
            .stopwatch
            .time(operation.node, Stopwatch::FORWARD, || named.layer.forward(&mut pass));
        outcome.map_err(|error| packing.locate(graph, plan, operation.node, error).within(named))
    }
}
