//! The settings that decide where a run's weights end up, in words that can be saved and compared.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::objective::Term;
use super::problem::Problem;
use super::settings::Settings;
use crate::array::Shape;
use crate::loss::{OutputShape, RowCopies, Targets};
use crate::memory::{Buffer, collect, filled};
use crate::optim::{Optimizer, Schedule};
use crate::random::Key;
use crate::threads::Threads;

/// A user's loss is tried on at least this many outputs.
const MIN_TRIAL_VALUES: usize = 64;

/// The value of each setting, by its name.
///
/// Only names that two recipes share are compared, so a setting whose text has to change between
/// releases needs a new name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Recipe(BTreeMap<String, String>);

impl Recipe {
    pub(super) fn of(
        optimizer: &dyn Optimizer,
        schedule: &Schedule,
        settings: &Settings,
        training: &Problem<'_>,
    ) -> Self {
        let state = optimizer.state();
        let epochs = settings.epochs as u64;
        let data = training.loader.data;
        let steps_per_epoch = data.rows().div_ceil(settings.step_rows()) as u64;
        let steps = steps_per_epoch.saturating_mul(epochs);
        let describe = |term: &Term<'_>| {
            let objective = term.objective;
            let annealing = objective.annealing.as_ref().map_or_else(String::new, |schedule| {
                format!(", annealed by {}", schedule.saved_settings(steps, epochs))
            });
            let name = &training.output(term.target).name;
            format!("{} × {} on `{name}`{annealing}", objective.weight, loss_of(training, term))
        };
        let losses: Vec<_> = training.terms.iter().map(describe).collect();
        let files = data.inputs.iter().filter_map(|input| input.files());
        let readings: Vec<_> = files.map(|files| files.saved_settings()).collect();
        let entries = [
            ("loss", losses.join(" + ")),
            ("optimizer's configuration", optimizer.saved_settings()),
            ("L1 decay", state.l1_decay.to_string()),
            ("L2 decay", state.l2_decay.to_string()),
            ("decay of vectors", state.decays_vectors.to_string()),
            ("treatment of a table's other rows", format!("{:?}", state.idle_rows)),
            ("schedule", schedule.saved_settings(steps, epochs)),
            ("number of augmentations", data.augmentations.len().to_string()),
            ("augmentation of images", format!("{:?}", data.image_changes)),
            ("reading of files", format!("{readings:?}")),
            ("patience", format!("{:?}", settings.patience)),
            ("use of a metric", settings.has_metric.to_string()),
            ("decay of the average", format!("{:?}", settings.average_decay)),
            ("list of inputs to standardise", format!("{:?}", settings.standardized_inputs)),
            ("list of targets to standardise", format!("{:?}", settings.standardized_targets)),
            ("norm to clip at", format!("{:?}", settings.max_norm)),
        ];
        let recipe = Self(entries.map(|(name, value)| (name.to_owned(), value)).into());
        recipe.with_learning_rate(state.learning_rate)
    }

    /// Every checkpoint holds its optimizer's rate, also one that holds no recipe.
    pub fn with_learning_rate(mut self, rate: f32) -> Self {
        self.0.insert("learning rate".to_owned(), rate.to_string());
        self
    }

    /// Iterates over the name and the value of each setting.
    pub fn entries(&self) -> impl Iterator<Item = (String, String)> {
        self.0.clone().into_iter()
    }

    /// Returns the first setting in which `own` differs, in words.
    pub fn difference(&self, own: &Self) -> Option<String> {
        self.0.iter().find_map(|(name, saved)| {
            let own = own.0.get(name).filter(|&own| own != saved)?;
            Some(format!("its {name} is {saved}, not {own}"))
        })
    }
}

fn loss_of(problem: &Problem<'_>, term: &Term<'_>) -> String {
    let settings = term.objective.loss.saved_settings();
    if !settings.is_empty() {
        return settings;
    }
    match trial_sum(problem, term) {
        Some(sum) => format!("a loss of your own that gives {sum:.4e} on a trial"),
        None => "a loss of your own".to_owned(),
    }
}

/// Returns a loss's sum over made-up outputs between 0 and 1 and targets of 0 and 1, if it takes
/// those. They fit logits, probabilities, labels, counts and amounts alike.
fn trial_sum(problem: &Problem<'_>, term: &Term<'_>) -> Option<f64> {
    let largest = problem.output_shapes[term.target];
    let target_len =
        problem.loader.fields[problem.loader.target_field(term.target)].example.elements();
    // A score for each pair of rows needs the batch that its shape was inferred for.
    let rows = match problem.loader.is_own_place(term.target) {
        true => largest.shape.examples().0,
        false => MIN_TRIAL_VALUES.div_ceil(largest.shape.examples().1.max(1)),
    };
    let shape = Shape::joined(&[rows], largest.shape.get(1..)?).ok()?;
    let share = |at: usize| (Key::default().child(at as u64).bits() % 900 + 50) as f32 / 1_000.0;
    let outputs = collect((0..shape.elements()).map(share), "a trial").ok()?;
    let is_one = |at: usize| f32::from(at.is_multiple_of(3));
    let values = collect((0..rows * target_len).map(is_one), "a trial").ok()?;

    let loss = &*term.objective.loss;
    let mut copy = Buffer::default();
    let output = OutputShape { shape, ..largest };
    let targets = Targets::new(output, &values, None, &mut copy, Threads::ONE).ok()?;
    loss.check(&targets).ok()?;
    let mut gradient = filled(0.0, outputs.len(), "a trial").ok()?;
    RowCopies::default().sum(loss, &outputs, &targets, &mut gradient).ok()
}
