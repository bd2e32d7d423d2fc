//! Runs the `gemmnet` command as a user does, on the tiny models and with no network.

mod classify;
mod embed;
mod generate;
mod inspect;
mod rerank;
mod shell;
mod streams;
mod table;
mod transcribe;
mod tune;
mod tune_resuming;

/// The answers of Python's libraries for the tiny models.
#[path = "../tasks"]
#[allow(dead_code, reason = "these tests use only a part")]
mod tasks {
    pub mod cases;
    #[path = "../models/folders.rs"]
    pub mod folders;
}
