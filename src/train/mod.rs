//! The trainer, and what it reports.

mod checkpoint;
mod cluster;
mod csv;
mod feed;
mod fit;
mod objective;
mod passes;
#[cfg(feature = "plots")]
mod plot;
mod progress;
#[cfg(feature = "progress")]
mod progress_bar;
mod report;
mod run;
mod saved;
mod standardize;
pub(crate) mod trainer;

#[cfg(feature = "mpi")]
pub(crate) use cluster::{LONGEST_MESSAGE, Ranks, World};
pub use report::{Control, Epoch, Evaluation, History, Step};
