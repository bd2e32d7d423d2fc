//! Trains a dense network on MNIST's handwritten digits.
//!
//! ```sh
//! cargo run --release --example mnist                  # a bundled sample, offline
//! cargo run --release --example mnist -- --download    # all of MNIST
//! ```
//!
//! Built with `--features mpi`, it takes `--mpi` and runs under `mpirun`.

mod digits;
mod elastic;
mod options;
#[cfg(test)]
mod tests;

use std::process::exit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::Parser;
use gemmnet::loss::CrossEntropy;
use gemmnet::optim::{Adam, Schedule, Sgd};
use gemmnet::train::{Control, Epoch};
use gemmnet::{Dataset, Error, Network, Result, Trainer, blas, metrics};

use digits::{CLASSES, Digits, PIXELS};
use elastic::Elastic;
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
    let mnist = options.digits.load()?;
    let widths = [&[PIXELS], &options.hidden[..], &[CLASSES]].concat();
    let mut net = match &options.load {
        Some(path) => Network::load(path)?,
        None => Network::mlp(&widths).seed(options.seed).build()?,
    };
    if !leads {
        let (mut trainer, data) = prepare(options, &mnist.train)?;
        return trainer.fit(&mut net, &data).map(drop);
    }

    println!("{mnist}\n");
    println!("{}\n", net.summary(options.batch_size)?);
    print_blas();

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
    if history.was_interrupted() {
        println!("stopped and saved: run the same command to resume");
        exit(EXIT_INTERRUPTED);
    }
    if let Some(path) = &options.plot {
        let unwritable = |cause| Error::other(format!("{}: {cause}", path.display()));
        std::fs::write(path, history.to_svg()?).map_err(unwritable)?;
    }
    Ok(())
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
    let (loss, rate) = (CrossEntropy::new(), options.learning_rate());
    let mut trainer = match options.optimizer {
        Optimizer::Sgd => Trainer::new(loss, Sgd::new(rate).momentum(0.9)),
        Optimizer::Adam => Trainer::new(loss, Adam::new(rate)),
    }
    .batch_size(options.batch_size)
    .epochs(options.epochs)
    .seed(options.seed);
    #[cfg(feature = "mpi")]
    if options.mpi {
        trainer = trainer.mpi();
    }
    if let Some(path) = &options.checkpoint {
        trainer = stop_on_ctrl_c(trainer.checkpoint(path))?;
    }
    if let Some(threads) = options.threads {
        trainer = trainer.threads(threads);
    }
    if let Some(fraction) = options.validation {
        trainer = trainer.validation_split(fraction);
    }

    let mut data = Dataset::new(&digits.images, &digits.labels)?;
    if options.elastic {
        let elastic = Elastic::new();
        data = data.augment(move |example| {
            let seed = example.seed();
            elastic.distort(example.input(0), seed)
        });
        trainer = trainer.schedule(Schedule::cosine(options.epochs, 0.0).per_epoch());
    }
    Ok((trainer, data))
}

fn print_blas() {
    let blas = blas::info();
    println!("{blas}");
    if let Some(kernel) = blas.faster_kernel() {
        println!(
            "This OpenBLAS is older than the CPU, and has fallen back to slow kernels. \
             Install a newer one, or set OPENBLAS_CORETYPE={kernel}."
        );
    }
    println!();
}

fn print_epoch(epoch: &Epoch) {
    print!("epoch {:>3}  loss {:.4}", epoch.epoch, epoch.loss);
    if let Some(validation) = epoch.validation {
        let accuracy = 100.0 * validation.accuracy.unwrap_or(f64::NAN);
        print!("  validation loss {:.4}, accuracy {accuracy:.2}%", validation.loss);
    }
    println!("  {:>7.0} samples/s  {:>5.1} GFLOP/s", epoch.rows_per_second(), epoch.gflops());
}
