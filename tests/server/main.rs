//! Real requests to `gemmnet serve` on the loopback interface, with the tiny models.
//!
//! The test in `interop` needs Python with OpenAI's client, and runs under `make interop`.

#![cfg(target_os = "linux")]

mod completions;
mod embeddings;
mod interop;
mod labels;
mod library;
mod lifecycle;
mod limits;
mod models;
mod predict;
mod process;
mod refusals;
mod speech;

/// The answers of Python's libraries for the tiny models.
#[path = "../tasks"]
#[allow(dead_code, reason = "these tests use only a part")]
mod tasks {
    pub mod cases;
    #[path = "../models/folders.rs"]
    pub mod folders;
}
