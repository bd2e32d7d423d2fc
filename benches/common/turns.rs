//! Contenders that take turns, so that a change in the machine's load falls on all of them.

use std::num::NonZero;
use std::time::Duration;

use clap::Parser;
use gemmnet::Result;

use crate::peer::Peer;

/// A turn repeats its work for about this long.
pub const TURN: Duration = Duration::from_millis(200);

#[derive(Parser)]
pub struct Turns {
    /// Times only the rows whose titles contain one of these.
    titles: Vec<String>,
    /// A Python that has the packages which the benchmark's `peer.py` imports.
    #[arg(long, default_value = "python3")]
    python: String,
    /// The threads of each side.
    #[arg(long, default_value = "1")]
    pub threads: NonZero<usize>,
    /// The turns that each side takes, of which the median counts.
    #[arg(long = "turns", default_value = "5")]
    pub count: NonZero<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Turns {
    /// Starts a script, whose one argument is the number of threads.
    pub fn start_peer(&self, script: &str) -> Result<Peer> {
        Peer::start(Peer::command(&self.python, script).arg(self.threads.to_string()))
    }

    pub fn includes(&self, title: &str) -> bool {
        self.titles.is_empty() || self.titles.iter().any(|part| title.contains(part))
    }
}

pub fn median_milliseconds(seconds: impl Iterator<Item = f64>) -> f64 {
    let mut seconds: Vec<_> = seconds.collect();
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2] * 1e3
}
