//! Model files, PyTorch's state dicts, and checkpoints.
//!
//! [`Network::save`](crate::Network::save) and [`Network::load`](crate::Network::load) are the front
//! door. Every file is safetensors, and every write is atomic and synced.

mod architecture;
mod archive;
mod atomic;
mod checkpoint;
mod draft;
mod layers;
mod model;
mod schema;
mod state_dict;

pub(crate) use archive::Archive;
pub(crate) use atomic::{check_writable, write_atomically};
pub(crate) use checkpoint::{MAX_COUNT, Snapshot};
pub(crate) use draft::Draft;
pub use state_dict::StateDict;
