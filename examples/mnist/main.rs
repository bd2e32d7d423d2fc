//! Trains a dense or a convolutional network on MNIST's handwritten digits.
//!
//! ```sh
//! cargo run --release --example mnist                  # a bundled sample, offline
//! cargo run --release --example mnist -- --download    # all of MNIST
//! cargo run --release --example mnist -- --download --model cnn --mistakes mistakes.svg
//! ```
//!
//! Built with `--features mpi`, it takes `--mpi` and runs under `mpirun`.

mod digits;
mod elastic;
mod ink;
mod mistakes;
mod models;
mod options;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::process::exit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::Parser;
use gemmnet::data::Pixels;
use gemmnet::loss::CrossEntropy;
use gemmnet::optim::{Adam, Sgd};
use gemmnet::train::{Control, Epoch};
use gemmnet::{Dataset, Error, Network, Result, Trainer, blas, metrics};

use digits::{Digits, SIDE};
use elastic::Elastic;
use models::Length;
use options::{Optimizer, Options};

/// What shells report for a program that Ctrl-C ended.
const EXIT_INTERRUPTED: i32 = 130;

fn main() {
    run_and_exit(&Options::parse())
}

fn run_and_exit(options: &Options) -> ! {
    if let Err(error) = run(options) {
        eprintln!("error: {error}");
        exit(1);
    }
    exit(0)
}

fn run(options: &Options) -> Result<()> {
    let leads = options.leads()?;
    if leads {
        options.check_paths()?;
    }
    let (mnist, recipe) = (options.digits.load()?, options.recipe());
    let mut net = match &options.load {
        Some(path) => Network::load(path)?,
        None => options.model.network(&recipe.hidden, options.seed)?,
    };
    if !leads {
        let (mut trainer, data) = prepare(options, &mnist.train)?;
        return trainer.fit(&mut net, &data).map(drop);
    }

    println!("{mnist}\n");
    println!("{}\n", net.summary(recipe.batch_size)?);
    println!("{}\n", blas::info());

    if options.load.is_none() {
        train(options, &mut net, &mnist.train)?;
    }
    if let Some(path) = &options.save {
        net.save(path)?;
    }
    if let Some(path) = &options.onnx {
        net.save_onnx(path)?;
    }

    let predicted = net.predict_classes(&mnist.test.images)?;
    if let Some(path) = &options.mistakes {
        write(path, &mistakes::to_svg(&mnist.test, &predicted)?)?;
    }
    println!("test accuracy: {:.2}%", 100.0 * metrics::accuracy(&mnist.test.labels, &predicted)?);
    Ok(())
}

fn train(options: &Options, net: &mut Network, digits: &Digits) -> Result<()> {
    let (trainer, data) = prepare(options, digits)?;
    let mut trainer = trainer.progress_bar().on_epoch(|epoch, _| {
        print_epoch(epoch);
        Ok(Control::Continue)
    });
    if let Some(path) = options.checkpoint.as_ref().filter(|path| path.exists()) {
        println!("resuming from {}", path.display());
    }
    let history = trainer.fit(net, &data)?;
    for notice in history.notices() {
        println!("notice: {notice}");
    }
    if history.was_interrupted() {
        println!("stopped and saved: run the same command to resume");
        exit(EXIT_INTERRUPTED);
    }
    if let Some(path) = &options.plot {
        write(path, &history.to_svg()?)?;
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).map_err(|cause| Error::other(format!("{}: {cause}", path.display())))
}

/// Lets the step under way finish, so that the checkpoint is written.
fn stop_on_ctrl_c(trainer: Trainer<'_>) -> Result<Trainer<'_>> {
    static PRESSED: AtomicBool = AtomicBool::new(false);
    ctrlc::set_handler(|| PRESSED.store(true, Relaxed)).map_err(Error::other)?;
    Ok(trainer
        .on_step(|_, _| Ok(if PRESSED.load(Relaxed) { Control::Stop } else { Control::Continue })))
}

/// The trainer that the options describe, and the rows that it is to train on.
fn prepare<'a>(options: &Options, digits: &'a Digits) -> Result<(Trainer<'a>, Dataset<'a>)> {
    let (recipe, rows) = (options.recipe(), digits.labels.len());
    let held_out = (options.validation.unwrap_or(0.0) * rows as f64).round() as usize;
    let (epochs, schedule) = recipe.timetable(rows.saturating_sub(held_out));
    let loss = CrossEntropy::new().label_smoothing(recipe.label_smoothing);
    let (rate, decay) = (recipe.learning_rate, recipe.weight_decay);
    let mut trainer = match options.optimizer {
        Optimizer::Sgd => Trainer::new(loss, Sgd::new(rate).momentum(0.9).weight_decay(decay)),
        Optimizer::Adam => Trainer::new(loss, Adam::new(rate)),
    }
    .batch_size(recipe.batch_size)
    .epochs(epochs)
    .schedule(schedule)
    .seed(options.seed);
    #[cfg(feature = "mpi")]
    if options.mpi {
        trainer = trainer.mpi();
    }
    if let Some(path) = &options.checkpoint {
        trainer = stop_on_ctrl_c(trainer.checkpoint(path))?;
    }
    // With tiny batches, most of even one epoch would come after the recipe's last step.
    if let (Length::Steps(steps), 1) = (recipe.length, epochs) {
        trainer = trainer.on_step(move |step, _| {
            Ok(if step.step < steps as u64 { Control::Continue } else { Control::Finish })
        });
    }
    if let Some(threads) = options.threads {
        trainer = trainer.threads(threads);
    }
    if let Some(fraction) = options.validation {
        trainer = trainer.validation_split(fraction);
    }

    let images = digits.images.bytes().view().into_shape_with_order((rows, 1, SIDE, SIDE));
    let mut data = Dataset::new(Pixels::new(images.map_err(Error::other)?), &digits.labels)?;
    if let Some(changes) = recipe.augmentation {
        data = data.augment_images(changes)?;
    }
    if options.elastic {
        let elastic = Elastic::new();
        data = data.augment(move |example| {
            let seed = example.seed();
            elastic.distort(example.input(0), seed)
        });
    }
    Ok((trainer, data))
}

fn print_epoch(epoch: &Epoch) {
    print!("epoch {:>3}  loss {:.4}", epoch.epoch, epoch.loss);
    if let Some(validation) = epoch.validation {
        let accuracy = 100.0 * validation.accuracy.unwrap_or(f64::NAN);
        print!("  validation loss {:.4}, accuracy {accuracy:.2}%", validation.loss);
    }
    println!("  {:>7.0} samples/s  {:>5.1} GFLOP/s", epoch.rows_per_second(), epoch.gflops());
}
