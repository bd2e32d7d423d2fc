//! The trainer, and what it reports.

mod feed;
mod fit;
mod objective;
mod passes;
mod progress;
mod report;
mod run;
mod standardize;
mod trainer;

pub use report::{Control, Epoch, Evaluation, History, Step};
pub use trainer::Trainer;
