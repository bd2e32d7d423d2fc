//! A Python script that answers each line of JSON on its input with one on its output.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use gemmnet::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// OpenMP's threads spin for a while after their work, which would slow the next contender.
const SETTLING: Duration = Duration::from_millis(250);

pub struct Peer {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    /// Returns the command that runs a script in `benches/` at its best speed.
    pub fn command(python: impl AsRef<OsStr>, script: &str) -> Command {
        let mut command = Command::new(python);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(script));
        // Without these, glibc hands each large tensor back to the system.
        command.env("MALLOC_MMAP_THRESHOLD_", (1 << 25).to_string());
        command.env("MALLOC_TRIM_THRESHOLD_", (1 << 30).to_string());
        command
    }

    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let python = command.get_program().display();
        let mut process = started.map_err(|cause| Error::other(format!("{python}: {cause}")))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        Ok(Self { process, answers })
    }

    /// Sends a request, and returns the answer once the script's threads are idle again.
    pub fn ask<T: DeserializeOwned>(&mut self, request: Value) -> Result<T> {
        let requests = self.process.stdin.as_mut().expect("it is piped");
        writeln!(requests, "{request}").map_err(Error::other)?;
        let mut answer = String::new();
        if self.answers.read_line(&mut answer).map_err(Error::other)? == 0 {
            return Err(Error::other("a peer has ended without an answer"));
        }
        std::thread::sleep(SETTLING);
        serde_json::from_str(&answer).map_err(Error::other)
    }
}

impl Drop for Peer {
    /// Waiting closes the script's input, at which it ends.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
