//! Measuring the loss and the accuracy of a network, without gradients.

use std::ops::Range;

use super::{Problem, StepMemory, no_weight};
use crate::array::RowSelection;
use crate::error::Result;
use crate::graph::{Graph, Keep, MAX_CHUNK_ROWS};
use crate::layer::Mode;
use crate::train::batching::Batching;
use crate::train::objective::{Ratio, Term, accuracy};
use crate::train::report::Evaluation;

impl Problem<'_> {
    /// Returns the rows of each pass of an evaluation. The batch size only shows where rows affect
    /// each other.
    pub fn evaluation_rows(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        batch_size: usize,
    ) -> Result<usize> {
        if !graph.wiring.keeps_rows_apart(self.target_nodes.iter().copied()) {
            return Ok(batch_size);
        }
        let all = self.loader.data.own_rows();
        let rows = all.len().min(MAX_CHUNK_ROWS);
        self.plan(graph, memory, Keep::Wanted)?;
        self.loader.fit_shapes(&mut memory.batch, &all)?;
        self.fit_plan(graph, memory, rows)?;
        Ok(memory.executor.current_plan().rows_per_chunk(rows))
    }

    /// Returns the sums of each term's loss over `all` and, last, those of the accuracy.
    pub fn measure(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        all: &RowSelection<'_>,
        size: usize,
    ) -> Result<Vec<Ratio>> {
        let batching = Batching { size, min_rows: 1 };
        let mode = Mode::evaluation(self.threads);
        let mut totals = vec![Ratio::default(); self.terms.len() + 1];
        self.plan(graph, memory, Keep::Wanted)?;
        for rows in batching.batches(all.len()).map(|batch| all.part(batch)) {
            self.loader.fit_shapes(&mut memory.batch, &rows)?;
            self.gather(graph, memory, &rows, batching, None)?;
            let places = 0..memory.rows.len();
            if places.is_empty() {
                continue;
            }
            self.forward(graph, memory, &places, &mode)?;
            let mut right = Ratio::default();
            for (index, term) in self.terms.iter().enumerate() {
                let sum = self.loss_sum(graph, memory, term, &places)?;
                totals[index].add(Ratio { sum, ..memory.losses[index] });
                if right.denominator == 0.0 {
                    right = self.right_answers(graph, memory, term, &places)?;
                }
            }
            totals[self.terms.len()].add(right);
        }
        Ok(totals)
    }

    pub fn evaluation(&self, totals: &[Ratio]) -> Result<Evaluation> {
        if totals.iter().all(|total| total.denominator == 0.0) {
            return Err(no_weight());
        }
        let right = totals.last().filter(|right| right.denominator > 0.0);
        Ok(Evaluation {
            loss: self.loss(totals),
            accuracy: right.map(|right| right.sum / right.denominator),
        })
    }

    /// Returns the sums of the accuracy of a term over a pass.
    fn right_answers(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        term: &Term<'_>,
        places: &Range<usize>,
    ) -> Result<Ratio> {
        let StepMemory { executor, batch, stem, target_rows, row_copies, .. } = memory;
        let inputs = self.body_inputs(batch, stem, places);
        let output = executor.values(&graph.layers, &inputs).of(self.target_nodes[term.target]);
        let targets = self.targets(executor, batch, term, places, target_rows)?;
        let logits = row_copies.output_rows(output.values, &targets)?;
        Ok(accuracy(&*term.objective.loss, logits, &targets))
    }
}
