//! What a run shows of itself: CSV, curves and the progress bar.

mod csv;
#[cfg(feature = "plots")]
mod plot;
#[cfg(all(feature = "progress", target_os = "linux"))]
mod progress_bar;

use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::optim::Sgd;
use gemmnet::train::History;
use gemmnet::{Dataset, Network, Result, Trainer};

/// Five steps an epoch on the data of [`fit`].
fn trainer(epochs: usize) -> Trainer<'static> {
    Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).batch_size(8).epochs(epochs)
}

fn fit(trainer: &mut Trainer<'_>) -> Result<History> {
    let x = Array2::from_shape_fn((40, 2), |(row, column)| ((row + column) % 4) as f32);
    let labels = Array1::from_shape_fn(40, |row| row % 4 / 2);
    trainer.fit(&mut Network::mlp(&[2, 8, 2]).build()?, &Dataset::new(x, labels)?)
}
