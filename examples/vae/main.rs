//! Trains a variational autoencoder on MNIST, and draws a sheet of digits that it makes up.
//!
//! ```sh
//! cargo run --release --example vae                   # a bundled sample, offline
//! cargo run --release --example vae -- --download     # all of MNIST
//! ```

#[allow(dead_code, reason = "the labels are not needed")]
#[path = "../mnist/digits.rs"]
mod digits;
#[path = "../mnist/ink.rs"]
mod ink;
mod model;

use std::path::PathBuf;

use clap::Parser;
use gemmnet::ndarray::Array2;
use gemmnet::train::Control;
use gemmnet::{Dataset, Error, Network, Result};
use ndarray_rand::RandomExt;
use ndarray_rand::rand_distr::StandardNormal;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use digits::{Digits, SIDE};
use model::{CODE, PIXELS};

/// The sheet has this many digits in each row and each column.
const SHEET: usize = 10;

#[derive(Parser)]
#[command(about = "Trains a variational autoencoder on MNIST, and draws a sheet of samples")]
struct Args {
    #[command(flatten)]
    digits: digits::Args,

    /// How often to go through the training digits
    #[arg(long, default_value_t = 30)]
    epochs: usize,

    /// Where to write the sheet
    #[arg(long, value_name = "FILE", default_value = "vae-samples.svg")]
    output: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mnist = args.digits.load()?;
    println!("{mnist}\n");

    let mut net = model::network()?;
    println!("{}\n", net.summary(model::BATCH)?);
    model::trainer()
        .epochs(args.epochs)
        .on_epoch(|epoch, _| {
            println!("epoch {:2}: {:.1} nats a digit", epoch.epoch, epoch.loss * PIXELS as f64);
            Ok(Control::Continue)
        })
        .fit(&mut net, &dataset(&mnist.train)?)?;

    let unwritable = |cause| Error::other(format!("{}: {cause}", args.output.display()));
    std::fs::write(&args.output, sheet(&sample(&net)?)).map_err(unwritable)?;
    println!("\nwrote {} samples to {}", SHEET * SHEET, args.output.display());
    Ok(())
}

/// Each digit is its own target.
fn dataset(digits: &Digits) -> Result<Dataset<'_>> {
    Dataset::builder().input("pixels", &digits.images).target("logits", &digits.images).build()
}

/// Decodes codes that are drawn from the prior, and returns the bytes of one picture a row.
fn sample(net: &Network) -> Result<Array2<u8>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let codes = Array2::<f32>::random_using((SHEET * SHEET, CODE), StandardNormal, &mut rng);
    let decoded = net.predict_part(&[("code", &codes)], &["logits"])?;
    let bytes = decoded["logits"].mapv(|logit| (255.0 / (1.0 + (-logit).exp())).round() as u8);
    bytes.into_dimensionality().map_err(Error::other)
}

fn sheet(pictures: &Array2<u8>) -> String {
    let size = SHEET * SIDE;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {size} {size}'>\n\
         <rect width='{size}' height='{size}' fill='white'/>\n"
    );
    for (place, picture) in pictures.outer_iter().enumerate() {
        let left = place % SHEET * SIDE;
        let top = place / SHEET * SIDE;
        svg += &format!("<g transform='translate({left} {top})'>\n{}</g>\n", ink::ink(picture));
    }
    svg + "</svg>\n"
}

#[test]
fn it_learns_to_put_ink_where_digits_have_it() -> Result<()> {
    let mnist = Args::parse_from(["vae"]).digits.load()?;
    let data = dataset(&mnist.test)?;
    let mut net = model::network()?;
    let mut trainer = model::trainer().epochs(4);
    let before = trainer.evaluate(&net, &data)?.loss;
    trainer.fit(&mut net, &data)?;
    assert!(trainer.evaluate(&net, &data)?.loss < 0.5 * before);

    let pictures = sample(&net)?;
    let ink_at = |pixel| pictures.column(pixel).mapv(f32::from).sum();
    assert!(ink_at(PIXELS / 2 + SIDE / 2) > 2.0 * ink_at(0));
    assert_eq!(sheet(&pictures).matches("<g ").count(), SHEET * SHEET);
    Ok(())
}
