//! Writing a run to a file, and going on from that file.

mod details;
mod lock;
mod record;

use std::path::{Path, PathBuf};

use lock::Lock;
pub(super) use record::Identity;
use record::{AVERAGE_GROUP, BEST_GROUP, ResumeRecord, TRAINER_KEY, TrainerRecord};

use super::fingerprint::Fingerprint;
use super::progress::{EndedCall, EpochLog, Progress, TrainState};
use super::recipe::Recipe;
use super::report::History;
use super::settings::Settings;
use super::weights::WeightCopy;
use crate::error::{Error, Result, require};
use crate::io::{RESUME_KEY, Snapshot, TensorFile, TensorFileWriter, check_writable};
use crate::network::Network;
use crate::optim::Plateau;

/// How a call of `fit` begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    /// It is a new call.
    New,
    /// It goes on with the call that wrote the checkpoint.
    Resumed,
    /// It had ended before the call that wrote the checkpoint, so there is nothing to train.
    Skipped,
}

/// A call of `fit`, as a checkpoint is compared with it.
pub(super) struct CallOfFit<'a> {
    pub settings: &'a Settings,
    pub identity: Identity,
    pub data: Fingerprint,
    pub recipe: Recipe,
}

impl CallOfFit<'_> {
    fn repeats(&self, call: &EndedCall) -> bool {
        let data = Fingerprint { sample: call.data, whole: call.whole_data };
        call.epochs == self.settings.epochs && !self.data.differs_from(data)
    }
}

/// Where and how often a trainer saves its run.
#[derive(Default)]
pub(super) struct Checkpoints {
    path: Option<PathBuf>,
    pub every_steps: Option<usize>,
    /// What the latest call of `fit` runs on. It is `None` until the file has been found to be this
    /// run's, or absent, and until then nothing is written.
    identity: Option<Identity>,
    /// The lock is held for the length of a call.
    lock: Option<Lock>,
    skipped_calls: usize,
    /// The epochs that the skipped calls had run.
    skipped_epochs: EpochLog,
}

impl Checkpoints {
    pub fn set_path(&mut self, path: &Path) {
        *self =
            Self { path: Some(path.to_owned()), every_steps: self.every_steps, ..Self::default() };
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Locks the checkpoint, and takes the run from it if this trainer has not seen it yet. After an
    /// error nothing has changed.
    pub fn start(
        &mut self,
        network: &mut Network,
        state: &mut TrainState<'_>,
        call: &CallOfFit<'_>,
        notices: &mut Vec<String>,
    ) -> Result<Start> {
        require::at_least_one("the steps between checkpoints", self.every_steps.unwrap_or(1))?;
        let Some(path) = &self.path else {
            let lone = |_| Err(Error::invalid("`checkpoint_every` needs `checkpoint`"));
            return self.every_steps.map_or(Ok(Start::New), lone);
        };
        check_writable(path)?;
        // A call that ended in a panic has left its lock.
        self.lock = None;
        self.lock = Lock::acquire(path)?;
        if self.lock.is_none() {
            notices.push(format!(
                "{} cannot be locked, so nothing keeps a second run away from it",
                path.display()
            ));
        }
        let skipped = self.skipped_calls;
        let repeats = |progress: &Progress| {
            progress.earlier_calls.get(skipped).is_some_and(|earlier| call.repeats(earlier))
        };
        if self.identity.is_none() && skipped > 0 && repeats(&state.progress) {
            return Ok(Start::Skipped);
        }
        let is_first = self.identity.is_none();
        let mut start = Start::New;
        if is_first && path.try_exists().map_err(|cause| Error::io(path, cause))? {
            let file = TensorFile::open(path)?.numbered_like(network)?;
            let saved = SavedRun::read(&file, network, state)?;
            if repeats(&saved.progress) {
                saved.apply(network, state);
                return Ok(Start::Skipped);
            }
            saved.compare(&file, network, call, notices)?;
            saved.apply(network, state);
            start = Start::Resumed;
        } else if is_first {
            state.progress.earlier_calls.clear();
            state.progress.call.ended = None;
        }
        self.identity = Some(call.identity);
        Ok(start)
    }

    /// Returns the history that the next skipped call had ended with.
    pub fn skip_call(&mut self, progress: &Progress, mut notices: Vec<String>) -> History {
        let count = &mut self.skipped_calls;
        let epochs = &mut self.skipped_epochs;
        let EndedCall { last_epoch, best_epoch, .. } = progress.earlier_calls[*count];
        progress.epochs[epochs.len()..last_epoch]
            .iter()
            .for_each(|epoch| epochs.push(epoch.clone()));
        *count += 1;
        notices.push(format!(
            "the checkpoint is from call {} of `fit`, so call {count} has nothing to train, and \
             the network has the checkpoint's later weights",
            progress.earlier_calls.len() + 1
        ));
        History { epochs: epochs.share(), best_epoch, interrupted: false, notices }
    }

    /// Releases the lock, and tells a diverged run which file it would resume from.
    pub fn end_call(&mut self, outcome: &mut Result<History>) {
        self.lock = None;
        if let Err(Error::Diverged { checkpoint, .. }) = outcome {
            *checkpoint = self.path.clone().filter(|path| path.exists());
        }
    }

    /// Tells whether the step just taken is one to save at. An epoch's last is saved with its epoch.
    pub fn is_due(&self, progress: &Progress) -> bool {
        self.every_steps.is_some_and(|every| progress.steps.is_multiple_of(every as u64))
            && progress.current.rows_done < progress.current.rows
    }

    /// Does nothing for a trainer without a checkpoint. Of several ranks, only the first has looked
    /// for the file, and so only it writes.
    pub fn write(
        &self,
        network: &Network,
        state: &TrainState<'_>,
        settings: &Settings,
    ) -> Result<()> {
        let Some((path, identity)) = self.path.as_ref().zip(self.identity) else { return Ok(()) };
        let mut writer = contents(network, state, settings, identity)?;
        if settings.leaves_out_frozen {
            writer.leave_out_frozen(network, state.optimizer.state())?;
        }
        writer.save(path)
    }
}

/// A run that was read from a file, checked so that applying it cannot fail.
pub(super) struct SavedRun {
    pub snapshot: Snapshot,
    identity: Identity,
    progress: Progress,
    plateau: Plateau,
}

impl SavedRun {
    pub fn read(file: &TensorFile<'_>, network: &Network, state: &TrainState<'_>) -> Result<Self> {
        let Some(record) = file.record::<TrainerRecord>(TRAINER_KEY)? else {
            return Err(file.wrong("it is not a checkpoint that a `Trainer` wrote"));
        };
        let snapshot = Snapshot::read(file, network, state.optimizer.state())?;
        let identity = record.identity;
        let resume = file.record(RESUME_KEY)?.unwrap_or_default();
        if !record.is_consistent(&resume) {
            return Err(file.wrong("the counts of steps, epochs and rows contradict each other"));
        }
        let read_group = |group: &str| {
            let matrices = network
                .params()
                .map(|(name, param)| snapshot.copy_in_group(file, group, name, param));
            matrices.collect::<Result<_>>().map(WeightCopy)
        };
        let (progress, plateau) = record.into_state(resume, read_group)?;
        Ok(Self { snapshot, identity, progress, plateau })
    }

    /// Refuses a call that cannot go on from this run, and notes how one that can differs from it.
    fn compare(
        &self,
        file: &TensorFile<'_>,
        network: &Network,
        call: &CallOfFit<'_>,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        if let Some(difference) = self.identity.difference(&call.identity) {
            return Err(file.of_another_run(&difference));
        }
        let Settings { epochs, patience, resumes_on_other_data, .. } = *call.settings;
        let is_over = self.progress.call_is_over(epochs, patience);
        if call.data.differs_from(self.progress.call.data) {
            if is_over {
                return Err(file.of_another_run("it was finished on other data of the same size"));
            }
            if !resumes_on_other_data {
                return Err(file.wrong(
                    "this checkpoint was trained on other data of the same size: use that data or \
                     another file, or call `resume_on_other_data`",
                ));
            }
            notices.push(
                "the checkpoint was trained on other data, and the run goes on from its weights"
                    .to_owned(),
            );
        }
        match self.other_setting(network, call) {
            Some(difference) if is_over => Err(file.of_another_run(&format!(
                "it has finished, so nothing is left to train, and {difference}"
            ))),
            Some(difference) => {
                notices.push(format!(
                    "the run goes on with this program's settings, which are not the checkpoint's: \
                     {difference}"
                ));
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Returns the first setting with which the call would not have reached these weights, in words.
    fn other_setting(&self, network: &Network, call: &CallOfFit<'_>) -> Option<String> {
        let saved = &self.progress.call;
        let epochs_run = self.progress.epochs.len() - saved.first_epoch;
        let epochs = call.settings.epochs;
        if epochs_run > epochs && !saved.is_finished {
            return Some(format!("its number of epochs is {epochs_run}, not {epochs}"));
        }
        if let Some(name) = self.snapshot.first_retuned(network) {
            return Some(format!("it has other frozen flags or multipliers, first for `{name}`"));
        }
        let recipe = saved.recipe.clone().with_learning_rate(self.snapshot.learning_rate);
        recipe.difference(&call.recipe)
    }

    pub fn apply(self, network: &mut Network, state: &mut TrainState<'_>) {
        state.progress = self.progress;
        state.schedule.plateau = self.plateau;
        self.snapshot.apply(network, state.optimizer.state_mut());
    }
}

/// Puts together the checkpoint of a run.
pub(super) fn contents<'a>(
    network: &'a Network,
    state: &'a TrainState<'_>,
    settings: &Settings,
    identity: Identity,
) -> Result<TensorFileWriter<'a>> {
    let TrainState { optimizer, schedule, progress } = state;
    let mut writer = TensorFileWriter::of_training(network, optimizer.state())?;
    let best = progress.call.best.as_ref().map(|best| &best.weights);
    let average = progress.average.as_ref().map(|average| &average.weights);
    for (group, copy) in [(BEST_GROUP, best), (AVERAGE_GROUP, average)] {
        for ((name, param), values) in network.params().zip(copy.iter().flat_map(|copy| &copy.0)) {
            match values {
                Some(values) => writer.add_to_group(group, name, param, values.view())?,
                None if param.is_frozen() => {}
                None => writer.add_to_group(group, name, param, param.value())?,
            }
        }
    }
    writer.add_record(TRAINER_KEY, &TrainerRecord::new(identity, progress, &schedule.plateau))?;
    writer.add_record(RESUME_KEY, &ResumeRecord::new(progress, settings))?;
    Ok(writer)
}
