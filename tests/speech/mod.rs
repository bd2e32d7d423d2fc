//! Files of sound, and `Transcriber` against what transformers gave for `make_fixtures.py`.
//!
//! The tests in `real` download Whisper and speak with espeak-ng, so they run only under
//! `make test-pretrained`.

#![cfg(feature = "audio")]

mod files;
#[cfg(feature = "hf-hub")]
mod real;
mod tiny;

use std::path::{Path, PathBuf};

use gemmnet::tasks::Segment;
use serde_json::Value;

use crate::tasks::folders::{self, read_json};

const RATE: u32 = 16_000;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/speech/fixtures").join(name)
}

fn expected() -> Value {
    read_json(fixture("expected.json"))
}

/// Returns three seconds of speech.
fn clip() -> Vec<f32> {
    let audio = gemmnet::models::Audio::open(folders::fixture("speech.flac"));
    audio.unwrap().into_samples(RATE).unwrap()
}

/// Writes segments as the fixtures have them.
fn as_json(segments: &[Segment]) -> Value {
    let rounded = |seconds: f64| (seconds * 100.0).round() / 100.0;
    let entry = |Segment { start, end, text, .. }: &Segment| serde_json::json!({"start": rounded(*start), "end": rounded(*end), "text": text});
    segments.iter().map(entry).collect()
}
