//! What a run shows of itself: loss terms, CSV, curves, event files and the progress bar.

#[path = "../common/mod.rs"]
mod common;
mod csv;
#[cfg(feature = "plots")]
mod plot;
#[cfg(all(feature = "progress", target_os = "linux"))]
mod progress_bar;
#[cfg(feature = "tensorboard")]
mod tensorboard;
mod terms;

use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::optim::Sgd;
use gemmnet::train::History;
use gemmnet::{Dataset, Network, Result, Trainer};

/// Five steps an epoch on the data of [`fit`].
fn trainer<'a>(epochs: usize) -> Trainer<'a> {
    Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).batch_size(8).epochs(epochs)
}

fn network() -> Network {
    Network::mlp(&[2, 8, 2]).build().unwrap()
}

fn data() -> Dataset<'static> {
    let x = Array2::from_shape_fn((40, 2), |(row, column)| ((row + column) % 4) as f32);
    Dataset::new(x, Array1::from_shape_fn(40, |row| row % 4 / 2)).unwrap()
}

fn fit(trainer: &mut Trainer<'_>) -> Result<History> {
    trainer.fit(&mut network(), &data())
}
