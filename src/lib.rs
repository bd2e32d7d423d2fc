//! Train and serve dense, convolutional, recurrent and transformer networks on a CPU, with [`ndarray`] and OpenBLAS.
//!
//! ```
//! use gemmnet::ndarray::array;
//! use gemmnet::{Dataset, Network, Trainer, loss::CrossEntropy, optim::Adam};
//!
//! let x = array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
//! let labels = array![0_usize, 1, 1, 0];
//! let mut net = Network::mlp(&[2, 16, 2]).seed(7).build()?;
//! Trainer::new(CrossEntropy::new(), Adam::new(0.05))
//!     .epochs(100)
//!     .fit(&mut net, &Dataset::new(&x, &labels)?)?;
//! assert_eq!(net.predict_classes(&x)?, labels);
//! # Ok::<(), gemmnet::Error>(())
//! ```
//!
//! | to | start at |
//! |---|---|
//! | build a network | [`Network::mlp`], [`Network::sequential`] or [`Network::graph`], with [`layer`] |
//! | train it | [`Dataset`] and [`Trainer`], with [`loss`] and [`optim`] |
//! | write a layer or a loss as mathematics | [`formula`] |
//! | write your own loop | [`Network::forward`] and [`Gradients`] |
//! | serve it | [`Network::predict`], or [`Network::predict_with`] and a [`Workspace`] |
//! | keep it | [`Network::save`] and [`Network::load`] |
//! | embed, rerank, classify or chat with a published model | `tasks`, with the feature `tokenizers` |
//! | serve or train an ONNX model | `Network::load_onnx`, with the feature `onnx-import` |
//! | start from a published model | [`models`] |
//! | add a layer, loss or optimizer | [`layer::Layer`], [`loss::Loss`], [`optim::Optimizer`] and [`check`] |
//!
//! Examples are rows, and all arithmetic is in `f32`. Bad data, settings and files get an [`Error`], not a
//! panic.

mod array;
pub mod blas;
pub mod check;
pub mod data;
mod error;
pub mod formula;
mod graph;
pub mod io;
mod kernels;
pub mod layer;
pub mod loss;
mod memory;
pub mod metrics;
pub mod models;
pub mod network;
pub mod onnx;
pub mod optim;
mod param;
mod random;
#[cfg(feature = "tables")]
pub mod table;
#[cfg(feature = "tokenizers")]
pub mod tasks;
mod threads;
pub mod train;

pub use array::Shape;
pub use data::dataset::Dataset;
pub use error::{Error, Result};
pub use ndarray;
pub use network::Network;
pub use network::workspace::Workspace;
pub use param::{Gradients, Init};
#[cfg(feature = "mpi")]
pub use train::cluster::mpi;
pub use train::trainer::Trainer;

/// The code in the manual compiles and runs.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[cfg(feature = "mpi")]
    #[doc = include_str!("../docs/clusters.md")]
    struct Clusters;
    #[doc = include_str!("../docs/installing.md")]
    struct Installing;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/formulas.md")]
    struct Formulas;
    #[doc = include_str!("../docs/images.md")]
    struct Images;
    #[cfg(all(feature = "image", feature = "tensorboard"))]
    #[doc = include_str!("../docs/training-data.md")]
    struct TrainingData;
    #[doc = include_str!("../docs/sequences.md")]
    struct Sequences;
    #[doc = include_str!("../docs/file-formats.md")]
    struct FileFormats;
    #[cfg(all(feature = "npy", feature = "tables"))]
    #[doc = include_str!("../docs/tables.md")]
    struct Tables;
    #[cfg(all(feature = "hf-hub", feature = "image", feature = "tokenizers"))]
    #[doc = include_str!("../docs/published-models.md")]
    struct PublishedModels;
    #[cfg(all(feature = "image", feature = "tokenizers"))]
    #[doc = include_str!("../docs/tasks.md")]
    struct Tasks;
    #[cfg(feature = "chat")]
    #[doc = include_str!("../docs/generating.md")]
    struct Generating;
    #[cfg(feature = "chat")]
    #[doc = include_str!("../docs/lora.md")]
    struct Lora;
    #[cfg(feature = "audio")]
    #[doc = include_str!("../docs/speech.md")]
    struct Speech;
    #[cfg(feature = "onnx-import")]
    #[doc = include_str!("../docs/onnx-import.md")]
    struct OnnxImport;
    #[doc = include_str!("../docs/mathematics.md")]
    struct Mathematics;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../docs/extending.md")]
    struct Extending;
}
