//! The process in which PyTorch runs. It answers each line of JSON with one.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use gemmnet::models::Head;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Outcome;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/families/peer.py");

/// The process ends when its requests are closed.
pub struct Peer {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(python: &str, threads: usize) -> Outcome<Self> {
        let mut command = Command::new(python);
        command.args([SCRIPT, &threads.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.spawn().map_err(|cause| format!("cannot run {python}: {cause}"))?;
        Ok(Self {
            requests: child.stdin.expect("it is piped"),
            answers: BufReader::new(child.stdout.expect("it is piped")),
        })
    }

    pub fn load(&mut self, folder: &Path, head: Head) -> Outcome<()> {
        self.ask(json!({"folder": folder, "head": format!("{head:?}")}))
    }

    /// Makes inputs of this shape, and returns the first values of the output for them.
    pub fn first_outputs(&mut self, shape: &[usize]) -> Outcome<Vec<f32>> {
        self.ask(json!({"shape": shape}))
    }

    /// Repeats the last prediction for so long, and returns the seconds that one took.
    pub fn seconds(&mut self, turn: Duration) -> Outcome<f64> {
        self.ask(json!({"turn": turn.as_secs_f64()}))
    }

    fn ask<T: DeserializeOwned>(&mut self, request: Value) -> Outcome<T> {
        writeln!(self.requests, "{request}")?;
        let mut answer = String::new();
        if self.answers.read_line(&mut answer)? == 0 {
            return Err("Python has ended: `--python` must have PyTorch and transformers".into());
        }
        Ok(serde_json::from_str(&answer)?)
    }
}
