//! A layout says where a file's rows are, how they are cut, and what its columns are named.

use std::ops::{ControlFlow, RangeInclusive};

use super::format::Format;
use super::quotes::Dialect;
use super::records::{CsvRecord, Source};
use super::sample::Sample;
use super::tidy::BLANKS;
use crate::error::Result;
use crate::table::text::quoted;

#[derive(Debug)]
pub struct FileLayout {
    pub dialect: Dialect,
    pub skipped: Vec<RangeInclusive<u64>>,
    pub has_header: bool,
    pub names: Vec<String>,
    /// This many records, the header among them, stand above the first row of data.
    pub records_above: usize,
    /// A row must have at least this many cells.
    pub fewest_cells: usize,
    pub notices: Vec<String>,
}

impl FileLayout {
    pub fn find(source: &Source, format: &Format) -> Result<Self> {
        let delimiter = format.checked_delimiter()?;
        let sample = match delimiter {
            Some(delimiter) => Sample::take(source, delimiter, format),
            None => Sample::best(source, format),
        };
        // CSV has a header by custom, but files that are aligned with blanks often have none.
        let lacks_header = !format.no_header
            && delimiter.is_none()
            && sample.dialect.delimiter == BLANKS
            && sample.is_data(sample.top(true));
        let has_header = !format.no_header && !lacks_header;
        let top = sample.top(has_header);
        let Some(first) = sample.records.get(top) else {
            sample.outcome?;
            return Err(source.error("the file is empty"));
        };
        let titles = sample.records[..top].iter().map(|title| {
            let text = quoted(title.filled().next().unwrap_or_default());
            format!("line {} ({text}) stands above the table and is not read", title.line())
        });
        let mut notices: Vec<_> = titles.collect();
        let line = first.line();
        if lacks_header {
            notices.push(format!(
                "line {line} is read as data, and the columns are numbered from 1; \
                 with the option `delimiter` set to a space it is the header"
            ));
        }
        let (names, fewest_cells) = if !has_header {
            let cells = sample.usual_cells();
            let widest = sample.records[top..].iter().map(CsvRecord::width).max();
            let names = (1..=cells).map(|number| number.to_string());
            (names.collect(), widest.unwrap_or(cells).min(cells))
        } else if sample.has_row_names(top) {
            notices.push(format!(
                "the header on line {line} is one cell short, so the first column is taken for \
                 the names of the rows; if another name is lacking, add it"
            ));
            (named([""].into_iter().chain(first.cells())), first.len() + 1)
        } else {
            (named(first.cells().take(sample.columns_under(top))), first.width())
        };
        Ok(Self {
            dialect: sample.dialect,
            skipped: format.skipped.clone(),
            has_header,
            names,
            records_above: top + usize::from(has_header),
            fewest_cells,
            notices,
        })
    }

    /// Visits the records below the header, each with its index.
    pub fn scan(
        &self,
        source: &Source,
        mut visit: impl FnMut(usize, &CsvRecord) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut seen = 0;
        source.scan(self.dialect, &self.skipped, |record| {
            let row = usize::checked_sub(seen, self.records_above);
            seen += 1;
            row.map_or(Ok(ControlFlow::Continue(())), |row| visit(row, record))
        })
    }
}

fn named<'a>(header: impl Iterator<Item = &'a str>) -> Vec<String> {
    let name = |column: usize, cell: &str| match cell {
        "" => format!("unnamed {}", column + 1),
        name => name.to_owned(),
    };
    header.enumerate().map(|(column, cell)| name(column, cell)).collect()
}
