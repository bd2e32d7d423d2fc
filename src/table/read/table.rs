//! A table is a file's rows, or some of them.

use std::fmt::{self, Display};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use super::cell::Cell;
use super::date::DateOrder;
use super::format::Format;
use super::layout::FileLayout;
use super::missing::Missing;
use super::names::Names;
use super::number::{Marks, is_number};
use super::records::{CsvRecord, Source};
use super::summary::FileSummary;
use crate::error::{Error, Result};
use crate::table::text::quoted;

/// A table stands for the rows of a delimited text file.
///
/// A table does not hold the file's text. Each use reads the file again, so the file must stay in
/// place and unchanged. Clones are cheap.
///
/// # How a file is read
///
/// - Cells are separated by commas, semicolons, tabs, bars, or runs of spaces and tabs. Quotes,
///   spaces round cells and any line end are fine.
/// - Empty rows and columns are passed over. So are a title above the header and a last row of
///   totals, with a notice.
/// - The first row is the header. Only in a file separated by spaces is it taken for data, with a
///   notice, if it has numbers and no name above a number.
/// - A header that is one cell short, as R writes it, stands beside a first column of row names. A
///   column without a name is called `unnamed 1`, `unnamed 2` and so on, by its place.
/// - Between tabs or bars, quotes are taken off a cell only if they enclose all of it, so a text may
///   start with a quote that it never closes. If a row with an open quote does not line up with its
///   neighbours, the file is read with CSV's quotes instead.
/// - If a pair of CSV's quotes, such as two ditto marks, encloses what look like whole rows, a notice
///   names both lines.
/// - `1,250` is read by the other cells of its column or, with a notice, by the other columns. If
///   they do not tell, it is an error. In a comma-separated file, `1.250` alone has a decimal point.
#[derive(Clone)]
pub struct Table {
    file: Arc<File>,
    /// This marks the rows of the file that belong to the table.
    chosen: Arc<[bool]>,
    rows: usize,
    notices: Arc<[String]>,
}

struct File {
    source: Source,
    layout: FileLayout,
    summary: FileSummary,
}

impl Format {
    /// Opens a file and checks that its rows line up.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Table> {
        Table::new(Source::open(path.as_ref(), self.checked_encoding()?)?, self)
    }

    /// Reads text in memory and checks that its rows line up.
    pub fn parse(&self, text: impl Into<Vec<u8>>) -> Result<Table> {
        Table::new(Source::from_bytes(text.into(), self.checked_encoding()?), self)
    }
}

impl Table {
    /// Opens a file that has a header. [`Format`] has the options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Format::new().open(path)
    }

    /// Reads text in memory that has a header. [`Format`] has the options.
    pub fn parse(text: impl Into<Vec<u8>>) -> Result<Self> {
        Format::new().parse(text)
    }

    fn new(source: Source, format: &Format) -> Result<Self> {
        let mut layout = FileLayout::find(&source, format)?;
        let summary = FileSummary::scan(&source, &mut layout, format)?;
        let notices = layout.notices.iter().chain(&summary.notices).cloned().collect();
        let rows = summary.rows;
        let file = Arc::new(File { source, layout, summary });
        Ok(Self { file, chosen: vec![true; rows].into(), rows, notices })
    }

    /// Returns the number of rows of data.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Returns the names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.file.layout.names
    }

    /// Returns the guesses made in reading, such as lines taken for a title or for totals.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Asks of each row in turn whether it is held out. Returns the rest, then the rows held out.
    pub(super) fn partition(&self, mut is_held_out: impl FnMut() -> bool) -> (Self, Self) {
        let held: Arc<[bool]> = self.chosen.iter().map(|&chosen| chosen && is_held_out()).collect();
        let rest = self.chosen.iter().zip(&*held).map(|(&chosen, &held)| chosen && !held);
        let part = |chosen: Arc<[bool]>| {
            let rows = chosen.iter().filter(|&&chosen| chosen).count();
            Self { chosen, rows, ..self.clone() }
        };
        (part(rest.collect()), part(held))
    }

    pub(super) fn add_notice(&mut self, notice: String) {
        self.notices = self.notices.iter().cloned().chain([notice]).collect();
    }

    /// Visits the rows in the file's order.
    pub(in crate::table) fn scan(
        &self,
        mut visit: impl FnMut(&CsvRecord) -> Result<()>,
    ) -> Result<()> {
        self.scan_rows(|row| self.chosen[row], &mut visit)
    }

    /// Visits every row of the file, whether or not it belongs to this table.
    pub(in crate::table) fn scan_file(
        &self,
        mut visit: impl FnMut(&CsvRecord) -> Result<()>,
    ) -> Result<()> {
        self.scan_rows(|_| true, &mut visit)
    }

    fn scan_rows(
        &self,
        is_wanted: impl Fn(usize) -> bool,
        visit: &mut dyn FnMut(&CsvRecord) -> Result<()>,
    ) -> Result<()> {
        let File { source, layout, summary } = &*self.file;
        let mut seen = 0;
        layout.scan(source, |row, record| {
            seen += 1;
            if row < summary.rows && is_wanted(row) {
                visit(record)?;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        match seen == summary.rows + usize::from(summary.has_totals) {
            true => Ok(()),
            false => Err(source.changed()),
        }
    }

    pub(in crate::table) fn has_header(&self) -> bool {
        self.file.layout.has_header
    }

    /// Counts the columns, up to the last one that holds a value in any row of the file.
    pub(in crate::table) fn used_columns(&self) -> usize {
        self.file.summary.used_columns
    }

    /// Reads one cell of a row, unless its value is missing.
    pub(in crate::table) fn cell<'r>(
        &self,
        record: &'r CsvRecord,
        column: usize,
        missing: &Missing,
    ) -> Option<Cell<'r>> {
        missing.read(record.cell(column), self.marks(column), self.date_order(column))
    }

    pub(super) fn marks(&self, column: usize) -> Marks {
        self.file.summary.marks[column]
    }

    pub(in crate::table) fn date_order(&self, column: usize) -> Option<DateOrder> {
        self.file.summary.date_orders[column]
    }

    /// Returns the place of the one column with this name.
    pub(in crate::table) fn column_named(&self, name: &str) -> Result<usize> {
        let column = Names::new(self.columns()).one(name);
        column.map_err(|problem| self.error(format!("{problem}{}", self.header_hint())))
    }

    /// Returns the option that may explain why a column was not found.
    pub(in crate::table) fn header_hint(&self) -> &'static str {
        match self.columns() {
            _ if !self.has_header() => "",
            [_] => "; if these are several names, use the option `delimiter`",
            names if names.iter().any(|name| is_number(name)) => {
                "; if these are data, use the option `no_header`"
            }
            _ => "; if these are not the names, use the option `skip_lines` or `no_header`",
        }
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
        self.error(self.cell_problem(line, column, problem))
    }

    /// Puts the place of a cell before the problem with it.
    pub(in crate::table) fn cell_problem(
        &self,
        line: u64,
        column: usize,
        problem: impl Display,
    ) -> String {
        format!("line {line}, column {}: {problem}", quoted(&self.columns()[column]))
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
