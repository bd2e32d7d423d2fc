//! Finding the delimiter and the header from the first rows of a file.

use std::cmp::Reverse;
use std::ops::{ControlFlow, RangeInclusive};

use super::Format;
use super::records::{Record, Source};
use crate::error::Result;
use crate::table::number::is_number;
use crate::table::text::quoted;

/// In the order in which they win a tie: the earlier ones are rarer inside a cell.
const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];
const SAMPLE_RECORDS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;

/// Where a file's rows are and how they are cut.
#[derive(Debug)]
pub struct Layout {
    pub delimiter: u8,
    pub skipped: Vec<RangeInclusive<u64>>,
    pub has_header: bool,
    pub names: Vec<String>,
    /// The records above the first row of data, with the header.
    pub records_above: usize,
    /// The fewest cells that a row may have.
    pub fewest_cells: usize,
    pub notices: Vec<String>,
}

impl Layout {
    pub fn find(source: &Source, format: &Format) -> Result<Self> {
        let sample = match format.checked_delimiter()? {
            Some(delimiter) => Sample::take(source, delimiter, format),
            None => DELIMITERS
                .map(|delimiter| Sample::take(source, delimiter, format))
                .into_iter()
                .reduce(|best, next| if next.merit() > best.merit() { next } else { best })
                .expect("there are delimiters to try"),
        };
        let (has_header, cells) = (!format.no_header, sample.usual_cells());
        let top = sample.top(has_header);
        let Some(first) = sample.records.get(top) else {
            sample.outcome?;
            return Err(source.error("the file is empty"));
        };
        let (names, fewest_cells) = if has_header {
            (names_in(first), first.width())
        } else {
            let widest = sample.records[top..].iter().map(Record::width).max();
            let names = (1..=cells).map(|number| number.to_string());
            (names.collect(), widest.unwrap_or(cells).min(cells))
        };
        let notices = sample.records[..top].iter().map(|title| {
            let text = quoted(title.filled().next().unwrap_or_default());
            format!("line {} ({text}) stands above the table and is not read", title.line())
        });
        Ok(Self {
            delimiter: sample.delimiter,
            skipped: format.skipped.clone(),
            has_header,
            names,
            records_above: top + usize::from(has_header),
            fewest_cells,
            notices: notices.collect(),
        })
    }

    /// Visits the records below the header, each with its index.
    pub fn scan(
        &self,
        source: &Source,
        mut visit: impl FnMut(usize, &Record) -> Result<()>,
    ) -> Result<()> {
        let mut seen = 0;
        source.scan(self.delimiter, &self.skipped, |record| {
            if seen >= self.records_above {
                visit(seen - self.records_above, record)?;
            }
            seen += 1;
            Ok(ControlFlow::Continue(()))
        })
    }
}

fn names_in(header: &Record) -> Vec<String> {
    let name = |column| match header.cell(column) {
        "" => format!("unnamed {}", column + 1),
        name => name.to_owned(),
    };
    (0..header.width()).map(name).collect()
}

/// The first records of a file, cut at one delimiter.
struct Sample {
    delimiter: u8,
    records: Vec<Record>,
    /// A wrong delimiter can make a good file look damaged, so a fault only ends the sample.
    outcome: Result<()>,
}

impl Sample {
    fn take(source: &Source, delimiter: u8, format: &Format) -> Self {
        let (mut records, mut bytes) = (Vec::new(), 0);
        let outcome = source.scan(delimiter, &format.skipped, |record| {
            bytes += record.bytes();
            records.push(record.clone());
            Ok(match records.len() < SAMPLE_RECORDS && bytes < SAMPLE_BYTES {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            })
        });
        Self { delimiter, records, outcome }
    }

    fn count_with(&self, cells: usize) -> usize {
        self.records.iter().filter(|record| record.len() == cells).count()
    }

    /// The commonest number of cells in a record.
    fn usual_cells(&self) -> usize {
        let lengths = self.records.iter().map(Record::len).enumerate();
        let usual =
            lengths.max_by_key(|&(at, cells)| (self.count_with(cells), cells > 1, Reverse(at)));
        usual.map_or(0, |(_, cells)| cells)
    }

    /// How many records line up; then how the sample ended; then the share of numbers.
    fn merit(&self) -> (usize, bool, f64) {
        let cells = self.usual_cells();
        let lined_up = match cells {
            // The file holds this delimiter and nothing else.
            0 if self.outcome.is_ok() => usize::MAX,
            0 | 1 => 0,
            _ => self.count_with(cells),
        };
        let filled = || self.records.iter().flat_map(Record::filled);
        let numbers = filled().filter(|cell| is_number(cell)).count();
        // If no delimiter cuts the file, the one that met a fault has the most to say.
        let explains = (lined_up == 0) == self.outcome.is_err();
        (lined_up, explains, numbers as f64 / filled().count().max(1) as f64)
    }

    /// The index of the header or, without one, of the first row: what stands above is a title.
    fn top(&self, has_header: bool) -> usize {
        let cells = self.usual_cells();
        let filled = |record: &Record| record.filled().count();
        let has_numbers = |record: &Record| record.filled().any(is_number);
        let usual = self.records.iter().filter(|record| record.len() == cells);
        let fullest = usual.map(filled).max().unwrap_or(0);
        let is_title = |(at, record): (usize, &Record)| {
            let is_sparse = 2 * filled(record) <= fullest;
            if !has_header {
                let is_lone_text = filled(record) == 1 && !record.cell(0).is_empty() && fullest > 2;
                return is_sparse && (record.len() < cells || is_lone_text && !has_numbers(record));
            }
            // Names of groups, or details of an export, stand above a fuller row of words.
            let is_above_header = self.records.get(at + 1).is_some_and(|next| {
                filled(next) > filled(record)
                    && !has_numbers(next)
                    && self.records.get(at + 2).is_some_and(has_numbers)
            });
            is_sparse || is_above_header
        };
        self.records.iter().enumerate().take_while(|&record| is_title(record)).count()
    }
}
