//! The frozen layers at the start of a network. No gradient reaches them, so they run as in a
//! prediction: a chunk of rows at a time, in buffers that are used again.

use std::ops::Range;

use super::{MIN_VALUES_OF_A_STAGE, Stages};
use crate::array::Shape;
use crate::error::Result;
use crate::graph::{BatchUse, Executor, Graph, Keep, Plan, RealSteps, Request, Supply};
use crate::layer::{Mode, Param};
use crate::memory::{Buffer, lengthen};
use crate::train::batching::Batching;
use crate::train::loader::{Batch, BatchRows};

pub(in crate::train) struct Stem {
    inputs: Vec<usize>,
    /// The nodes of the stem that a later stage reads.
    pub outputs: Vec<usize>,
    /// Whether a layer, such as dropout, runs only in training. That rules out a prediction's folds.
    has_training_layer: bool,
}

/// The plan and the values of a stem, kept from one step to the next.
#[derive(Debug, Default)]
pub(in crate::train) struct StemMemory {
    pub executor: Executor,
    /// The values of each output, for all rows of a pass.
    outputs: Vec<Buffer>,
}

/// The arrays that the body of a pass starts from.
pub(in crate::train) struct BodyInputs<'a> {
    pub batch: BatchRows<'a>,
    pub stem: &'a StemMemory,
    /// The number of the network's own inputs, which the stem's outputs follow.
    pub input_count: usize,
}

impl Supply for BodyInputs<'_> {
    #[inline]
    fn values(&self, array: usize) -> &[f32] {
        match array.checked_sub(self.input_count) {
            None => self.batch.values(array),
            Some(output) => self.stem.outputs[output].values(),
        }
    }
}

impl Stem {
    /// Finds the nodes that depend on no parameter that training changes, if they are worth a stage.
    pub fn find(graph: &Graph, shapes: &[Shape], later: &Stages) -> Option<Self> {
        let nodes = &graph.wiring.nodes;
        let params_of = |node: usize| graph.layer_of(&nodes[node]).map(|own| own.layer.params());
        let mut is_fixed = Vec::with_capacity(nodes.len());
        for (index, node) in nodes.iter().enumerate() {
            let is_frozen = params_of(index).unwrap_or_default().iter().all(Param::is_frozen);
            let reads_fixed = node.inputs.iter().all(|&input| is_fixed[input]);
            let runs_in_chunks = node.batch_use != BatchUse::RowsMixed;
            is_fixed.push(is_frozen && reads_fixed && runs_in_chunks && !later.is_head(index));
        }
        // A node without rows, such as a table, is computed by whichever stage reads it.
        let is_in_stem = |&node: &usize| {
            is_fixed[node]
                && nodes[node].layer.is_some()
                && nodes[node].batch_use == BatchUse::RowsApart
        };
        let members: Vec<_> = (0..nodes.len()).filter(is_in_stem).collect();
        let has_params = |&node: &usize| params_of(node).is_some_and(|params| !params.is_empty());
        let values = members.iter().map(|&node| shapes[node].elements());
        if values.fold(0, usize::saturating_add) < MIN_VALUES_OF_A_STAGE
            || !members.iter().any(has_params)
        {
            return None;
        }

        let later_nodes = nodes.iter().zip(&is_fixed).filter(|&(_, &is_fixed)| !is_fixed);
        let read_later = later_nodes.flat_map(|(node, _)| &node.inputs).chain(&later.wanted);
        let mut outputs: Vec<_> = read_later.copied().filter(is_in_stem).collect();
        outputs.sort_unstable();
        outputs.dedup();
        let runs_only_in_training =
            |&node: &usize| graph.view(node, true) != graph.view(node, false);
        Some(Self {
            inputs: later.supplied.clone(),
            outputs,
            has_training_layer: members.iter().any(runs_only_in_training),
        })
    }

    /// Returns the stem's plan, fitted to this many rows of the batch.
    pub fn fit<'e>(
        &self,
        graph: &Graph,
        executor: &'e mut Executor,
        batch: &Batch,
        rows: usize,
    ) -> Result<&'e mut Plan> {
        let request = Request {
            keep: Keep::Wanted,
            training: self.has_training_layer,
            supplied: &self.inputs,
            wanted: &self.outputs,
        };
        let plan = executor.plan(graph, request)?;
        plan.fit_shapes(graph, |input| batch.input_shape(input, rows))?;
        Ok(plan)
    }

    /// Computes the outputs for the rows of one pass.
    pub fn run(
        &self,
        graph: &Graph,
        memory: &mut StemMemory,
        batch: &Batch,
        places: &Range<usize>,
        mode: &Mode,
        real_length: RealSteps<'_>,
    ) -> Result<()> {
        let StemMemory { executor, outputs } = memory;
        let plan = self.fit(graph, executor, batch, places.len())?;
        lengthen(outputs, self.outputs.len());
        for (output, &node) in outputs.iter_mut().zip(&self.outputs) {
            output.resize(plan.shape(node).elements(), &graph.wiring.nodes[node])?;
        }
        let chunks = Batching { size: plan.rows_per_chunk(places.len()), min_rows: 1 };
        for chunk in chunks.batches(places.len()) {
            self.fit(graph, executor, batch, chunk.len())?;
            let inputs =
                BatchRows { batch, rows: places.start + chunk.start..places.start + chunk.end };
            let mode = Mode { first_row: mode.first_row + chunk.start, ..*mode };
            let real_length = |node, row| real_length(node, chunk.start + row);
            let outcome = executor.forward_packed(graph, &inputs, &mode, &real_length);
            outcome.map_err(|error| error.map_row(|row| chunk.start + row))?;
            for (output, &node) in outputs.iter_mut().zip(&self.outputs) {
                let values = executor.values(&graph.layers, &inputs).of(node).values;
                let start = chunk.start * (values.len() / chunk.len());
                output.values_mut()[start..][..values.len()].copy_from_slice(values);
            }
        }
        Ok(())
    }
}
