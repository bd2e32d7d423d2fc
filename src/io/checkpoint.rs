//! A network with its optimizer: a custom loop's checkpoint, and the larger part of the trainer's.

use std::collections::BTreeMap;
use std::path::Path;

use ndarray::{Array2, ArrayView2};

use super::reader::TensorFile;
use super::schema::{self, LOOP_KEY, Model, OPTIMIZER_KEY, RESUME_KEY, TRAINING_PREFIX, Tuning};
use super::state_dict::Weights;
use super::writer::TensorFileWriter;
use super::{architecture, model};
use crate::error::{Error, Result, require};
use crate::network::Network;
use crate::optim::{Optimizer, ParamState, State};
use crate::param::Param;

/// No run gets near this, and a count below it cannot overflow as it goes on.
pub(crate) const MAX_COUNT: u64 = 1 << 62;

impl Network {
    /// Saves a custom loop: the network, the optimizer's moments and learning rate, and the loop's
    /// own count of steps, in one atomic write. [`load`](Self::load) reads the network from it too.
    ///
    /// ```
    /// use gemmnet::{Network, Workspace, optim::AdamW};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.safetensors");
    /// let mut net = Network::mlp(&[2, 8, 1]).build()?;
    /// let mut optimizer = AdamW::new(1e-3);
    /// net.save_checkpoint(&path, &optimizer, 500)?;
    ///
    /// let steps = net.load_checkpoint(&path, &mut optimizer)?;
    /// Workspace::new().set_step(steps); // for dropout's masks
    /// assert_eq!(steps, 500);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn save_checkpoint(
        &self,
        path: impl AsRef<Path>,
        optimizer: &dyn Optimizer,
        steps: u64,
    ) -> Result<()> {
        check_steps(steps)?;
        let mut writer = TensorFileWriter::of_training(self, optimizer.state())?;
        writer.add_record(LOOP_KEY, &schema::Loop { steps })?;
        writer.save(path.as_ref())
    }

    /// Restores what [`save_checkpoint`](Self::save_checkpoint) saved, and returns its count of steps.
    /// The architecture and the kind of optimizer must be the same. After an error nothing has changed.
    pub fn load_checkpoint(
        &mut self,
        path: impl AsRef<Path>,
        optimizer: &mut dyn Optimizer,
    ) -> Result<u64> {
        let file = TensorFile::open(path.as_ref())?.numbered_like(self)?;
        let Some(schema::Loop { steps }) = file.record(LOOP_KEY)? else {
            return Err(file.wrong("it is not a checkpoint that `save_checkpoint` wrote"));
        };
        check_steps(steps).map_err(|error| file.blame(error))?;
        let snapshot = Snapshot::read(&file, self, optimizer.state())?;
        optimizer.set_learning_rate(snapshot.learning_rate);
        snapshot.apply_tuning(self);
        snapshot.apply(self, optimizer.state_mut());
        Ok(steps)
    }
}

fn check_steps(steps: u64) -> Result<()> {
    match steps < MAX_COUNT {
        true => Ok(()),
        false => Err(Error::setting("a count of steps", "below 2⁶²", steps)),
    }
}

fn tensor_name(group: &str, param: &str) -> String {
    format!("{TRAINING_PREFIX}{group}/{param}")
}

fn moment_group(index: usize) -> String {
    format!("moment{index}")
}

impl<'a> TensorFileWriter<'a> {
    pub fn of_training(network: &'a Network, optimizer: &'a State) -> Result<Self> {
        let alike = |param: &Param, state: &ParamState| {
            state.moments.iter().all(|moment| moment.dim() == param.stored_dim())
        };
        if ![0, network.params().count()].contains(&optimizer.param_states.len())
            || !network
                .graph
                .params()
                .zip(&optimizer.param_states)
                .all(|(param, state)| alike(param, state))
        {
            return Err(Error::invalid("this optimizer holds the moments of a different network"));
        }
        require::non_negative("learning rate", optimizer.learning_rate)?;
        let mut writer = model::writer(network)?;
        let mut steps = BTreeMap::new();
        for ((name, param), state) in network.params().zip(&optimizer.param_states) {
            // Before a parameter's first update its moments are zeros, which need no saving.
            if state.steps > 0 {
                steps.insert(name.to_owned(), state.steps);
                for (index, moment) in (0..optimizer.moment_count).zip(&state.moments) {
                    writer.add_to_group(&moment_group(index), name, param, moment.view())?;
                }
            }
        }
        let State { name, learning_rate, moment_count: moments, .. } = *optimizer;
        let record = schema::Optimizer { name: name.to_owned(), learning_rate, moments, steps };
        writer.add_record(OPTIMIZER_KEY, &record)?;
        Ok(writer)
    }

    /// Adds values that training keeps for a parameter.
    pub fn add_to_group(
        &mut self,
        group: &str,
        name: &str,
        param: &'a Param,
        values: ArrayView2<'a, f32>,
    ) -> Result<()> {
        self.add(&tensor_name(group, name), param, values)
    }
}

impl TensorFile<'_> {
    /// Makes the parameters' names stand for the weights that a finished run ended with: its best or
    /// its average. Any other file stays as it is.
    pub(super) fn with_final_weights(mut self) -> Result<Self> {
        let outcome = self.record::<schema::Outcome>(RESUME_KEY)?;
        let Some(group) = outcome.and_then(|outcome| outcome.final_weights) else {
            return Ok(self);
        };
        let prefix = tensor_name(&group, "");
        let in_group = self.tensors.iter().filter_map(|(name, info)| {
            Some((name.strip_prefix(&prefix)?.to_owned(), info.clone()))
        });
        let final_weights: Vec<_> = in_group.collect();
        self.tensors.extend(final_weights);
        Ok(self)
    }

    /// Reads what [`TensorFileWriter::add_to_group`] added.
    fn in_group(&self, group: &str, name: &str, param: &Param) -> Result<Array2<f32>> {
        self.matrix(&tensor_name(group, name), param)
    }

    /// Makes the error for a sound checkpoint of some other run.
    pub fn of_another_run(&self, difference: &str) -> Error {
        self.wrong(format_args!(
            "this checkpoint is of another run: {difference}; \
             use that run's settings, or another file"
        ))
    }
}

/// A checkpoint's network and optimizer, checked so that applying them cannot fail.
pub(crate) struct Snapshot {
    model: Model,
    weights: Weights,
    param_states: Vec<ParamState>,
    pub learning_rate: f32,
}

impl Snapshot {
    pub fn read(file: &TensorFile<'_>, network: &Network, optimizer: &State) -> Result<Self> {
        let records = Model::read(file)?.zip(file.record(OPTIMIZER_KEY)?);
        let Some((model, schema::Optimizer { name, learning_rate, moments, steps })) = records
        else {
            return Err(file.wrong("the checkpoint lacks its network or its optimizer"));
        };
        let (mut nodes, outputs) = architecture::describe(&network.graph)?;
        for (own, saved) in nodes.iter_mut().zip(&model.nodes) {
            own.forget_additions_since(saved);
        }
        if let Some(difference) = first_difference("node", &model.nodes, &nodes)
            .or_else(|| first_difference("output", &model.outputs, &outputs))
        {
            return Err(file.of_another_run(&difference));
        }
        if (name.as_str(), moments) != (optimizer.name, optimizer.moment_count) {
            return Err(file.of_another_run(&format!(
                "its optimizer is {name} with {moments} moments, not {} with {}",
                optimizer.name, optimizer.moment_count
            )));
        }
        require::non_negative("learning rate", learning_rate)
            .and_then(|()| model.check_tuning())
            .map_err(|error| file.blame(error))?;

        let param_states = network.params().map(|(name, param)| match steps.get(name) {
            None => Ok(ParamState::default()),
            Some(&steps) => {
                check_steps(steps).map_err(|error| file.blame(error))?;
                let moment = |index| file.in_group(&moment_group(index), name, param);
                let moments = (0..moments).map(moment).collect::<Result<_>>()?;
                Ok(ParamState { steps, moments, finite_at: None })
            }
        });
        let param_states = param_states.collect::<Result<_>>()?;
        let weights = Weights::read(&file.file, std::slice::from_ref(file), Some(&model), network)?;
        Ok(Self { model, weights, param_states, learning_rate })
    }

    /// Reads a parameter's values in a group. A frozen one needs none, since it still has them.
    pub fn copy_in_group(
        &self,
        file: &TensorFile<'_>,
        group: &str,
        name: &str,
        param: &Param,
    ) -> Result<Option<Array2<f32>>> {
        if self.model.tuning_of(name).frozen
            && !file.tensors.contains_key(&tensor_name(group, name))
        {
            return Ok(None);
        }
        file.in_group(group, name, param).map(Some)
    }

    /// Returns the first parameter that the network freezes or multiplies otherwise than the file.
    pub fn first_retuned<'n>(&self, network: &'n Network) -> Option<&'n str> {
        let mut params = network.params();
        let retuned = params.find(|(name, param)| self.model.tuning_of(name) != Tuning::of(param));
        retuned.map(|(name, _)| name)
    }

    /// Sets the frozen flags and multipliers.
    pub fn apply_tuning(&self, network: &mut Network) {
        self.model.tune(network);
    }

    /// Leaves the learning rate, the frozen flags and the multipliers as they are.
    pub fn apply(self, network: &mut Network, optimizer: &mut State) {
        self.weights.apply(network);
        optimizer.param_states = self.param_states;
    }
}

fn first_difference<T>(kind: &str, saved: &[T], own: &[T]) -> Option<String>
where
    T: PartialEq + std::fmt::Debug,
{
    match saved.iter().zip(own).find(|(saved, own)| saved != own) {
        Some((saved, own)) => Some(format!("its network has the {kind} {saved:?}, not {own:?}")),
        None if saved.len() == own.len() => None,
        None => Some(format!("its network has {} {kind}s, not {}", saved.len(), own.len())),
    }
}
