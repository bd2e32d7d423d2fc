//! Most of the tests, in one binary, so that generic code is compiled once. Each folder is a module.
//!
//! A folder with a `main.rs` is a binary of its own, because it changes what a whole process shares,
//! such as the allocator, or needs a crate root of its own.

mod common;
#[path = "allocations/counter.rs"]
mod counter;
#[path = "pytorch/fixture.rs"]
#[allow(dead_code, reason = "these tests may use only a part")]
mod fixture;

mod allocations;
mod core;
mod formulas;
mod idx;
mod images;
mod lora;
mod metrics;
mod npy;
mod onnx;
mod pytorch;
mod safeguards;
mod sequences;
mod speech;
mod tables;
mod tasks;
mod trainer;
