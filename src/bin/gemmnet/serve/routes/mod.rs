//! The routes of each kind of model: what a request holds, and what its answer does.

pub mod arrays;
pub mod classify;
pub mod completions;
pub mod embeddings;
mod entities;
mod inputs;
mod nested;
pub mod records;
pub mod rerank;
mod subtitles;
pub mod transcriptions;

use std::time::SystemTime;

use axum::routing::MethodRouter;
use serde_json::Value;

/// These are the defaults of `--max-request-bytes`.
const MAX_BYTES_OF_NUMBERS: usize = 1 << 20;
const MAX_BYTES_OF_TEXT: usize = 4 << 20;
const MAX_BYTES_OF_FILES: usize = 25 << 20;

/// What a model adds to the server.
pub struct Service {
    pub routes: Vec<Route>,
    /// The answer to `GET /`.
    pub description: Value,
    pub max_request_bytes: usize,
}

pub struct Route {
    pub path: &'static str,
    pub handler: MethodRouter,
}

/// Returns the seconds since 1970.
pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
