//! Low-rank adapters, against what PEFT wrote and computed for `make_fixtures.py`.
//!
//! The tests in `interop` need Python, and run under `make interop`.

mod checkpoints;
#[cfg(feature = "chat")]
mod conversations;
mod expected;
#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../models/folders.rs"]
mod folders;
mod interop;
mod networks;
mod reading;
#[cfg(feature = "chat")]
mod tuning;
mod writing;
