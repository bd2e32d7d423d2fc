//! The trainer's options, through the public interface.

mod averaging;
mod callbacks;
mod divergence;
mod fixed_inputs;
mod free_axes;
#[cfg(feature = "image")]
mod image_folder;
mod metrics;
mod missing;
mod outputs;
mod sources;
mod standardizing;
mod steps;
mod subsets;
mod validation;
mod windows;

use gemmnet::loss::CrossEntropy;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer};

use crate::common;

fn data(rows: usize) -> Dataset<'static> {
    let (x, labels) = common::classified((rows, 4), 3);
    Dataset::new(x, labels).unwrap()
}

/// A classifier of [`data`]. Its dropout makes any slip in the count of steps or rows show.
fn network() -> Network {
    Network::mlp(&[4, 16, 3]).dropout(0.2).build().unwrap()
}

fn trainer<'a>() -> Trainer<'a> {
    Trainer::new(CrossEntropy::new(), Adam::new(0.02)).batch_size(8)
}

fn trained(mut trainer: Trainer<'_>, data: &Dataset<'_>) -> Network {
    let mut network = network();
    trainer.fit(&mut network, data).unwrap();
    network
}
