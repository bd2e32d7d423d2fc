//! A data set with the losses of its targets, and the passes from its rows to losses and gradients.

mod checks;
mod evaluation;
mod gradients;
mod lengths;
mod seed;
mod stages;

use std::ops::Range;

use super::batching::Batching;
use super::loader::{Batch, BatchField, BatchRows, DataLoader, Masking};
use super::objective::{Matching, Objective, Ratio, Term, total_loss};
use super::settings::Settings;
use crate::array::{RowSelection, Shape};
use crate::blas::check_library;
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::graph::{Executor, Graph, Keep, Output, Request};
use crate::kernels::each;
use crate::layer::Mode;
use crate::loss::{OutputShape, RowCopies, Targets};
use crate::memory::{Buffer, reserve};
use crate::param::Gradients;
use crate::random::Key;
use crate::threads::{ThreadChooser, Threads};
use lengths::Region;
use stages::Stages;
use stages::head::HeadMemory;
use stages::stem::{BodyInputs, StemMemory};

/// The memory of a trainer's passes, kept from one call to the next.
#[derive(Debug, Default)]
pub(super) struct StepMemory {
    /// It runs the body of a pass, which is all of it unless there are other [`stages`].
    pub executor: Executor,
    pub stem: StemMemory,
    head: HeadMemory,
    /// The gradient of a head's input.
    head_gradient: Buffer,
    pub batch: Batch,
    pub chooser: ThreadChooser,
    /// The rows that the batch holds.
    pub rows: Vec<u32>,
    /// How many rows were left out because they alone had a weight, and a pass needs more.
    pub lone_rows: usize,
    pub gradients: Gradients,
    loss_gradient: Buffer,
    /// Room for targets, and for an output and its gradient, whose classes do not lie last.
    target_rows: Buffer,
    row_copies: RowCopies,
    /// The loss of each term, over the rows last gathered.
    pub losses: Vec<Ratio>,
    /// The sum of each of those losses, without the factor of any annealing.
    pub plain_sums: Vec<f64>,
    /// The multiplications of the passes over those rows, forward and backward.
    pub multiplications: u64,
}

/// What is to be learned or measured: a data set, and the losses of its targets.
pub(super) struct Problem<'t> {
    pub loader: DataLoader<'t>,
    pub terms: Vec<Term<'t>>,
    pub threads: Threads,
    /// Whether rows of weight 0 are taken out of a batch, so that they change nothing.
    pub drops_weightless: bool,
    /// The shape of each target's output, in a batch of the longest examples.
    pub output_shapes: Vec<OutputShape>,
    /// The shape of each node, in such a batch.
    node_shapes: Vec<Shape>,
    pub stages: Stages,
    /// The node of each target's output.
    target_nodes: Vec<usize>,
    regions: Vec<Region>,
}

impl<'t> Problem<'t> {
    /// Matches a data set to the network and the losses, and checks it.
    pub fn new(
        graph: &Graph,
        objectives: &'t [Objective<'t>],
        settings: &Settings,
        data: &'t Dataset<'t>,
    ) -> Result<Self> {
        settings.check()?;
        check_library()?;
        let Matching { terms, outputs, links } = Matching::new(objectives, data, &graph.wiring)?;
        let mut loader = DataLoader::new(data, &graph.wiring, outputs, links)?;
        let target_nodes: Vec<_> =
            loader.outputs.iter().map(|&output| graph.wiring.outputs[output].node).collect();

        let rows = settings.batch_size.min(data.rows());
        let shapes = graph.shapes_from(|input| loader.fields[input].input_shape(rows))?;
        let mut output_shapes = Vec::new();
        for (target, &node) in target_nodes.iter().enumerate() {
            let shape =
                OutputShape::new(shapes[node], graph.wiring.nodes[node].meaning.channel_axis);
            let field = loader.target_field(target);
            let field = &mut loader.fields[field];
            field.positions = shape.rows_per_example();
            if field.is_partial {
                let mut own_terms = terms.iter().filter(|term| term.target == target);
                let is_elementwise = own_terms.all(|term| term.objective.loss.is_elementwise());
                field.masking = masking(field, shape, is_elementwise);
            }
            output_shapes.push(shape);
        }

        // Where rows mix, an array of targets may refer to the places of the others in the batch.
        let keeps_meaning = |target: usize| {
            let node = target_nodes[target];
            let pattern = &graph.wiring.nodes[node].pattern;
            let has_one_batch_axis = (1..pattern.sample.len()).all(|axis| !pattern.is_free(axis));
            loader.is_own_place(target)
                || has_one_batch_axis
                || graph.wiring.keeps_rows_apart([node].into_iter())
        };
        let mut problem = Self {
            drops_weightless: loader.row_weights.is_some()
                && (0..target_nodes.len()).all(keeps_meaning),
            stages: Stages::whole(graph, &target_nodes),
            target_nodes,
            regions: Vec::new(),
            node_shapes: shapes,
            output_shapes,
            loader,
            terms,
            threads: Threads::or_available(settings.threads)?,
        };
        problem.check_data(graph)?;
        problem.find_regions(graph);
        Ok(problem)
    }

    pub fn loss(&self, losses: &[Ratio]) -> f64 {
        total_loss(&self.terms, losses)
    }

    /// Returns the name under which the history lists term number `index`.
    pub fn term_name(&self, index: usize) -> String {
        let name_of = |term: &Term<'_>| &self.output(term.target).name;
        let name = name_of(&self.terms[index]);
        let count_among =
            |terms: &[Term<'_>]| terms.iter().filter(|term| name_of(term) == name).count();
        match count_among(&self.terms) {
            1 => name.clone(),
            _ => format!("{name}.{}", count_among(&self.terms[..=index])),
        }
    }

    pub fn output(&self, target: usize) -> &Output {
        &self.loader.wiring.outputs[self.loader.outputs[target]]
    }

    /// Makes the plan for these passes the executor's current one.
    pub fn plan(&self, graph: &Graph, memory: &mut StepMemory, keep: Keep) -> Result<()> {
        let Stages { supplied, wanted, .. } = &self.stages;
        let request = Request { keep, training: keep != Keep::Wanted, supplied, wanted };
        memory.executor.plan(graph, request).map(drop)
    }

    /// Gathers and checks `rows`, keeps those that count, and adds up the denominators of their
    /// losses. The batch's shapes must have been fitted.
    pub fn gather(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        rows: &RowSelection<'_>,
        batching: Batching,
        epoch: Option<Key>,
    ) -> Result<()> {
        self.loader.gather(&mut memory.batch, rows, epoch, self.threads)?;
        memory.rows.clear();
        reserve(&mut memory.rows, rows.len(), "the rows of a batch")?;
        if self.drops_weightless {
            self.loader.drop_weightless(&mut memory.batch, rows, &mut memory.rows);
        } else {
            memory.rows.extend(rows.numbers());
        }
        if memory.rows.len() < batching.min_rows.min(rows.len()) {
            memory.lone_rows += memory.rows.len();
            memory.rows.clear();
        }
        self.loader.weigh_positions(&mut memory.batch, &RowSelection::List(&memory.rows))?;
        memory.losses.clear();
        memory.losses.resize(self.terms.len(), Ratio::default());
        memory.plain_sums.clear();
        memory.plain_sums.resize(self.terms.len(), 0.0);
        memory.multiplications = 0;
        for places in batching.batches(memory.rows.len()) {
            self.fit_plan(graph, memory, places.len())?;
            for (index, term) in self.terms.iter().enumerate() {
                if self.loader.is_own_place(term.target) {
                    let field = &mut memory.batch.fields[self.loader.target_field(term.target)];
                    each!(&mut field.values.values_mut()[places.clone()], place, [] => place as f32);
                }
                let StepMemory { executor, batch, target_rows, .. } = memory;
                let checked =
                    self.targets(executor, batch, term, &places, target_rows).and_then(|targets| {
                        term.objective.loss.check(&targets)?;
                        Ok(term.objective.loss.denominator(&targets))
                    });
                let locate = |error: Error| {
                    error
                        .within(self.output(term.target))
                        .map_row(|row| memory.rows[places.start + row] as usize)
                };
                memory.losses[index].denominator += checked.map_err(locate)?;
            }
        }
        Ok(())
    }

    /// Returns the sum of a term over a pass, and leaves its gradient in the memory.
    fn loss_sum(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        term: &Term<'_>,
        places: &Range<usize>,
    ) -> Result<f64> {
        let StepMemory { executor, batch, stem, target_rows, row_copies, loss_gradient, .. } =
            memory;
        let inputs = self.body_inputs(batch, stem, places);
        let output = executor.values(&graph.layers, &inputs).of(self.target_nodes[term.target]);
        let targets = self.targets(executor, batch, term, places, target_rows)?;
        let subject = format_args!("the gradient of {}", self.output(term.target));
        let gradient = loss_gradient.resize(output.values.len(), subject)?;
        row_copies.sum(&*term.objective.loss, output.values, &targets, gradient)
    }

    /// Returns the targets of a term in one pass, with their weights.
    fn targets<'b>(
        &self,
        executor: &Executor,
        batch: &'b Batch,
        term: &Term<'_>,
        places: &Range<usize>,
        copy: &'b mut Buffer,
    ) -> Result<Targets<'b>> {
        let gathered = &batch.fields[self.loader.target_field(term.target)];
        let mut shape = *executor.shape(self.stages.wanted[term.target]);
        if let Some(head) = self.stages.heads[term.target] {
            shape = shape.with_extent(shape.len() - 1, head.classes)?;
        }
        let output = self.seen_output(term, shape, places.len())?;
        let weights = self.loader.weights(batch).map(|all| &all[places.clone()]);
        let targets = Targets::new(output, gathered.rows(places), weights, copy, self.threads)?;
        if !self.loader.weighs_positions(term.target) {
            return Ok(targets);
        }
        let positions = places.start * gathered.positions..places.end * gathered.positions;
        targets.with_row_weights(&gathered.position_weights.values()[positions])
    }

    /// Returns how the loss of a term sees its output, which has this shape for so many rows.
    pub fn seen_output(&self, term: &Term<'_>, shape: Shape, rows: usize) -> Result<OutputShape> {
        if shape.first() != Some(&rows) {
            return Err(Error::shape(
                "shape",
                format!("a first axis of {rows}, the batch's"),
                shape,
            ));
        }
        if self.masks_values(term.target) {
            // Each value is a row of its own, so that it can have a weight of its own.
            return Ok(OutputShape { shape, class_axis: shape.len() });
        }
        let largest = self.output_shapes[term.target];
        let field = &self.loader.fields[self.loader.target_field(term.target)];
        let rows_share = self.loader.weighs_positions(term.target)
            || !largest.lies_as_rows(largest.classes())
                && largest.shares_targets(field.example.elements());
        Ok(OutputShape { shape, ..largest }.seen_by(&*term.objective.loss, rows_share))
    }

    fn masks_values(&self, target: usize) -> bool {
        let field = &self.loader.fields[self.loader.target_field(target)];
        field.masking.is_some_and(|masking| masking.is_by_value)
    }

    /// Fits the current plan to this many rows of the batch.
    fn fit_plan(&self, graph: &Graph, memory: &mut StepMemory, rows: usize) -> Result<()> {
        let StepMemory { executor, stem, batch, .. } = memory;
        if let Some(stage) = &self.stages.stem {
            stage.fit(graph, &mut stem.executor, batch, rows)?;
        }
        executor.current_plan().fit_shapes(graph, |array| match array < graph.wiring.inputs.len() {
            true => batch.input_shape(array, rows),
            false => Ok(*stem.executor.shape(self.stages.supplied[array])),
        })
    }

    /// Runs any stem and the current plan on the part of the gathered rows that is one pass.
    fn forward(
        &self,
        graph: &Graph,
        memory: &mut StepMemory,
        places: &Range<usize>,
        mode: &Mode,
    ) -> Result<()> {
        self.fit_plan(graph, memory, places.len())?;
        let StepMemory { executor, stem, batch, rows, .. } = memory;
        let locate = |error: Error| {
            error.map_row(|row| rows[(places.start + row).min(places.end - 1)] as usize)
        };
        let real_length = |node, row| self.real_length(batch, rows, node, places.start + row);
        if let Some(stage) = &self.stages.stem {
            stage.run(graph, stem, batch, places, mode, &real_length).map_err(locate)?;
        }
        let inputs = self.body_inputs(batch, stem, places);
        executor.forward_packed(graph, &inputs, mode, &real_length).map_err(locate)
    }

    /// Returns the arrays that the current plan starts from, in one pass.
    pub fn body_inputs<'a>(
        &self,
        batch: &'a Batch,
        stem: &'a StemMemory,
        places: &Range<usize>,
    ) -> BodyInputs<'a> {
        let batch = BatchRows { batch, rows: places.clone() };
        BodyInputs { batch, stem, input_count: self.loader.wiring.inputs.len() }
    }
}

/// Returns how a partial target is masked, unless it does not fill its output. The losses refuse that.
fn masking(target: &BatchField<'_>, output: OutputShape, is_elementwise: bool) -> Option<Masking> {
    let width = target.example.elements();
    let positions = target.positions_in(&target.example);
    let has_one_for_each = width == output.shape.examples().1;
    width.is_multiple_of(positions).then(|| Masking {
        is_by_value: is_elementwise && has_one_for_each && width > positions,
        class_stride: if target.lengths().is_some() { 1 } else { output.class_stride() },
    })
}

fn no_weight() -> Error {
    Error::invalid("no row has a weight above 0, so there is nothing to measure")
}
