//! The options for reading a file.

use std::ops::RangeInclusive;
use std::path::Path;

use super::Table;
use super::records::Source;
use crate::error::{Error, Result};
use crate::table::number::Marks;

/// How to read a file, where its text does not settle that.
///
/// ```
/// use gemmnet::table::Format;
///
/// let table = Format::new().no_header().decimal(',').parse("1,250;red\n2,500;blue\n")?;
/// assert_eq!(table.columns(), ["1", "2"]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Format {
    delimiter: Option<char>,
    decimal: Option<char>,
    pub(super) no_header: bool,
    pub(super) skipped: Vec<RangeInclusive<u64>>,
}

impl Format {
    /// A file with a header. The delimiter and the decimal mark are found from its text.
    pub fn new() -> Self {
        Self::default()
    }

    /// The first row is data, and the columns are named `1`, `2`, `3` and so on.
    pub fn no_header(self) -> Self {
        Self { no_header: true, ..self }
    }

    /// The ASCII character between cells. With `' '`, a run of spaces counts as one.
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// The decimal mark, `'.'` or `','`. The other one may then group thousands.
    pub fn decimal(self, mark: char) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Passes over these lines, counted from 1, such as a row of units. Calls add up.
    pub fn skip_lines(mut self, lines: RangeInclusive<u64>) -> Self {
        self.skipped.push(lines);
        self
    }

    /// Opens a file and checks that its rows line up.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Table> {
        Table::new(Source::open(path.as_ref())?, self)
    }

    /// As [`open`](Self::open), for text in memory.
    pub fn parse(&self, text: impl Into<Vec<u8>>) -> Result<Table> {
        Table::new(Source::from_bytes(text.into()), self)
    }

    pub(super) fn checked_delimiter(&self) -> Result<Option<u8>> {
        match self.delimiter {
            Some(bad) if !bad.is_ascii() || matches!(bad, '"' | '\n' | '\r') => {
                let expected = "an ASCII character other than a quote or a line end";
                Err(Error::setting("delimiter", expected, format!("{bad:?}")))
            }
            delimiter => Ok(delimiter.map(|delimiter| delimiter as u8)),
        }
    }

    pub(super) fn checked_marks(&self) -> Result<Option<Marks>> {
        match self.decimal {
            None => Ok(None),
            Some('.') => Ok(Some(Marks::Point)),
            Some(',') => Ok(Some(Marks::Comma)),
            Some(bad) => Err(Error::setting("decimal", "'.' or ','", format!("{bad:?}"))),
        }
    }
}
