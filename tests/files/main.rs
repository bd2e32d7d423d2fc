//! Model files, state dicts, checkpoints and ONNX.

mod checkpoints;
mod child;
mod custom_loop;
mod killed;
mod models;
mod networks;
