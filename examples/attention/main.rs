//! Classifies MNIST's digits with one head of self-attention over the 28 rows of an image.
//!
//! ```sh
//! cargo run --release --example attention -- --download
//! ```

#[path = "../mnist/digits.rs"]
mod digits;

use std::process::ExitCode;

use clap::Parser;
use digits::{CLASSES, SIDE};
use gemmnet::layer::{Activation, Add, Constant, Linear, MatMul, Reshape, Scale, Softmax};
use gemmnet::loss::CrossEntropy;
use gemmnet::optim::{Adam, Schedule};
use gemmnet::train::Control;
use gemmnet::{Dataset, Init, Network, Result, Trainer, metrics};

/// The features of each row.
const WIDTH: usize = 32;
const BATCH: usize = 64;

/// Classifies MNIST's digits with one head of self-attention over the rows of an image
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    digits: digits::Args,

    /// Passes over the training digits
    #[arg(long, default_value_t = 5)]
    epochs: usize,

    /// The seed of the weights and the shuffling
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn network(seed: u64) -> Result<Network> {
    let mut graph = Network::graph();
    let image = graph.input("image", &[SIDE, SIDE]);
    let rows = graph.add_named("embed", Linear::new(SIDE, WIDTH), &[image]);
    let rows = graph.add(Activation::Relu, &[rows]);
    // Attention alone cannot tell which row is which.
    let places = graph.add_named("position", Constant::new(&[SIDE, WIDTH], Init::Normal(0.1)), &[]);
    let x = graph.add(Add::new(), &[rows, places]); // (B, SIDE, WIDTH)

    let [query, key, value] = ["query", "key", "value"]
        .map(|name| graph.add_named(name, Linear::new(WIDTH, WIDTH).no_bias(), &[x]));
    let scores = graph.add(MatMul::new().transpose_right(), &[query, key]); // (B, SIDE, SIDE)
    let scores = graph.add(Scale::new((WIDTH as f32).sqrt().recip()), &[scores]);
    let attention = graph.add_named("attention", Softmax::new(), &[scores]);
    let attended = graph.add(MatMul::new(), &[attention, value]);
    let residual = graph.add(Add::new(), &[x, attended]);

    let flat = graph.add(Reshape::new(&[SIDE * WIDTH]), &[residual]);
    let logits = graph.add_named("head", Linear::new(SIDE * WIDTH, CLASSES), &[flat]);
    graph.output("logits", logits);
    graph.seed(seed).build()
}

/// Returns the test accuracy.
fn run(options: &Options) -> Result<f64> {
    let mnist = options.digits.load()?;
    let mut net = network(options.seed)?;
    println!("{mnist}\n\n{}\n", net.summary(BATCH)?);

    Trainer::new(CrossEntropy::new(), Adam::new(5e-3))
        .schedule(Schedule::cosine(options.epochs, 0.0).per_epoch())
        .batch_size(BATCH)
        .epochs(options.epochs)
        .seed(options.seed)
        .on_epoch(|epoch, _| {
            println!("epoch {:>3}  loss {:.4}", epoch.epoch, epoch.loss);
            Ok(Control::Continue)
        })
        .fit(&mut net, &Dataset::new(&mnist.train.images, &mnist.train.labels)?)?;

    let predicted = net.predict_classes(&mnist.test.images)?;
    metrics::accuracy(&mnist.test.labels, &predicted)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(accuracy) => {
            println!("test accuracy: {:.2}%", 100.0 * accuracy);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn it_learns_the_bundled_sample() {
    let accuracy = run(&Options::parse_from(["attention"])).unwrap();
    assert!(accuracy > 0.9, "{accuracy}");
}
