//! A file's rows, or some of them.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use super::Format;
use super::layout::Layout;
use super::records::{Record, Source};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::random::{Key, Purpose};
use crate::table::number::Marks;
use crate::table::text::quoted;

/// The rows of a delimited text file.
///
/// A table does not hold the file's text. Each use reads the file again, so the file must stay in
/// place and unchanged. Clones are cheap.
#[derive(Clone)]
pub struct Table {
    file: Arc<File>,
    /// Which of the file's rows belong to this table.
    chosen: Arc<[bool]>,
    rows: usize,
}

struct File {
    source: Source,
    layout: Layout,
    survey: Survey,
}

impl Table {
    /// Opens a file that has a header. [`Format`] has the options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Format::new().open(path)
    }

    /// As [`open`](Self::open), for text in memory.
    pub fn parse(text: impl Into<Vec<u8>>) -> Result<Self> {
        Format::new().parse(text)
    }

    pub(super) fn new(source: Source, format: &Format) -> Result<Self> {
        let marks = format.checked_marks()?;
        let mut layout = Layout::find(&source, format)?;
        let mut survey = Survey::take(&source, &layout, marks)?;
        layout.notices.append(&mut survey.notices);
        let rows = survey.rows;
        let file = Arc::new(File { source, layout, survey });
        Ok(Self { file, chosen: vec![true; rows].into(), rows })
    }

    /// The number of rows of data.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.file.layout.names
    }

    /// The guesses made in reading: lines taken for a title or for totals, and decimal marks.
    pub fn notices(&self) -> &[String] {
        &self.file.layout.notices
    }

    /// Holds out a random share of the rows. Returns the rest, then the rows held out.
    pub fn split(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        if !(share > 0.0 && share < 1.0) {
            return Err(Error::setting("the share held out", "between 0 and 1", share));
        }
        let held_out = (share * self.rows as f64).round() as usize;
        if held_out == 0 || held_out == self.rows {
            let rows = self.rows;
            return Err(
                self.error(format!("{rows} rows of data are too few to hold out {share} of them"))
            );
        }
        // Knuth's selection sampling: each row is taken with the chance wanted / left.
        let key = Key::new(seed, Purpose::Split);
        let (mut wanted, mut left) = (held_out as u64, self.rows as u64);
        let mut draw = || {
            let is_taken = key.child(left).bits() % left < wanted;
            wanted -= u64::from(is_taken);
            left -= 1;
            is_taken
        };
        let held: Arc<[bool]> = self.chosen.iter().map(|&chosen| chosen && draw()).collect();
        let rest = self.chosen.iter().zip(&*held).map(|(&chosen, &held)| chosen && !held);
        let part = |chosen, rows| Self { file: Arc::clone(&self.file), chosen, rows };
        Ok((part(rest.collect(), self.rows - held_out), part(held, held_out)))
    }

    /// Visits the rows in the file's order.
    pub(in crate::table) fn scan(
        &self,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let File { source, layout, survey } = &*self.file;
        let mut seen = 0;
        layout.scan(source, |row, record| {
            seen += 1;
            match self.chosen.get(row) {
                Some(true) => visit(record),
                _ => Ok(()),
            }
        })?;
        match seen == survey.rows + usize::from(survey.has_totals) {
            true => Ok(()),
            false => Err(source.changed()),
        }
    }

    pub(in crate::table) fn has_header(&self) -> bool {
        self.file.layout.has_header
    }

    /// The number of columns, up to the last one that holds a value in any row of the file.
    pub(in crate::table) fn used_columns(&self) -> usize {
        self.file.survey.used_columns
    }

    pub(in crate::table) fn marks(&self, column: usize) -> Marks {
        self.file.survey.marks[column]
    }

    pub(in crate::table) fn error(&self, problem: impl Display) -> Error {
        self.file.source.error(problem)
    }

    pub(in crate::table) fn cell_error(
        &self,
        line: u64,
        column: usize,
        problem: impl Display,
    ) -> Error {
        self.error(format!("line {line}, column {}: {problem}", quoted(&self.columns()[column])))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("source", &self.file.source)
            .field("columns", &self.columns())
            .field("rows", &self.rows)
            .finish()
    }
}
