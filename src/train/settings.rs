//! The trainer's plain settings.

use crate::error::{Result, require};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub batch_size: usize,
    pub accumulation: usize,
    pub epochs: usize,
    pub seed: u64,
    pub shuffle: bool,
    pub threads: Option<usize>,
    pub max_norm: Option<f32>,
    pub patience: Option<usize>,
    pub average_decay: Option<f32>,
    pub standardize: bool,
    /// The inputs that the user chose to standardise, instead of leaving that to the trainer.
    pub standardized_inputs: Option<Vec<String>>,
    /// The outputs whose targets the user chose to standardise.
    pub standardized_targets: Option<Vec<String>>,
    pub resumes_on_other_data: bool,
    /// Whether a checkpoint does without the frozen parameters.
    pub leaves_out_frozen: bool,
    pub tracks_gradient_norm: bool,
    pub has_step_callback: bool,
    pub has_epoch_callback: bool,
    pub has_metric: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_size: 32,
            accumulation: 1,
            epochs: 1,
            seed: 0,
            shuffle: true,
            threads: None,
            max_norm: None,
            patience: None,
            average_decay: None,
            standardize: false,
            standardized_inputs: None,
            standardized_targets: None,
            resumes_on_other_data: false,
            leaves_out_frozen: false,
            tracks_gradient_norm: false,
            has_step_callback: false,
            has_epoch_callback: false,
            has_metric: false,
        }
    }
}

impl Settings {
    /// Returns the rows of one step.
    pub fn step_rows(&self) -> usize {
        self.batch_size.saturating_mul(self.accumulation)
    }

    /// Tells whether each step needs the norm of its gradients, and so has to store them all.
    pub fn measures_gradient_norm(&self) -> bool {
        self.tracks_gradient_norm || self.max_norm.is_some()
    }

    /// Tells whether anything can end a call before it has run all its epochs.
    pub fn may_end_early(&self) -> bool {
        self.patience.is_some() || self.has_step_callback || self.has_epoch_callback
    }

    pub fn check(&self) -> Result<()> {
        require::at_least_one("batch size", self.batch_size)?;
        require::at_least_one("batches to accumulate", self.accumulation)?;
        require::at_least_one("patience", self.patience.unwrap_or(1))?;
        require::below_one("the decay of the average", self.average_decay.unwrap_or(0.0))?;
        require::positive("the norm to clip at", self.max_norm.unwrap_or(1.0))
    }
}
