//! Fine-tuning: a few epochs at a low learning rate, from a published model to a task.

mod classifier;
mod embedder;
mod recipe;
mod spans;

pub use recipe::Tuning;
