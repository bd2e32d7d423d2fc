//! One update of the weights.

use super::batching::Batching;
use super::cluster::Cluster;
use super::problem::{Problem, StepMemory};
use super::progress::{Progress, TrainState};
use super::settings::Settings;
use crate::array::RowSelection;
use crate::error::{Error, Result};
use crate::graph::{Graph, Keep, StreamedGradient};
use crate::layer::Mode;
use crate::optim::{self, Gradient, Optimizer, Sealed};
use crate::random::{Key, Purpose};

/// What a step measured before its update.
pub(super) struct StepOutcome {
    pub loss: f64,
    pub gradient_norm: Option<f64>,
}

/// Takes the steps of one call of `fit`.
pub(super) struct Stepper<'r> {
    pub problem: Problem<'r>,
    pub memory: &'r mut StepMemory,
    pub cluster: &'r mut Cluster,
    settings: &'r Settings,
    micro_batches: Batching,
    /// For each parameter, how its gradient is streamed into the optimizer, if it is.
    streamed: Vec<Option<StreamedGradient>>,
    keep: Keep,
}

impl<'r> Stepper<'r> {
    pub fn new(
        graph: &Graph,
        optimizer: &dyn Optimizer,
        mut problem: Problem<'r>,
        settings: &'r Settings,
        memory: &'r mut StepMemory,
        cluster: &'r mut Cluster,
    ) -> Result<Self> {
        if !graph.params().any(|param| param.is_trainable()) {
            return Err(Error::invalid(
                "the network has no parameter to train: it has none, or all are frozen",
            ));
        }
        let streams = settings.accumulation == 1
            && !settings.measures_gradient_norm()
            && cluster.ranks.count() == 1
            && optimizer.is_elementwise(Sealed);
        problem.plan_stages(graph);
        let mut streamed = graph.streamable_gradients();
        for (gradient, param) in streamed.iter_mut().zip(graph.params()) {
            // A head adds up its weight's gradient over several blocks.
            let is_head = gradient.is_some_and(|gradient| problem.stages.is_head(gradient.node));
            if !streams || is_head || param.is_frozen() {
                *gradient = None;
            }
        }
        cluster.plan_exchange(graph, optimizer);
        let micro_batches =
            Batching { size: settings.batch_size, min_rows: graph.min_training_rows() };
        Ok(Self {
            problem,
            memory,
            cluster,
            settings,
            micro_batches,
            streamed,
            keep: Keep::ForBackward { streams },
        })
    }

    /// Returns how an epoch is cut into steps.
    pub fn steps(&self) -> Batching {
        Batching { size: self.settings.step_rows(), ..self.micro_batches }
    }

    /// Updates the weights from these rows. An error in the data or the gradients changes no weight.
    pub fn step(
        &mut self,
        graph: &mut Graph,
        state: &mut TrainState<'_>,
        rows: &[u32],
        learning_rate: f32,
    ) -> Result<StepOutcome> {
        // The work of the step before stands in for this one's, which is not known yet.
        let work = self.memory.multiplications;
        let limit = self.problem.threads;
        let mut chooser = std::mem::take(&mut self.memory.chooser);
        let outcome = chooser.run(limit, work, |threads| {
            self.problem.threads = threads;
            self.step_on_threads(graph, state, rows, learning_rate)
        });
        self.memory.chooser = chooser;
        self.problem.threads = limit;
        outcome
    }

    fn step_on_threads(
        &mut self,
        graph: &mut Graph,
        state: &mut TrainState<'_>,
        rows: &[u32],
        learning_rate: f32,
    ) -> Result<StepOutcome> {
        let progress = &state.progress;
        self.compute_gradients(graph, rows, progress)?;
        let loss = self.problem.loss(&self.memory.losses);
        if let Some(quantity) = self.first_non_finite(loss) {
            return Err(Error::Diverged {
                step: progress.steps + 1,
                epoch: progress.epochs.len() + 1,
                quantity,
                checkpoint: None,
            });
        }
        let gradients = &mut self.memory.gradients;
        let gradient_norm =
            self.settings.measures_gradient_norm().then(|| self.cluster.norm(gradients));
        if let Some((norm, max_norm)) = gradient_norm.zip(self.settings.max_norm) {
            gradients.clip(norm, max_norm);
        }
        self.update(graph, &mut *state.optimizer, learning_rate)?;
        Ok(StepOutcome { loss, gradient_norm })
    }

    fn compute_gradients(
        &mut self,
        graph: &Graph,
        rows: &[u32],
        progress: &Progress,
    ) -> Result<()> {
        let Self { problem, memory, cluster, settings, micro_batches, .. } = self;
        let share = cluster.ranks.share(rows.len(), micro_batches.min_rows);
        let mut first_row = share.start;
        let own = RowSelection::List(&rows[share]);
        let examples =
            Key::new(settings.seed, Purpose::Examples).child(progress.epochs.len() as u64);
        problem.plan(graph, memory, self.keep)?;
        // Every rank pads to the longest row of the whole step, as one process would.
        problem.loader.fit_shapes(&mut memory.batch, &RowSelection::List(rows))?;
        problem.gather(graph, memory, &own, *micro_batches, Some(examples))?;
        cluster.ranks.sum(memory.losses.iter_mut().map(|loss| &mut loss.denominator))?;
        if problem.drops_weightless && cluster.ranks.count() > 1 {
            let kept = cluster.ranks.concatenate(&[memory.rows.len() as f64])?;
            first_row = kept[..cluster.ranks.rank()].iter().sum::<f64>() as usize;
        }

        graph.start_gradients(&mut memory.gradients, |index| self.streamed[index].is_none())?;
        let key = Key::new(settings.seed, Purpose::Layers).child(progress.steps);
        let mode = Mode { training: true, key, first_row, ..Mode::evaluation(problem.threads) };
        // A step with no rows left must not stream the gradients of the one before.
        memory.executor.gradients.clear();
        // Where no target counts, even decay and momentum must leave the weights alone.
        if memory.losses.iter().any(|loss| loss.denominator != 0.0) {
            problem.learn(graph, memory, *micro_batches, mode, progress.elapsed())?;
        }
        cluster.sum_step(memory)
    }

    /// Names the loss or the first gradient that is not finite.
    fn first_non_finite(&self, loss: f64) -> Option<String> {
        if !loss.is_finite() {
            return Some("the loss".to_owned());
        }
        let StepMemory { executor, gradients, .. } = &*self.memory;
        let is_faulty = |streamed| executor.would_stream_non_finite(streamed, &gradients.params);
        let streamed = self.streamed.iter().position(|streamed| streamed.is_some_and(is_faulty));
        let first = streamed.into_iter().chain(self.cluster.first_non_finite(gradients)).min()?;
        Some(format!("the gradient of `{}`", gradients.names[first]))
    }

    fn update(
        &mut self,
        graph: &mut Graph,
        optimizer: &mut dyn Optimizer,
        learning_rate: f32,
    ) -> Result<()> {
        let StepMemory { executor, batch, stem, rows, gradients, .. } = &*self.memory;
        let inputs = self.problem.body_inputs(batch, stem, &(0..rows.len()));
        for (index, param) in graph.params_mut().enumerate() {
            let product =
                self.streamed[index].and_then(|own| executor.streamed_product(own, &inputs));
            let stored = self.cluster.gradient(index, &gradients.params[index]);
            let gradient = product.map_or(stored, Gradient::Streamed);
            optim::update(optimizer, learning_rate, index, param, gradient, self.problem.threads)?;
        }
        self.cluster.join_weights(graph);
        Ok(())
    }
}
