//! The network and the training that a table gets when the user brings neither.

use super::{Encoder, Task};
use crate::loss::{CrossEntropy, Mse};
use crate::optim::{AdamW, Schedule};
use crate::{Dataset, Network, Result, Trainer};

const HIDDEN: [usize; 2] = [128, 64];
const LEARNING_RATE: f32 = 3e-3;
/// The number of updates to aim at.
const STEPS: usize = 6_000;
/// From this size, a table can spare a tenth of its rows to choose the best epoch.
const ROWS_TO_VALIDATE: usize = 2_000;

pub fn train(encoder: &Encoder, data: &Dataset<'_>, seed: u64) -> Result<Network> {
    let batch_size = (data.rows() / 32).next_power_of_two().clamp(32, 256);
    let batches = data.rows().div_ceil(batch_size);
    let epochs = (STEPS / batches).clamp(5, 100);

    // Weights decay at each update, so a long epoch needs less.
    let weight_decay = (12.0 / batches as f32).min(0.6);
    let optimizer = AdamW::new(LEARNING_RATE).weight_decay(weight_decay);
    let (mut trainer, dropout) = match encoder.task() {
        Task::Classify => (Trainer::new(CrossEntropy::new(), optimizer), 0.2),
        // Dropout's noise would blur an amount that the columns determine closely.
        Task::Regress => (Trainer::new(Mse::new(), optimizer), 0.0),
    };
    if data.rows() >= ROWS_TO_VALIDATE {
        // With this patience the schedule runs to its end, and then the best weights come back.
        trainer = trainer.validation_split(0.1).early_stopping(epochs);
    }

    let sizes = [encoder.inputs(), HIDDEN[0], HIDDEN[1], encoder.outputs()];
    let mut network = Network::mlp(&sizes).dropout(dropout).seed(seed).build()?;
    trainer
        .batch_size(batch_size)
        .epochs(epochs)
        .schedule(Schedule::cosine(epochs, 0.0).per_epoch())
        .seed(seed)
        .fit(&mut network, data)?;
    Ok(network)
}
