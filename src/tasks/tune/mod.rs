//! Fine-tuning: a few epochs at a low learning rate, from a published model to a task.

mod adapters;
mod classifier;
mod embedder;
#[cfg(feature = "chat")]
mod generator;
mod recipe;
mod spans;

pub use recipe::Tuning;
