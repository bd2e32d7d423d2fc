//! Dense neural networks on a CPU.

mod array;
pub mod blas;
mod blob;
pub mod check;
pub mod data;
mod error;
mod gradients;
mod graph;
mod init;
pub mod io;
mod kernels;
pub mod layer;
pub mod loss;
pub mod metrics;
pub mod network;
pub mod optim;
mod param;
mod random;
mod range;
mod shape;
pub mod train;

pub use data::Dataset;
pub use error::{Error, Result};
pub use gradients::Gradients;
pub use graph::Workspace;
pub use init::Init;
pub use ndarray;
pub use network::{Network, Pass};
pub use shape::Shape;
pub use train::Trainer;

/// The code in the manual compiles and runs.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/installing.md")]
    struct Installing;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/mathematics.md")]
    struct Mathematics;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
}
