//! Tasks, against what sentence-transformers and transformers answered for `make_fixtures.py`.
//!
//! The tests in `real` download models, and so run only under `make test-pretrained`. The one in
//! `interop` needs Python, and runs under `make interop`.

#![cfg(feature = "tokenizers")]

mod cases;
mod classifiers;
mod embedders;
mod entities;
#[allow(dead_code)]
#[path = "../models/folders.rs"]
pub mod folders;
mod generators;
mod interop;
#[cfg(feature = "image")]
mod pictures;
#[cfg(all(feature = "hf-hub", feature = "image"))]
mod real;
mod refusals;
mod tuning;
