//! Trains the model that a table gets when the user brings no network.

use std::sync::Arc;

use super::fitting::Fitting;
use super::network::{Design, build};
use crate::layer::Activation;
use crate::loss::{CrossEntropy, Link, Mse};
use crate::optim::{AdamW, Schedule};
use crate::table::encode::bins::Bins;
use crate::table::encode::categories::ManyCategories;
use crate::table::encode::encoder::Encoder;
use crate::table::encode::variable::{Code, Coding};
use crate::table::read::Table;
use crate::table::read::date::Cycle;
use crate::table::schema::{Schema, Task};
use crate::{Dataset, Error, Network, Result, Trainer};

const MAX_MEMBERS: usize = 100;
const LEARNING_RATE: f32 = 1e-2;
/// Between fewer rows than this, a smooth function is the better guess.
const ROWS_FOR_KINKS: usize = 1_000;
/// From this size a table is large: it has rows enough to fill bins and to choose the best epoch.
const LARGE_ROWS: usize = 2_000;
/// Bins are fitted on at most this many rows.
const ROWS_FOR_BINS: usize = 50_000;
/// Bins multiply the inputs, so a table of more numbers than this, such as pixels, gets none.
const MOST_BINNED: usize = 100;

pub fn fit(schema: &Schema, table: &Table, fitting: &Fitting) -> Result<(Encoder, Network)> {
    let Fitting { members, seed, threads } = *fitting;
    if !(1..=MAX_MEMBERS).contains(&members) {
        return Err(Error::setting(
            "the size of an ensemble",
            format!("from 1 to {MAX_MEMBERS}"),
            members,
        ));
    }
    let mut encoder = Encoder::fit_with(schema, table, ManyCategories::Embedded)?;
    let (codes, targets) = encoder.codes_and_targets(table)?;
    if targets.len() >= LARGE_ROWS {
        add_bins(&mut encoder, &codes, &targets);
    }
    let data = encoder.dataset_of(codes, targets)?;
    let is_smooth = data.rows() < ROWS_FOR_KINKS;
    let design = Design {
        activation: if is_smooth { Activation::Silu } else { Activation::Relu },
        dropout: match encoder.task() {
            Task::Classify => [0.2, 0.2],
            // Dropout's noise would blur an amount that the columns determine closely.
            Task::Regress if is_smooth => [0.0, 0.0],
            Task::Regress => [0.1, 0.0],
        },
    };

    let members: Vec<_> = (0..members).collect();
    let mut ensemble = build(&encoder, design, &members, seed)?;
    for member in members {
        let seed = seed.wrapping_add(member as u64);
        let mut network = build(&encoder, design, &[member], seed)?;
        train(&mut network, &data, &encoder, seed, threads)?;
        for (name, param) in network.params() {
            ensemble.param_mut(name)?.set(&param.value())?;
        }
    }
    let link = if encoder.task() == Task::Classify { Link::Softmax } else { Link::Identity };
    ensemble.set_link("output", link)?;
    Ok((encoder, ensemble))
}

/// Gives bins to each variable whose codes are quantities.
fn add_bins(encoder: &mut Encoder, codes: &[Code], targets: &[Code]) {
    let classes = encoder.classes().map(<[_]>::len);
    let features = Arc::make_mut(&mut encoder.codebook.features);
    let rows = codes
        .chunks_exact(features.len())
        .zip(targets)
        .step_by(targets.len().div_ceil(ROWS_FOR_BINS));
    let is_quantity = |coding: &Coding| {
        matches!(
            coding,
            Coding::Numeric(_) | Coding::Trend(..) | Coding::Cycle(_, Cycle::Year | Cycle::Day)
        )
    };
    let quantities =
        features.iter_mut().enumerate().filter(|(_, feature)| is_quantity(&feature.coding));
    let quantities: Vec<_> = quantities.collect();
    if quantities.len() <= MOST_BINNED {
        for (at, feature) in quantities {
            let points = rows.clone().map(|(row, &target)| (row[at], target));
            feature.bins =
                Bins::fit(points.filter(|(code, _)| code.is_finite()).collect(), classes);
        }
    }
}

/// Trains one network, for as long and with as much decay as suits the size of the table.
fn train(
    network: &mut Network,
    data: &Dataset<'_>,
    encoder: &Encoder,
    seed: u64,
    threads: Option<usize>,
) -> Result<()> {
    let task = encoder.task();
    let is_large = data.rows() >= LARGE_ROWS;
    // Labels are noisier than most amounts, so they get fewer updates and more decay.
    let (steps, decay_an_epoch) = match task {
        Task::Classify => (4_000, 48.0),
        Task::Regress => (6_000, if is_large { 12.0 } else { 24.0 }),
    };
    let batch_size = if is_large { (data.rows() / 32).next_power_of_two().min(256) } else { 32 };
    let batches = data.rows().div_ceil(batch_size);
    let epochs = (steps / batches).clamp(5, 100);

    // Weights decay at each update, so a long epoch needs less.
    let weight_decay = (decay_an_epoch / batches as f32).min(0.6);
    let optimizer = AdamW::new(LEARNING_RATE).weight_decay(weight_decay);
    let mut trainer = match task {
        Task::Classify => Trainer::new(CrossEntropy::new(), optimizer),
        Task::Regress => Trainer::new(Mse::new(), optimizer),
    };
    // A classifier's decay holds it back well enough, unless an embedding can learn rows by heart.
    let mut codings = encoder.codebook.features.iter().map(|feature| &feature.coding);
    if is_large
        && (task == Task::Regress || codings.any(|coding| matches!(coding, Coding::Embedded(_))))
    {
        // With this patience the schedule runs to its end, and then the best weights come back.
        trainer = trainer.validation_split(0.1).early_stopping(epochs);
    }
    trainer = threads.into_iter().fold(trainer, Trainer::threads);
    trainer
        .batch_size(batch_size)
        .epochs(epochs)
        .schedule(Schedule::cosine(epochs, 0.0).per_epoch())
        .seed(seed)
        .fit(network, data)?;
    Ok(())
}
