//! Does what the `csv` crate leaves undone: spaces before an opening quote, runs of blanks, line
//! numbers under any line end, and quotes that never close.

use std::io::{self, BufRead, Read};

use super::quotes::Dialect;

/// This delimiter stands for any run of spaces and tabs.
pub const BLANKS: u8 = b' ';
/// A row may have at most this many bytes.
const MAX_ROW_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    CellStart,
    Bare,
    Quoted,
    AfterQuote,
}

/// Passes text on with every line ended by `\n` and no spaces at the start of a cell.
pub struct Tidy<R> {
    text: R,
    scanner: Scanner,
    /// A fault is held back until the rows above the fault have been handed over.
    fault: Option<String>,
}

struct Scanner {
    dialect: Dialect,
    place: Place,
    after_return: bool,
    line: u64,
    quote_line: u64,
    row_bytes: usize,
}

impl<R> Tidy<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        let scanner = Scanner {
            dialect,
            place: Place::CellStart,
            after_return: false,
            line: 1,
            quote_line: 1,
            row_bytes: 0,
        };
        Self { text, scanner, fault: None }
    }
}

impl Scanner {
    /// Returns the byte to pass on in place of this one, if any.
    #[inline]
    fn scan(&mut self, byte: u8) -> Result<Option<u8>, String> {
        if std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n' {
            return Ok(None);
        }
        let byte = match byte {
            b'\r' => b'\n',
            b'\t' if self.dialect.delimiter == BLANKS && self.place != Place::Quoted => BLANKS,
            _ => byte,
        };
        self.line += u64::from(byte == b'\n');
        self.row_bytes += 1;
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::AfterQuote, b'"') => Place::Quoted,
            (_, b'\n') => {
                self.row_bytes = 0;
                Place::CellStart
            }
            (Place::CellStart, b' ') => return Ok(None),
            _ if byte == self.dialect.delimiter => Place::CellStart,
            (Place::CellStart, b'"') if self.dialect.quotes_enclose => {
                self.quote_line = self.line;
                Place::Quoted
            }
            // A stray quote has swallowed the rows down to the next opening quote.
            (Place::AfterQuote, _) if byte != b' ' && self.quote_line != self.line => {
                return Err(format!(
                    "{} before the next, on line {}",
                    self.open_quote(),
                    self.line
                ));
            }
            _ => Place::Bare,
        };
        Ok(Some(byte))
    }

    fn open_quote(&self) -> String {
        format!("line {}: a quote opens a cell and is not closed", self.quote_line)
    }

    fn check_length(&self) -> Option<String> {
        (self.row_bytes > MAX_ROW_BYTES).then(|| match self.place {
            Place::Quoted => self.open_quote(),
            _ => format!("line {} is longer than the limit of 16 MiB", self.line),
        })
    }
}

impl<R: BufRead> Read for Tidy<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !to.is_empty() {
            if let Some(fault) = self.fault.take().or_else(|| self.scanner.check_length()) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, fault));
            }
            let available = self.text.fill_buf()?;
            let taken = available.len().min(to.len());
            let bytes = match (taken, self.scanner.place) {
                (0, Place::Quoted) => {
                    self.fault = Some(self.scanner.open_quote());
                    continue;
                }
                (0, _) if self.scanner.row_bytes == 0 => break,
                (0, _) => b"\n",
                _ => &available[..taken],
            };
            for &byte in bytes {
                match self.scanner.scan(byte) {
                    Ok(None) => {}
                    Ok(Some(byte)) => {
                        to[written] = byte;
                        written += 1;
                    }
                    Err(fault) => {
                        self.fault = Some(fault);
                        break;
                    }
                }
            }
            self.text.consume(taken);
        }
        Ok(written)
    }
}
