//! Reads a text file or standard input a line at a time.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use gemmnet::{Error, Result};

use super::{is_stdin, wrong};

/// A file with no line ends must not fill the memory.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// A task takes so many texts at once, so groups of this size give the bits of a single call.
const LINES_PER_GROUP: usize = 1024;
/// A group of very long lines ends early, after so many bytes.
const BYTES_PER_GROUP: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Iterates over all lines, blank ones too, without their ends.
///
/// The text is UTF-8, or UTF-16 with a byte-order mark. A line ends with LF, CRLF, CR or the file.
pub struct Lines {
    path: PathBuf,
    text: Box<dyn BufRead>,
    /// The number of the last line that was read, from 1.
    number: usize,
    /// Whether that line ended with CR, to which an LF may belong. Looking ahead would block on a pipe.
    follows_cr: bool,
    is_typed: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| wrong(path, cause);
        let mut text: Box<dyn BufRead> = match is_stdin(path) {
            true => Box::new(io::stdin().lock()),
            false => Box::new(BufReader::new(File::open(path).map_err(failed)?)),
        };
        let is_typed = is_stdin(path) && io::stdin().is_terminal();
        // The decoder waits for three bytes, which would hold up a chat that starts with a short line.
        if !is_typed && matches!(text.fill_buf().map_err(failed)?, [0xfe | 0xff, ..]) {
            text = Box::new(BufReader::new(DecodeReaderBytes::new(text)));
        }
        Ok(Self { path: path.to_owned(), text, number: 0, follows_cr: false, is_typed })
    }

    /// Tells whether someone types the lines, and so waits for the answer to each.
    pub fn is_typed(&self) -> bool {
        self.is_typed
    }

    /// Makes an error about the last line that was read.
    pub fn wrong(&self, problem: impl Display) -> Error {
        wrong(&self.path, format_args!("line {}: {problem}", self.number))
    }

    /// Gives `work` the lines in groups of a bounded size.
    pub fn in_groups(mut self, mut work: impl FnMut(&[String]) -> Result<()>) -> Result<()> {
        let most_lines = if self.is_typed { 1 } else { LINES_PER_GROUP };
        let mut group = Vec::new();
        let mut bytes = 0;
        for line in &mut self {
            let line = line?;
            bytes += line.len();
            group.push(line);
            if group.len() == most_lines || bytes >= BYTES_PER_GROUP {
                work(&group)?;
                group.clear();
                bytes = 0;
            }
        }
        if group.is_empty() { Ok(()) } else { work(&group) }
    }

    fn read_line(&mut self) -> Result<Option<String>> {
        self.number += 1;
        let mut bytes = Vec::new();
        let has_end = self.read_to_line_end(&mut bytes).map_err(|cause| self.wrong(cause))?;
        // Files that were joined have a mark wherever one of them began.
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        match String::from_utf8(bytes) {
            Ok(line) if line.contains('\0') => {
                Err(self.wrong("it has a NUL byte, which is no text: save the file as UTF-8"))
            }
            Ok(line) => Ok((has_end || !line.is_empty()).then_some(line)),
            Err(_) => Err(self.wrong("it is not text in UTF-8: save the file as that")),
        }
    }

    /// Appends the bytes of a line, and tells whether it ended before the file did.
    fn read_to_line_end(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let ready = self.text.fill_buf()?;
            if ready.is_empty() {
                return Ok(false);
            }
            if std::mem::take(&mut self.follows_cr) && ready[0] == b'\n' {
                self.text.consume(1);
                continue;
            }
            let end = ready.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(ready.len());
            if line.len() + length > MAX_LINE_BYTES {
                return Err(io::Error::other(format!("it is longer than {MAX_LINE_BYTES} bytes")));
            }
            line.extend_from_slice(&ready[..length]);
            self.follows_cr = ready.get(length) == Some(&b'\r');
            self.text.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

impl Iterator for Lines {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.read_line().transpose()
    }
}
