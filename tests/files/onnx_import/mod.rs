//! Import from ONNX.

mod cases;
mod damaged;
mod exporters;
mod inputs;
mod interop;
mod meanings;
mod patterns;
mod refusals;
mod round_trips;
mod writer;
