//! A Python script that runs a round whenever it is asked to, as `rounds.py` describes.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use gemmnet::{Error, Result};

/// OpenMP's threads spin for a while after their work, which would slow the next contender.
const SETTLING: Duration = Duration::from_millis(250);

pub struct Peer {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Peer {
    /// Starts the script, and waits for a first round, in which it may compile.
    pub fn start(python: &OsStr, script: &str, repeats: usize) -> Result<Self> {
        let mut process = Command::new(python)
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/formulas").join(script))
            .arg(repeats.to_string())
            // Without these, glibc hands each large tensor back to the system.
            .env("MALLOC_MMAP_THRESHOLD_", (1 << 25).to_string())
            .env("MALLOC_TRIM_THRESHOLD_", (1 << 30).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|cause| Error::other(format!("{}: {cause}", python.display())))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut peer = Self { process, answers };
        peer.round()?;
        Ok(peer)
    }

    /// Returns the seconds of one pass or step.
    pub fn round(&mut self) -> Result<f64> {
        writeln!(self.process.stdin.as_mut().expect("it is piped")).map_err(Error::other)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer).map_err(Error::other)?;
        std::thread::sleep(SETTLING);
        answer.trim().parse().map_err(|_| Error::other("a peer has ended without an answer"))
    }
}

impl Drop for Peer {
    /// Waiting closes the script's input, at which it ends.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
