//! Dense neural networks on a CPU.

pub mod data;
mod error;
pub mod metrics;

pub use error::{Error, Result};
pub use ndarray;
