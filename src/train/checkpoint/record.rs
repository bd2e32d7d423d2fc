//! The trainer's JSON in a checkpoint's metadata, to and from the state that it stands for.
//!
//! **Frozen**, as the model's schema is. Dropout, shuffling and augmentation are functions of the
//! seed and the counts, so there is no generator's state to save.

use serde::{Deserialize, Serialize};

use super::details::Details;
use crate::error::Result;
use crate::io::MAX_COUNT;
use crate::optim;
use crate::train::fingerprint::Fingerprint;
use crate::train::objective::Ratio;
use crate::train::problem::Problem;
use crate::train::progress::{self, Call, EndedCall, EpochLog, PartialEpoch, Progress};
use crate::train::recipe::Recipe;
use crate::train::report::{self, Evaluation};
use crate::train::settings::Settings;
use crate::train::weights::{Average, WeightCopy};

pub(super) const TRAINER_KEY: &str = "gemmnet.trainer";
/// The tensors that early stopping will restore.
pub(super) const BEST_GROUP: &str = "best";
/// The tensors of the moving average.
pub(super) const AVERAGE_GROUP: &str = "average";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrainerRecord {
    pub identity: Identity,
    steps: u64,
    epochs: Vec<Epoch>,
    epochs_before_call: usize,
    current: Option<Current>,
    best: Option<Best>,
    plateau: Plateau,
}

/// What makes resuming safer. It has a key of its own, which a file may lack.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ResumeRecord {
    data: Option<u32>,
    earlier_calls: Vec<EndedCall>,
    is_finished: bool,
    epoch_is_unreported: bool,
    waits_from: Option<usize>,
    has_average: bool,
    /// With `data`, this makes the data's [`Fingerprint`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    whole_data: Option<u32>,
    #[serde(default)]
    recipe: Recipe,
    /// An average without this needs no correction, as if it were 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    average_mass: Option<f64>,
    /// The group of tensors that a finished run leaves in its network, which `Network::load` reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    final_weights: Option<String>,
    #[serde(default)]
    details: Details,
}

impl ResumeRecord {
    pub fn new(progress: &Progress, settings: &Settings) -> Self {
        let best = progress.call.best.as_ref().map(|_| BEST_GROUP);
        let average = progress.average.as_ref().map(|_| AVERAGE_GROUP);
        let is_over = progress.call_is_over(settings.epochs, settings.patience);
        Self {
            data: progress.call.data.sample,
            earlier_calls: progress.earlier_calls.clone(),
            is_finished: progress.call.is_finished,
            epoch_is_unreported: progress.epoch_is_unreported,
            waits_from: progress.call.best.as_ref().map(|best| best.waits_from),
            has_average: progress.average.is_some(),
            whole_data: progress.call.data.whole,
            recipe: progress.call.recipe.clone(),
            average_mass: progress.average.as_ref().map(|average| average.mass),
            final_weights: best.or(average).filter(|_| is_over).map(str::to_owned),
            details: Details::new(progress),
        }
    }
}

/// The settings that decide which rows each step sees.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Identity {
    seed: u64,
    batch_size: usize,
    accumulation: usize,
    shuffle: bool,
    standardize: bool,
    rows: usize,
    validation_rows: usize,
    targets: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    groups_by_length: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Epoch {
    steps: u64,
    rows: usize,
    loss: f64,
    validation_loss: Option<f64>,
    accuracy: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    metric: Option<f64>,
    learning_rate: f32,
    seconds: f64,
    multiplications: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Current {
    rows_done: usize,
    /// A sum and its denominator for each term of the loss.
    losses: Vec<[f64; 2]>,
    learning_rate: f32,
    seconds: f64,
    multiplications: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Best {
    epoch: usize,
    loss: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Plateau {
    best: Option<f64>,
    waited: usize,
    reductions: u32,
}

impl Identity {
    pub(in crate::train) fn new(
        settings: &Settings,
        training: &Problem<'_>,
        validation: Option<&Problem<'_>>,
    ) -> Self {
        let Settings { seed, batch_size, accumulation, shuffle, standardize, .. } = *settings;
        let rows = training.loader.data.rows();
        let targets = training.terms.len();
        let validation_rows = validation.map_or(0, |task| task.loader.data.rows());
        Self {
            seed,
            batch_size,
            accumulation,
            shuffle,
            standardize,
            rows,
            validation_rows,
            targets,
            groups_by_length: training.loader.data.groups_by_length,
        }
    }

    /// Returns the first setting in which `own` differs, in words.
    pub fn difference(&self, own: &Self) -> Option<String> {
        let mut pairs = self.settings().into_iter().zip(own.settings());
        let ((name, saved), (_, own)) = pairs.find(|(saved, own)| saved != own)?;
        Some(format!("its {name} is {saved}, not {own}"))
    }

    pub fn settings(&self) -> [(&'static str, String); 9] {
        [
            ("seed", self.seed.to_string()),
            ("batch size", self.batch_size.to_string()),
            ("number of batches to accumulate", self.accumulation.to_string()),
            ("`shuffle`", self.shuffle.to_string()),
            ("`standardize`", self.standardize.to_string()),
            ("number of training rows", self.rows.to_string()),
            ("number of validation rows", self.validation_rows.to_string()),
            ("number of targets", self.targets.to_string()),
            ("`group_by_length`", self.groups_by_length.to_string()),
        ]
    }
}

impl TrainerRecord {
    pub fn new(identity: Identity, progress: &Progress, plateau: &optim::Plateau) -> Self {
        let Progress { steps, epochs, current, call, .. } = progress;
        let optim::Plateau { best, waited, reductions } = *plateau;
        Self {
            identity,
            steps: *steps,
            epochs: epochs.iter().map(Epoch::new).collect(),
            epochs_before_call: call.first_epoch,
            current: (current.rows_done > 0).then(|| Current::new(current)),
            best: call.best.as_ref().map(|best| Best { epoch: best.epoch, loss: best.score }),
            plateau: Plateau { best, waited, reductions },
        }
    }

    /// Tells whether a trainer could have got here, as far as its arithmetic relies on that.
    pub fn is_consistent(&self, resume: &ResumeRecord) -> bool {
        let last_epochs = resume.earlier_calls.iter().map(|call| call.last_epoch);
        let Identity { rows, targets, .. } = self.identity;
        self.steps.max(self.plateau.waited as u64) < MAX_COUNT
            && self.plateau.reductions < u32::MAX / 2
            && last_epochs.chain([self.epochs_before_call]).is_sorted()
            && resume.waits_from.is_none_or(|epoch| epoch <= self.epochs.len())
            && resume.average_mass.is_none_or(|mass| mass > 0.0 && mass <= 1.0)
            && self.epochs_before_call <= self.epochs.len()
            && self.best.iter().all(|best| (1..=self.epochs.len()).contains(&best.epoch))
            && self.current.iter().all(|now| now.rows_done < rows && now.losses.len() == targets)
    }

    pub fn into_state(
        self,
        resume: ResumeRecord,
        read_group: impl Fn(&str) -> Result<WeightCopy>,
    ) -> Result<(Progress, optim::Plateau)> {
        let best = match self.best {
            Some(Best { epoch, loss }) => {
                let waits_from = resume.waits_from.unwrap_or(epoch);
                Some(progress::Best {
                    epoch,
                    score: loss,
                    waits_from,
                    weights: read_group(BEST_GROUP)?,
                })
            }
            None => None,
        };
        let average = resume.has_average.then(|| read_group(AVERAGE_GROUP)).transpose()?;
        let mass = resume.average_mass.unwrap_or(1.0);
        let mut epochs: Vec<_> =
            self.epochs.iter().zip(1..).map(|(epoch, at)| epoch.numbered(at)).collect();
        let mut current = self.current.map(|now| now.of(self.identity.rows)).unwrap_or_default();
        resume.details.add_to(&mut epochs, &mut current);
        let progress = Progress {
            steps: self.steps,
            epochs: EpochLog::new(epochs),
            current,
            call: Call {
                first_epoch: self.epochs_before_call,
                best,
                data: Fingerprint { sample: resume.data, whole: resume.whole_data },
                recipe: resume.recipe,
                is_finished: resume.is_finished,
                ended: None,
            },
            earlier_calls: resume.earlier_calls,
            epoch_is_unreported: resume.epoch_is_unreported,
            average: average.map(|weights| Average { weights, mass }),
        };
        let Plateau { best, waited, reductions } = self.plateau;
        Ok((progress, optim::Plateau { best, waited, reductions }))
    }
}

impl Epoch {
    fn new(epoch: &report::Epoch) -> Self {
        Self {
            steps: epoch.steps,
            rows: epoch.rows,
            loss: epoch.loss,
            validation_loss: epoch.validation.map(|validation| validation.loss),
            accuracy: epoch.validation.and_then(|validation| validation.accuracy),
            metric: epoch.metric,
            learning_rate: epoch.learning_rate,
            seconds: epoch.seconds,
            multiplications: epoch.multiplications,
        }
    }

    fn numbered(&self, epoch: usize) -> report::Epoch {
        let Self { steps, rows, loss, accuracy, learning_rate, seconds, multiplications, .. } =
            *self;
        let validation = self.validation_loss.map(|loss| Evaluation { loss, accuracy });
        report::Epoch {
            epoch,
            steps,
            rows,
            loss,
            terms: Vec::new(),
            gradient_norm: None,
            validation,
            metric: self.metric,
            learning_rate,
            seconds,
            multiplications,
        }
    }
}

impl Current {
    fn new(current: &PartialEpoch) -> Self {
        let PartialEpoch { rows_done, learning_rate, seconds, multiplications, .. } = *current;
        let losses = current.losses.iter().map(|loss| [loss.sum, loss.denominator]).collect();
        Self { rows_done, losses, learning_rate, seconds, multiplications }
    }

    fn of(self, rows: usize) -> PartialEpoch {
        let Self { rows_done, losses, learning_rate, seconds, multiplications } = self;
        let losses = losses.iter().map(|&[sum, denominator]| Ratio { sum, denominator }).collect();
        PartialEpoch {
            rows_done,
            rows,
            losses,
            learning_rate,
            seconds,
            multiplications,
            ..PartialEpoch::default()
        }
    }
}
