//! The trainer, and what it reports.

mod batching;
mod checkpoint;
pub(crate) mod cluster;
mod csv;
mod epochs;
mod fingerprint;
mod fit;
mod loader;
mod metric;
mod objective;
#[cfg(feature = "plots")]
mod plot;
mod problem;
mod progress;
#[cfg(feature = "progress")]
mod progress_bar;
mod recipe;
mod report;
mod settings;
mod standardize;
mod step;
#[cfg(feature = "tensorboard")]
mod tensorboard;
pub(crate) mod trainer;
mod weights;

pub use report::{Control, Epoch, Evaluation, History, LossTerm, Step};
