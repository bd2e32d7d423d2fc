//! Dense neural networks on a CPU.

pub mod data;
mod error;

pub use error::{Error, Result};
pub use ndarray;
