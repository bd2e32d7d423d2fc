//! The passes of a training step, from the gathered rows to the gradients.

use std::ops::Range;

use super::seed::seed;
use super::stages::head::{Head, HeadLoss};
use super::{Problem, StepMemory};
use crate::error::Result;
use crate::graph::Graph;
use crate::layer::Mode;
use crate::loss::reciprocal;
use crate::train::batching::Batching;
use crate::train::objective::{Elapsed, Term};

/// One term of the loss, in one pass.
#[derive(Clone, Copy)]
struct TermPass<'a> {
    term: &'a Term<'a>,
    /// The places of its rows in the batch.
    places: &'a Range<usize>,
    mode: &'a Mode,
    /// The factor on the gradient of the term's sum.
    scale: f32,
}

impl Problem<'_> {
    /// Adds the gradient of the gathered rows' mean loss to the memory's, with a pass for each batch.
    pub fn learn(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        batching: Batching,
        mode: Mode,
        elapsed: Elapsed,
    ) -> Result<()> {
        for places in batching.batches(memory.rows.len()) {
            let mode = Mode { first_row: mode.first_row + places.start, ..mode };
            self.forward(graph, memory, &places, &mode)?;
            memory.executor.start_backward(graph, false);
            memory.multiplications =
                memory.multiplications.saturating_add(memory.executor.step_cost(graph).step());
            for (index, term) in self.terms.iter().enumerate() {
                let factor = term.objective.factor_after(elapsed)?;
                let share = reciprocal(memory.losses[index].denominator);
                let scale = (f64::from(term.objective.weight) * factor * share) as f32;
                let pass = TermPass { term, places: &places, mode: &mode, scale };
                let sum = match self.stages.heads[term.target] {
                    Some(head) => self.seed_through_head(graph, memory, head, pass)?,
                    None => self.seed_output(graph, memory, pass)?,
                };
                memory.losses[index].sum += factor * sum;
                memory.plain_sums[index] += sum;
            }
            let inputs = self.body_inputs(&memory.batch, &memory.stem, &places);
            memory.executor.backward(graph, &inputs, &mode, &mut memory.gradients.params)?;
        }
        Ok(())
    }

    /// Returns the sum of a term, and adds its gradient to that of the output.
    fn seed_output(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        pass: TermPass<'_>,
    ) -> Result<f64> {
        let sum = self.loss_sum(graph, memory, pass.term, pass.places)?;
        if let Some(sink) = memory.executor.seed(graph, self.target_nodes[pass.term.target])? {
            seed(self.threads, sink, memory.loss_gradient.values(), pass.scale);
        }
        Ok(sum)
    }

    /// Returns the sum of a term whose output is a head's, and adds its gradient to those of the
    /// head's parameters and input.
    fn seed_through_head(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        head: Head,
        pass: TermPass<'_>,
    ) -> Result<f64> {
        let StepMemory { executor, batch, stem, target_rows, head_gradient, .. } = memory;
        let inputs = self.body_inputs(batch, stem, pass.places);
        let features = executor.values(&graph.layers, &inputs).of(head.input);
        let loss = HeadLoss {
            loss: &*pass.term.objective.loss,
            targets: self.targets(executor, batch, pass.term, pass.places, target_rows)?,
            scale: pass.scale,
            features,
        };
        let slope =
            head_gradient.resize(features.values.len(), "the gradient of a head's input")?;
        slope.fill(0.0);
        let params = &mut memory.gradients.params;
        let outcome = head.learn(graph, &mut memory.head, &loss, pass.mode, params, slope)?;
        memory.multiplications = memory.multiplications.saturating_add(outcome.multiplications);
        if let Some(sink) = executor.seed(graph, head.input)? {
            seed(self.threads, sink, slope, 1.0);
        }
        Ok(outcome.sum)
    }
}
