//! Several ranks train as one process does, and end with the same bits as each other.

use std::sync::Mutex;

use gemmnet::data::{ImageAugmentation, Pixels, Ragged};
use gemmnet::layer::{Attention, Constant, Conv2d, Dropout, Embedding, Flatten, Linear, MatMul};
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array1, s};
use gemmnet::network::Normalization;
use gemmnet::optim::{AdaGrad, Optimizer, Schedule, Sgd, State, Update};
use gemmnet::train::Control;
use gemmnet::{Dataset, Init, Network, Result, Shape, Trainer};

use crate::job::{HOST_STARTS_MPI, Jobs};
use crate::problem::*;

/// Trains with `mpi` and without, compares, and gives the former's fingerprint.
fn both_ways<'a>(
    trainer: impl Fn() -> Trainer<'a>,
    net: Network,
    data: &Dataset<'_>,
) -> Result<String> {
    let together = fitted(trainer().mpi(), net.clone(), data)?;
    assert_close(&together, &fitted(trainer(), net, data)?);
    Ok(fingerprint(&together.0))
}

fn on_two_and_three(jobs: Option<Jobs>) {
    for jobs in jobs.iter() {
        for ranks in [2, 3] {
            jobs.unanimous(ranks, "");
        }
    }
}

#[test]
fn fifty_steps_with_dropout_and_ranks_without_rows() {
    on_two_and_three(Jobs::of(|rank| {
        let data = classes(ROWS, 0)?;
        // Only rank 0's first weights may count.
        let own = mlp().seed(1 + rank.number as u64).build()?;
        let together = fitted(trainer(adam()).mpi(), own, &data)?;
        assert_eq!(together.1.last().unwrap().steps, 50);
        assert_close(&together, &fitted(trainer(adam()), mlp().build()?, &data)?);
        Ok(fingerprint(&together.0))
    }));
}

#[test]
fn a_source_with_lengths_a_fixed_input_and_missing_targets() {
    on_two_and_three(Jobs::of(|_| {
        let length = |row: usize| 1 + row % 4;
        let data = Dataset::from_fn(ROWS, &[2], |example| {
            let row = example.row();
            for at in 0..2 * length(row) {
                let value = ((3 * row + at) as f32).sin();
                example.input(0)[at] = value;
                example.target(0)[at] = if value > 0.8 { f32::NAN } else { 5.0 + value };
            }
            Ok(())
        })?;
        let data = data.input_lengths(0, length)?.target_lengths(0, length)?.allow_missing(0)?;
        let data = data.fixed_input("mixer", [[1.0, 0.5], [-0.5, 2.0]])?;
        let mut graph = Network::graph();
        let operands = [graph.input("x", &[Shape::ANY, 2]), graph.fixed_input("mixer", &[2, 2])];
        let mixed = graph.add(MatMul::new(), &operands);
        let y = graph.add(Linear::new(2, 2), &[mixed]);
        graph.output("y", y);
        let net = graph.build()?;
        let new = || Trainer::new(Mse::new(), Sgd::new(0.05)).standardize().track_gradient_norm();
        let together = fitted(new().mpi(), net.clone(), &data)?;
        let alone = fitted(new(), net, &data)?;
        assert_close(&together, &alone);
        let [found, expected] = [&together, &alone].map(|own| own.1.last().unwrap());
        for (found, expected) in [
            (found.terms[0].loss, expected.terms[0].loss),
            (found.gradient_norm.unwrap(), expected.gradient_norm.unwrap()),
        ] {
            approx::assert_relative_eq!(found, expected, max_relative = 1e-5);
        }
        Ok(fingerprint(&together.0))
    }));
}

#[test]
fn a_segmenter_with_two_losses_moving_masks_and_an_average() {
    on_two_and_three(Jobs::of(|_| {
        let images = features(ROWS, 0).into_shape_with_order((ROWS, 1, 3, 4)).unwrap();
        let labels = images.slice(s![.., 0, .., ..]).mapv(|value| usize::from(value > 0.0));
        let bytes = images.mapv(|value| (128.0 * value + 128.0) as u8);
        let data = Dataset::new(Pixels::new(bytes), labels)?;
        let data = data.augment_images(ImageAugmentation::new().flip())?;
        let net = Network::sequential(&[1, 3, 4]).layer(Conv2d::new(1, 2, 3).padding(1)).build()?;
        let new = || {
            trainer(adam())
                .output_loss("output", CrossEntropy::new(), 1.0)
                .output_loss("output", CrossEntropy::new().label_smoothing(0.5), 2.0)
                .anneal(Schedule::fixed().warm_up(20))
                .average_weights(0.99)
        };
        both_ways(new, net, &data)
    }));
}

#[test]
fn sentences_without_their_padding_under_a_relative_bias() {
    on_two_and_three(Jobs::of(|_| {
        let words = features(ROWS, 0).mapv(|x| (x.abs() * 5.0) as usize);
        let rows = (0..ROWS).map(|row| words.slice(s![row, ..=row * 5 % FEATURES]));
        let sentences = Ragged::new(rows)?;
        let mut graph = Network::graph();
        let tokens = graph.input("tokens", &[Shape::ANY]);
        let mask = graph.optional_input("mask", 1.0);
        let x = graph.add(Embedding::new(6, 18), &[tokens]);
        let x = graph.add(Dropout::new(0.2), &[x]);
        let bias = graph.add(Constant::new(&[2, 5], Init::Normal(1.0)), &[]);
        let logits = graph.add(Attention::new(2).relative_bias().dropout(0.2), &[x, bias, mask]);
        graph.output("logits", logits);
        let data = Dataset::builder().input("tokens", &sentences).target("logits", &sentences);
        both_ways(|| trainer(Sgd::new(0.1)), graph.build()?, &data.build()?)
    }));
}

#[test]
fn one_rank_gives_the_bits_of_a_plain_run() -> Result<()> {
    let run = |trainer| Ok(fingerprint(&fitted(trainer, mlp().build()?, &classes(ROWS, 0)?)?.0));
    let Some(jobs) = Jobs::of(|_| run(trainer(adam()).mpi())) else { return Ok(()) };
    assert_eq!(jobs.unanimous(1, ""), run(trainer(adam()))?);
    Ok(())
}

#[test]
fn a_host_that_uses_mpi_itself_keeps_its_messages() {
    use mpi::traits::{Communicator, Destination, Source};

    let jobs = Jobs::of(|rank| {
        let world = mpi::topology::SimpleCommunicator::world();
        let other = world.process_at_rank(1 - rank.number as i32);
        mpi::request::scope(|scope| {
            let sent = other.immediate_send(scope, &7.5_f32);
            let report =
                both_ways(|| trainer(adam()).epochs(1), mlp().build()?, &classes(ROWS, 0)?);
            assert_eq!(other.receive::<f32>().0, 7.5);
            sent.wait();
            report
        })
    });
    jobs.inspect(|jobs| drop(jobs.unanimous(2, HOST_STARTS_MPI)));
}

#[test]
fn weights_clipping_accumulation_and_frozen_layers() {
    on_two_and_three(Jobs::of(|_| {
        let weights = Array1::from_shape_fn(ROWS + 4, |row| (row % 5) as f32);
        let (data, mut net) = (classes(ROWS + 4, 0)?.weighted(weights)?, mlp().build()?);
        net.set_frozen("0", true)?;
        net.optimize_for_serving()?;
        let sgd = || Sgd::new(0.05).momentum(0.9).weight_decay(1e-3);
        both_ways(|| trainer(sgd()).batch_size(7).accumulate(4).clip_norm(0.5), net, &data)
    }));
}

#[test]
fn a_table_is_stepped_on_the_rows_that_any_rank_looked_up() {
    on_two_and_three(Jobs::of(|_| {
        // The table is large enough to be split, if it were any other parameter.
        let rows = features(ROWS, 1).mapv(|x| (x.powi(8) * 19_999.0) as usize);
        let data = Dataset::new(rows, Array1::from_shape_fn(ROWS, |row| row % 3))?;
        let table =
            Network::sequential(&[FEATURES]).layer(Embedding::new(20_000, 3).padding_index(0));
        let net = table.layer(Flatten::new()).layer(Linear::new(3 * FEATURES, 3)).build()?;
        let lazy = both_ways(|| trainer(adam().lazy()).clip_norm(0.5), net.clone(), &data)?;
        let exact = both_ways(|| trainer(AdaGrad::new(0.01)).accumulate(2), net.clone(), &data)?;
        Ok(lazy + &exact + &both_ways(|| trainer(adam()).epochs(2), net, &data)?)
    }));
}

#[test]
fn validation_early_stopping_and_plateaus_are_decided_together() {
    on_two_and_three(Jobs::of(|_| {
        // Labels that are mere noise make the validation loss rise as training goes on.
        let noise = Dataset::new(features(1500, 9), Array1::from_shape_fn(1500, |row| row % 3))?;
        let patient = || {
            let schedule = Schedule::reduce_on_plateau(0.5, 0);
            trainer(adam()).validation(&noise).early_stopping(3).schedule(schedule)
        };
        let (data, net) = (classes(ROWS, 0)?, mlp().build()?);
        assert!(patient().fit(&mut net.clone(), &data)?.epochs().len() < 10);
        both_ways(patient, net, &data)
    }));
}

#[test]
fn standardizing_sees_the_rows_of_all_ranks() {
    on_two_and_three(Jobs::of(|_| {
        let mut x = features(ROWS, 4).mapv(|x| f64::from(x) * 50.0 + 1e6);
        x.column_mut(2).fill(0.1);
        let y = (&x.slice(s![.., ..2]) - 1e6) / 25.0;
        let (data, net) = (Dataset::new(&x, &y)?, Network::mlp(&[FEATURES, 8, 2]).build()?);
        let trainer = || Trainer::new(Mse::new(), adam()).standardize().epochs(5);
        let (together, _) = fitted(trainer().mpi(), net.clone(), &data)?;
        let (alone, _) = fitted(trainer(), net, &data)?;
        // The constant column must be only centred, or a new value in it would be blown up.
        let probe = &x + 0.5;
        let predictions = together.predict(&probe)?;
        approx::assert_abs_diff_eq!(predictions, alone.predict(&probe)?, epsilon = 1e-4);
        Ok(format!("{:?}", predictions.as_slice()))
    }));
}

/// It needs whole parameters: each moves by the learning rate, as a Frobenius norm.
struct Normalized(State);

impl Optimizer for Normalized {
    fn state(&self) -> &State {
        &self.0
    }

    fn state_mut(&mut self) -> &mut State {
        &mut self.0
    }

    fn update(&self, mut update: Update<'_, '_>) {
        let norm = update.gradient.pow2().sum().sqrt() + 1e-3;
        update.value.scaled_add(-update.learning_rate / norm, &update.gradient);
    }
}

#[test]
fn a_users_optimizer_sees_whole_gradients() {
    on_two_and_three(Jobs::of(|_| {
        let optimizer = || Normalized(State::new("Normalized", 0.01, 0));
        both_ways(|| trainer(optimizer()).epochs(3), mlp().build()?, &classes(ROWS, 0)?)
    }));
}

#[test]
fn layers_that_mix_rows_treat_each_share_as_an_accumulated_batch() {
    on_two_and_three(Jobs::of(|rank| {
        let mut towers = Network::graph();
        let sides = ["left", "right"].map(|name| {
            let x = towers.input(name, &[FEATURES]);
            towers.add(Linear::new(FEATURES, 5), &[x])
        });
        let similarity = towers.add(MatMul::new().transpose_right(), &sides);
        towers.output("similarity", similarity);
        let pairs =
            Dataset::builder().input("left", features(48, 1)).input("right", features(48, 2));
        let pairs = pairs.own_place_target("similarity").build()?;
        let normalized = mlp().normalization(Normalization::Batch).build()?;

        let mut report = String::new();
        for (net, data) in [(towers.build()?, pairs), (normalized, classes(48, 0)?)] {
            let trainer = || trainer(Sgd::new(0.01)).epochs(3);
            let together = fitted(trainer().batch_size(24).mpi(), net.clone(), &data)?;
            let shares = trainer().batch_size(24 / rank.count).accumulate(rank.count);
            assert_close(&together, &fitted(shares, net, &data)?);
            report += &fingerprint(&together.0);
        }
        Ok(report)
    }));
}

#[test]
fn batch_norm_never_gets_a_share_of_one_row() {
    on_two_and_three(Jobs::of(|_| {
        // Only rank 0 can have rows, so it is a plain run.
        let net = mlp().normalization(Normalization::Batch).build()?;
        both_ways(|| trainer(Sgd::new(1e-3)).batch_size(3).epochs(1), net, &classes(12, 0)?)
    }));
}

#[test]
fn a_stop_on_one_rank_stops_all_and_the_next_call_goes_on() {
    on_two_and_three(Jobs::of(|rank| {
        let data = classes(ROWS, 0)?;
        let twice = |trainer: Trainer<'_>, stops: bool| {
            let mut trainer = trainer.epochs(3).on_step(move |step, _| {
                Ok(if stops && step.step == 7 { Control::Stop } else { Control::Continue })
            });
            let mut net = mlp().build()?;
            assert!(trainer.fit(&mut net, &data)?.was_interrupted());
            fitted(trainer, net, &data)
        };
        let together = twice(trainer(adam()).mpi(), rank.number == 1)?;
        assert_close(&together, &twice(trainer(adam()), true)?);
        Ok(fingerprint(&together.0))
    }));
}

#[test]
fn each_row_is_read_by_one_rank_only() {
    let jobs = Jobs::of(|_| {
        let read = Mutex::new(String::new());
        let data = Dataset::from_fn(ROWS, &[1], |example| {
            *read.lock().unwrap() += &format!("{} ", example.row());
            Ok(())
        })?;
        let trainer = Trainer::new(CrossEntropy::new(), adam()).validation_split(0.2).mpi();
        fitted(trainer, mlp().build()?, &data)?;
        Ok(read.lock().unwrap().clone())
    });
    let Some(jobs) = jobs else { return };
    let reports = jobs.reports(3, "");
    assert!(reports.iter().all(|report| !report.is_empty()));
    let rows = reports.iter().flat_map(|report| report.split_whitespace());
    let mut rows: Vec<usize> = rows.map(|row| row.parse().unwrap()).collect();
    rows.sort();
    assert_eq!(rows, (0..ROWS).collect::<Vec<_>>());
}

#[test]
#[cfg(feature = "npy")]
fn a_rank_needs_only_its_own_rows_of_a_mapped_file() {
    let jobs = Jobs::of(|rank| {
        let (x, labels) = (features(2 * BATCH, 0), Array1::from_shape_fn(2 * BATCH, |row| row % 3));
        // Unshuffled, the two ranks take half batches in turn. Reading any other row is an error.
        let mut own = x.clone();
        for row in (0..2 * BATCH).filter(|row| row / (BATCH / 2) % 2 != rank.number) {
            own.row_mut(row).fill(f32::NAN);
        }
        let path = rank.folder.join(format!("{}.npy", rank.number));
        crate::npy_writer::write_npy(&path, &own);
        let (mapped, trainer) = (gemmnet::data::Npy::map(path)?, || trainer(adam()).shuffle(false));
        let together = fitted(trainer().mpi(), mlp().build()?, &Dataset::new(&mapped, &labels)?)?;
        assert_close(&together, &fitted(trainer(), mlp().build()?, &Dataset::new(&x, &labels)?)?);
        Ok(fingerprint(&together.0))
    });
    jobs.inspect(|jobs| drop(jobs.unanimous(2, "")));
}
