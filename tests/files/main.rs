//! Model files, state dicts, checkpoints and ONNX.

mod checkpoints;
mod child;
mod custom_loop;
#[cfg(feature = "onnx")]
mod interop;
mod killed;
mod models;
mod networks;
mod raw;
