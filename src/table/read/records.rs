//! Reads the text of a table, one record at a time.

use std::fmt::{self, Display};
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::quotes::{Dialect, Unquoter};
use super::tidy::{BLANKS, Tidy};
use crate::error::{Error, Result};
use crate::table::text::trim;

/// A file may have at most this many columns.
const MAX_COLUMNS: usize = 100_000;

/// A source is text that can be read from the top any number of times.
pub struct Source {
    name: String,
    content: Content,
    encoding: Option<&'static Encoding>,
}

enum Content {
    File(PathBuf, Stamp),
    Bytes(Vec<u8>),
}

/// A stamp is a file's length and time of change.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

impl Source {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let content = std::fs::metadata(path).and_then(|metadata| match metadata.is_file() {
            true => Ok(Content::File(std::path::absolute(path)?, stamp(&metadata))),
            // A pipe can be read only once.
            false => std::fs::read(path).map(Content::Bytes),
        });
        let content = content.map_err(|cause| Error::io(path, cause))?;
        Ok(Self { name: path.display().to_string(), content, encoding })
    }

    pub fn from_bytes(bytes: Vec<u8>, encoding: Option<&'static Encoding>) -> Self {
        Self { name: "the table".to_owned(), content: Content::Bytes(bytes), encoding }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::format(&self.name, problem)
    }

    pub fn changed(&self) -> Error {
        self.error("the file has changed since it was opened; open it again")
    }

    fn bytes(&self) -> Result<Box<dyn Read + '_>> {
        match &self.content {
            Content::Bytes(bytes) => Ok(Box::new(&bytes[..])),
            Content::File(path, opened) => {
                let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
                let metadata = file.metadata().map_err(|cause| Error::io(path, cause))?;
                match stamp(&metadata) == *opened {
                    true => Ok(Box::new(file)),
                    false => Err(self.changed()),
                }
            }
        }
    }

    /// Visits each record that holds something and does not start on a skipped line.
    pub fn scan(
        &self,
        dialect: Dialect,
        skipped: &[RangeInclusive<u64>],
        mut visit: impl FnMut(&CsvRecord) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let text = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.bytes()?);
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(dialect.quotes_enclose)
            .has_headers(false)
            .flexible(true)
            .from_reader(Tidy::new(BufReader::with_capacity(1 << 16, text), dialect));
        let mut unquoter = Unquoter::default();
        let mut record = CsvRecord::default();
        loop {
            let outcome = reader.read_record(&mut record.cells);
            record.last_line = reader.position().line() - 1;
            if !outcome.map_err(|error| self.unreadable(error, record.last_line))? {
                return Ok(());
            }
            let line_ends = record.cells.as_slice().matches('\n').count();
            record.line = record.last_line - line_ends as u64;
            // Blanks at the end of a line start no cell.
            if dialect.delimiter == BLANKS && record.cells.iter().next_back() == Some("") {
                record.cells.truncate(record.len() - 1);
            }
            if record.len() > MAX_COLUMNS {
                let line = record.line();
                let cells = record.len();
                let problem =
                    format!("line {line} has {cells} columns; the limit is {MAX_COLUMNS}");
                return Err(self.error(problem));
            }
            if !dialect.quotes_enclose {
                unquoter.unquote(&mut record.cells);
                record.needs_enclosing_quotes = unquoter.has_cut_a_cell();
            }
            let is_skipped = skipped.iter().any(|lines| lines.contains(&record.line()));
            if !is_skipped && record.filled().next().is_some() && visit(&record)?.is_break() {
                return Ok(());
            }
        }
    }

    fn unreadable(&self, error: csv::Error, line: u64) -> Error {
        match error.into_kind() {
            csv::ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                self.error(cause)
            }
            csv::ErrorKind::Io(cause) => Error::io(Path::new(&self.name), cause),
            _ => self.error(format!(
                "line {line} is not UTF-8 text; save the file as UTF-8 CSV, or name its encoding \
                 with the option `encoding`, such as `windows-1252`"
            )),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A record is one row of a file.
#[derive(Clone, Debug, Default)]
pub struct CsvRecord {
    cells: csv::StringRecord,
    line: u64,
    last_line: u64,
    needs_enclosing_quotes: bool,
}

impl CsvRecord {
    /// Returns the line on which the record starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Returns the line on which the record ends, which is later if a quoted cell has line ends.
    pub fn last_line(&self) -> u64 {
        self.last_line
    }

    /// Tells whether the file has shown, by this record, that its quotes enclose delimiters or line
    /// ends, though it is being read as if they did not.
    pub fn needs_enclosing_quotes(&self) -> bool {
        self.needs_enclosing_quotes
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn bytes(&self) -> usize {
        self.cells.as_slice().len() + self.len()
    }

    /// Returns a trimmed cell, which is empty past the end of the record.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", trim)
    }

    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.cells.iter().map(trim)
    }

    /// Counts the occurrences of a character inside the cells.
    pub fn count(&self, character: char) -> usize {
        self.cells.as_slice().matches(character).count()
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// Counts the cells, without the empty ones at the end.
    pub fn width(&self) -> usize {
        self.len() - self.cells().rev().take_while(|cell| cell.is_empty()).count()
    }
}
