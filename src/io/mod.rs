//! Model files, PyTorch's state dicts, checkpoints, and ONNX in both directions.
//!
//! [`Network::save`](crate::Network::save) and [`Network::load`](crate::Network::load) are the front
//! door. Every file but an ONNX model is safetensors, and every write is atomic and synced.

mod architecture;
mod atomic;
mod checkpoint;
mod checksum;
mod frozen;
mod header;
mod model;
mod narrow;
mod numbering;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "onnx-import")]
mod onnx_import;
pub(crate) mod published;
mod reader;
mod schema;
mod state_dict;
mod writer;

pub(crate) use architecture::printable;
pub use atomic::check_writable;
pub(crate) use atomic::{write_atomically, write_target};
pub(crate) use checkpoint::{MAX_COUNT, Snapshot};
pub(crate) use reader::{TensorFile, check_fit, misfit};
pub(crate) use schema::RESUME_KEY;
pub use state_dict::StateDict;
pub(crate) use state_dict::shards;
pub(crate) use writer::TensorFileWriter;
