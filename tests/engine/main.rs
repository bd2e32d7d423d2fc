//! Plans: free axes, examples of different lengths, parts of a graph, shared memory and its limits.

mod broadcasting;
#[path = "../files/child.rs"]
#[allow(dead_code, reason = "these tests use a part")]
mod child;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/dynamic.rs"]
mod dynamic;
mod free_axes;
mod liveness;
mod named_axes;
mod operands;
mod out_of_memory;
mod parts;
mod ragged;
mod slots;
mod stages;
mod storage;
