//! Model files, PyTorch's state dicts, checkpoints and ONNX export.
//!
//! [`Network::save`](crate::Network::save) and [`Network::load`](crate::Network::load) are the front
//! door. Every file but an ONNX model is safetensors, and every write is atomic and synced.

mod architecture;
mod archive;
mod atomic;
mod checkpoint;
mod draft;
mod layers;
mod model;
#[cfg(feature = "onnx")]
mod onnx;
mod schema;
mod state_dict;

pub(crate) use architecture::outline;
pub(crate) use archive::Archive;
pub(crate) use atomic::{check_writable, write_atomically};
pub(crate) use checkpoint::{MAX_COUNT, Snapshot};
pub(crate) use draft::Draft;
pub use state_dict::StateDict;
