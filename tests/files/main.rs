//! Model files, state dicts, checkpoints and ONNX.

mod models;
mod networks;
