//! From a minute of samples to its text, with the language detected and with timestamps.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use gemmnet::Result;
use gemmnet::models::Audio;
use gemmnet::tasks::Transcriber;
use serde::Deserialize;
use serde_json::json;

use crate::peer::Peer;

const RATE: u32 = 16_000;

#[derive(Args)]
pub struct Race {
    /// A file of speech
    file: PathBuf,
    /// A Python that has PyTorch and transformers
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
}

#[derive(Deserialize)]
struct Turn {
    text: String,
    seconds: f64,
}

impl Race {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        let mut samples = Audio::open(&self.file)?.into_samples(RATE)?;
        samples.truncate(60 * RATE as usize);
        let transcriber = Transcriber::load(model)?.threads(threads);
        let mut command = Peer::command(&self.python, "speech/peer.py");
        let mut peer = Peer::start(command.arg(model).arg(threads.to_string()))?;

        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        // The first round warms both up.
        for _ in 0..=self.rounds.get() {
            theirs.push(peer.ask(json!(samples))?);
            let start = Instant::now();
            let text = transcriber.transcribe_samples(&samples, RATE, 1)?.text;
            ours.push(Turn { text, seconds: start.elapsed().as_secs_f64() });
        }
        println!("{:.1} s of sound, {threads} threads", samples.len() as f64 / f64::from(RATE));
        let our_seconds = report("gemmnet", &mut ours[1..]);
        let their_seconds = report("transformers", &mut theirs[1..]);
        println!("gemmnet is {:.2} times as fast", their_seconds / our_seconds);
        Ok(())
    }
}

/// Prints what a contender took, and returns the median.
fn report(name: &str, turns: &mut [Turn]) -> f64 {
    turns.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let Turn { text, seconds } = &turns[turns.len() / 2];
    let words = text.split_whitespace().count();
    println!("{name}: {words} words in {seconds:.2} s, and at best {:.2} s", turns[0].seconds);
    *seconds
}
