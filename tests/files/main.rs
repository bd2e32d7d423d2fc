//! Model files, state dicts, checkpoints and ONNX export.

mod checkpoints;
mod child;
mod custom_loop;
mod damaged;
mod failed_writes;
mod format_1;
mod formulas;
#[cfg(feature = "onnx")]
mod interop;
#[cfg(all(feature = "onnx", feature = "tokenizers"))]
mod interop_exports;
#[cfg(feature = "onnx")]
mod interop_images;
#[cfg(feature = "onnx")]
mod interop_sequences;
mod killed;
mod models;
mod mutations;
mod networks;
#[cfg(all(feature = "onnx", feature = "onnx-import"))]
mod onnx_import;
mod raw;
mod release_checkpoints;
mod state_dicts;
