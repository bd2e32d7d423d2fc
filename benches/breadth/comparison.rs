//! The two sides take turns, so that a change in the machine's load falls on both.

use std::path::Path;
use std::time::{Duration, Instant};

use gemmnet::{Error, Result};
use serde_json::{Value, json};

use crate::Options;
use crate::peer::Peer;

/// A turn repeats its work until this has passed.
const TURN: Duration = Duration::from_millis(200);
/// A case gets no further turns once it has taken this long.
const LONGEST_CASE: Duration = Duration::from_secs(10);
/// gemmnet's threads spin for a while before they sleep.
const PAUSE: Duration = Duration::from_millis(50);
/// Both sides round differently, by this share of the largest value.
const TOLERANCE: f32 = 1e-3;

pub struct Comparison<'a> {
    peer: Peer,
    options: &'a Options,
}

impl<'a> Comparison<'a> {
    pub fn start(python: &Path, options: &'a Options) -> Result<Self> {
        let mut command = Peer::command(python, "breadth/peer.py");
        let peer = Peer::start(command.arg(options.threads.to_string()))?;
        println!("| case | gemmnet, ms | PyTorch, ms | speed-up |\n|---|---|---|---|");
        Ok(Self { peer, options })
    }

    pub fn threads(&self) -> usize {
        self.options.threads.get()
    }

    pub fn wants(&self, name: &str) -> bool {
        let wanted = &self.options.names;
        wanted.is_empty() || wanted.iter().any(|part| name.contains(part))
    }

    /// Gives the peer its next case, for which it must find the values that gemmnet has found.
    pub fn check(&mut self, name: &str, case: Value, found: &[f32]) -> Result<()> {
        let expected: Vec<f32> = self.peer.ask(case)?;
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        let is_close = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= TOLERANCE * largest;
        if found.len() == expected.len() && found.iter().zip(&expected).all(is_close) {
            Ok(())
        } else {
            Err(Error::other(format!("{name}: the results differ from PyTorch's")))
        }
    }

    /// Times `work` and the peer's case, and prints their row.
    pub fn time(&mut self, name: &str, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        while ours.len() < self.options.turns.get() && start.elapsed() < LONGEST_CASE {
            ours.push(take_turn(&mut work)?);
            std::thread::sleep(PAUSE);
            theirs.push(self.peer.ask(json!({"turn": TURN.as_secs_f64()}))?);
        }
        let ours = 1e3 * median(ours);
        let theirs = 1e3 * median(theirs);
        println!("| {name} | {ours:.3} | {theirs:.3} | {:.2} |", theirs / ours);
        Ok(())
    }
}

/// Returns the seconds that one call takes.
fn take_turn(work: &mut impl FnMut() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    let mut calls = 0.0;
    while start.elapsed() < TURN {
        work()?;
        calls += 1.0;
    }
    Ok(start.elapsed().as_secs_f64() / calls)
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}
