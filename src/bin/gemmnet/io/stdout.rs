//! Standard output, which takes the results.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process;

use gemmnet::{Error, Result};
use serde::Serialize;

use super::printable;

/// Standard output with a buffer. What is written shows after [`show`](Self::show).
pub struct Stdout(BufWriter<Pipe>);

/// Ends the program quietly once nobody reads its results, as when `head` has had enough.
struct Pipe(io::Stdout);

impl Stdout {
    pub fn new() -> Self {
        Self(BufWriter::new(Pipe(io::stdout())))
    }

    pub fn text(&mut self, text: impl Display) -> Result<()> {
        write!(self.0, "{text}").map_err(failed)
    }

    /// Writes text for people to read, which may hold names from a file.
    pub fn report(&mut self, text: impl Display) -> Result<()> {
        writeln!(self.0, "{}", printable(&text.to_string(), &['\n'])).map_err(failed)
    }

    /// Writes a line of cells with tabs between them. No cell can start another cell or line.
    pub fn row(&mut self, cells: &[&str]) -> Result<()> {
        let cells: Vec<_> = cells.iter().map(|cell| printable(cell, &[])).collect();
        writeln!(self.0, "{}", cells.join("\t")).map_err(failed)
    }

    /// Writes a value on a line of its own.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.0, value).map_err(failed)?;
        self.text('\n')
    }

    pub fn writer(&mut self) -> impl Write {
        &mut self.0
    }

    pub fn show(&mut self) -> Result<()> {
        self.0.flush().map_err(failed)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(exit_if_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(exit_if_closed)
    }
}

fn exit_if_closed(error: &io::Error) {
    if error.kind() == ErrorKind::BrokenPipe {
        process::exit(0);
    }
}

fn failed(cause: impl Display) -> Error {
    Error::other(format!("standard output: {cause}"))
}
