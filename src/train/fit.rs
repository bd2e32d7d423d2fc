//! Everything that is checked and fitted before the first step.

use std::sync::Arc;

use super::checkpoint::{CallOfFit, Identity, Start};
use super::cluster::start_together;
use super::epochs::EpochLoop;
use super::fingerprint::Fingerprint;
use super::problem::Problem;
use super::recipe::Recipe;
use super::report::{Evaluation, History};
use super::standardize::standardize;
use super::step::Stepper;
use super::trainer::{Trainer, Validation};
use crate::array::ByteMeaning;
use crate::data::Dataset;
use crate::error::{Error, Result};
use crate::graph::Graph;
use crate::loss::Link;
use crate::network::Network;
use crate::optim;

impl Trainer<'_> {
    /// Trains for the set number of epochs. Called again, it runs that many more with the optimizer's
    /// state, the first of them being any that a callback cut short. So a trainer is for one network:
    /// one that was built or loaded apart is refused, and a clone goes on where the original stopped.
    ///
    /// Settings and data in memory are checked before any weight changes. An error after that leaves
    /// the network at its last completed step.
    pub fn fit(&mut self, network: &mut Network, data: &Dataset<'_>) -> Result<History> {
        let ranks = self.cluster.ranks;
        let mut history = ranks.together(|| self.fit_on_this_rank(network, data));
        self.checkpoints.end_call(&mut history);
        // However the call ends, every rank is left with all of the optimizer's state.
        let joined = ranks.together(|| self.cluster.join_moments(&mut *self.state.optimizer));
        history.and_then(|history| joined.map(|()| history))
    }

    fn fit_on_this_rank(&mut self, network: &mut Network, data: &Dataset<'_>) -> Result<History> {
        let Self {
            objectives,
            settings,
            validation,
            metric,
            callbacks,
            state,
            checkpoints,
            cluster,
            memory,
            fitted,
        } = self;
        let names = &network.graph.wiring.param_names;
        if state.progress.steps > 0 && !Arc::ptr_eq(names, fitted) {
            return Err(Error::invalid(
                "this trainer holds the moments, history and schedule of a different network: \
                 make a new trainer for each",
            ));
        }
        *fitted = Arc::clone(names);
        state.schedule.check()?;
        optim::check_settings(&*state.optimizer)?;
        let all_rows = data;
        let split;
        let (data, held_out) = match validation {
            Some(Validation::Given(held_out)) => (data, Some(&*held_out)),
            Some(Validation::Split(fraction)) => {
                split =
                    match Problem::new(&network.graph, objectives, settings, data)?.has_classes() {
                        true => data.stratified_split(*fraction, settings.seed)?,
                        false => data.split(*fraction, settings.seed)?,
                    };
                (&split.0, Some(&split.1))
            }
            None if settings.patience.is_some() => {
                return Err(Error::invalid(
                    "early stopping needs `validation` or `validation_split`",
                ));
            }
            None if metric.is_some() => {
                return Err(Error::invalid("a metric needs `validation` or `validation_split`"));
            }
            None => (data, None),
        };
        let problems = |graph: &Graph| {
            let validation = held_out.map(|data| {
                let problem = Problem::new(graph, objectives, settings, data)?;
                problem.check_some_weight().map(|()| problem)
            });
            let validation = validation.transpose().map_err(|error| error.within("validation"));
            Ok::<_, Error>((Problem::new(graph, objectives, settings, data)?, validation?))
        };

        let (mut training, mut validation) = problems(&network.graph)?;
        let saves = checkpoints.path().is_some() && cluster.ranks.rank() == 0;
        let is_compared = saves || cluster.ranks.count() > 1;
        let fingerprint = saves.then(|| Fingerprint::of(all_rows, &training.loader)).transpose()?;
        let recipe = is_compared
            .then(|| Recipe::of(&*state.optimizer, &state.schedule, settings, &training));
        let call = CallOfFit {
            settings,
            identity: Identity::new(settings, &training, validation.as_ref()),
            data: fingerprint.unwrap_or_default(),
            recipe: recipe.unwrap_or_default(),
        };
        let mut notices = Vec::new();
        let start = start_together(
            cluster.ranks,
            network,
            state,
            checkpoints,
            &call,
            &training,
            &mut notices,
        )?;
        match start {
            Start::Skipped => return Ok(checkpoints.skip_call(&state.progress, notices)),
            Start::Resumed => state.progress.resume_call(call.data, call.recipe),
            Start::New => state.progress.begin_call(call.data, call.recipe),
        }
        state.progress.call.best.take_if(|_| settings.patience.is_none());
        state.progress.average.take_if(|_| settings.average_decay.is_none());
        state.progress.copy_thawed(&network.graph)?;
        if start == Start::Resumed || cluster.ranks.count() > 1 {
            (training, validation) = problems(&network.graph)?;
        }
        let mut epoch_callbacks = f64::from(settings.has_epoch_callback);
        cluster.ranks.sum([&mut epoch_callbacks])?;
        optim::prepare(&mut *state.optimizer, network)?;
        let wiring = Arc::clone(&network.graph.wiring);
        let steps = state.progress.steps;
        let run = || {
            if training.record_byte_meanings(&mut network.graph) {
                (training, validation) = problems(&network.graph)?;
            }
            // The weights of a resumed run were trained with its scaling, and with no other.
            if settings.standardize && start == Start::New {
                standardize(&mut network.graph, &training, settings, cluster.ranks, &mut notices)?;
                (training, validation) = problems(&network.graph)?;
            }
            training.record_links(&mut network.graph);
            let stepper = Stepper::new(
                &network.graph,
                &*state.optimizer,
                training,
                settings,
                memory,
                cluster,
            )?;
            let order = Vec::new();
            EpochLoop {
                network,
                state,
                stepper,
                validation,
                metric: metric.as_mut(),
                settings,
                checkpoints,
                callbacks,
                order,
                notices,
                has_epoch_callback: epoch_callbacks > 0.0,
            }
            .finish_call(start)
        };
        // A scaling or a link that no step was trained with would only change the predictions.
        run().inspect_err(|_| {
            if state.progress.steps == steps {
                network.graph.wiring = wiring;
            }
        })
    }

    /// Measures the loss and accuracy of a network on a data set, in evaluation mode.
    pub fn evaluate(&mut self, network: &Network, data: &Dataset<'_>) -> Result<Evaluation> {
        let graph = &network.graph;
        let problem = Problem::new(graph, &self.objectives, &self.settings, data)?;
        let size = problem.evaluation_rows(graph, &mut self.memory, self.settings.batch_size)?;
        problem.evaluation(&problem.measure(graph, &mut self.memory, &data.own_rows(), size)?)
    }
}

impl Problem<'_> {
    fn has_classes(&self) -> bool {
        let labels = &self.loader.fields[self.loader.target_field(0)];
        labels.array.is_some()
            && labels.lengths().is_none()
            && match self.loader.links[0] {
                Some(Link::Softmax) => true,
                Some(Link::Sigmoid) => labels.example.elements() == 1,
                _ => false,
            }
    }

    /// Lets the network remember how the bytes of its inputs are read, and tells whether that is new.
    fn record_byte_meanings(&self, graph: &mut Graph) -> bool {
        let mut is_new = false;
        for (index, field) in self.loader.fields[..graph.wiring.inputs.len()].iter().enumerate() {
            let input = &graph.wiring.inputs[index];
            let meaning = field.array.and_then(ByteMeaning::of).filter(|_| input.bytes.is_none());
            if let Some(meaning) = meaning.filter(|meaning| input.check_fit(meaning).is_ok()) {
                Arc::make_mut(&mut graph.wiring).inputs[index].bytes = Some(meaning);
                is_new = true;
            }
        }
        is_new
    }

    /// Lets the network remember what its outputs mean.
    fn record_links(&self, graph: &mut Graph) {
        for (&output, &link) in self.loader.outputs.iter().zip(&self.loader.links) {
            if link.is_some() && graph.wiring.outputs[output].link != link {
                Arc::make_mut(&mut graph.wiring).outputs[output].link = link;
            }
        }
    }
}
