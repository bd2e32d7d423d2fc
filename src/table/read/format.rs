//! A format holds the options for reading a file.

use std::ops::RangeInclusive;

use encoding_rs::{Encoding, UTF_8};

use super::date::DateOrder;
use super::number::Marks;
use crate::error::{Error, Result};

/// A format says how to read a file, where its text does not settle that.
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
    encoding: Option<String>,
    pub(super) date_order: Option<DateOrder>,
    pub(super) no_header: bool,
    pub(super) skipped: Vec<RangeInclusive<u64>>,
}

impl Format {
    /// Describes a file with a header, whose delimiter and decimal mark are found from its text.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the first row as data, and names the columns `1`, `2`, `3` and so on.
    pub fn no_header(self) -> Self {
        Self { no_header: true, ..self }
    }

    /// Sets the ASCII character between cells. `' '` stands for any run of spaces and tabs.
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Sets the decimal mark, `'.'` or `','`. The other one may then group thousands.
    pub fn decimal(self, mark: char) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Decodes the file from the encoding with this label, such as `windows-1252` or `shift_jis`.
    /// Otherwise it must be UTF-8, or UTF-16 with a byte-order mark.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// Reads `01/02/2024` as the first of February.
    pub fn day_first(self) -> Self {
        Self { date_order: Some(DateOrder::DayFirst), ..self }
    }

    /// Reads `01/02/2024` as the second of January.
    pub fn month_first(self) -> Self {
        Self { date_order: Some(DateOrder::MonthFirst), ..self }
    }

    /// Passes over these lines, counted from 1, such as a row of units. Calls add up.
    pub fn skip_lines(mut self, lines: RangeInclusive<u64>) -> Self {
        self.skipped.push(lines);
        self
    }

    /// Returns the encoding to decode from, or `None` for text that needs no decoding.
    pub(super) fn checked_encoding(&self) -> Result<Option<&'static Encoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            // Decoding UTF-8 would replace its faults, which are to be reported.
            Some(encoding) => Ok((encoding != UTF_8).then_some(encoding)),
            None => Err(Error::setting("encoding", "a label such as `windows-1252`", label)),
        }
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
