//! Model files, PyTorch's state dicts, and checkpoints.
//!
//! [`Network::save`](crate::Network::save) and [`Network::load`](crate::Network::load) are the front
//! door. Every file is safetensors, and every write is atomic and synced.

mod architecture;
mod archive;
mod atomic;
mod draft;
mod layers;
mod model;
mod schema;
mod state_dict;

pub(crate) use atomic::write_atomically;
pub use state_dict::StateDict;
