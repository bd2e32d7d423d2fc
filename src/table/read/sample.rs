//! The first records of a file tell its delimiter and where its header stands.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::ControlFlow;

use super::format::Format;
use super::number::is_number;
use super::quotes::Dialect;
use super::records::{CsvRecord, Source};
use super::tidy::BLANKS;
use crate::error::Result;

/// The earlier of these delimiters are rarer inside a cell, so they win a tie.
const DELIMITERS: [u8; 4] = [b'\t', b';', b',', b'|'];
const SAMPLE_RECORDS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;

/// A sample holds the first records of a file, cut at one delimiter.
pub struct Sample {
    pub dialect: Dialect,
    pub records: Vec<CsvRecord>,
    /// A wrong delimiter can make a good file look damaged, so a fault only ends the sample.
    pub outcome: Result<()>,
}

impl Sample {
    /// Cuts the file at the delimiter that suits it best.
    pub fn best(source: &Source, format: &Format) -> Self {
        let best = DELIMITERS
            .into_iter()
            .map(|delimiter| Self::take(source, delimiter, format))
            .reduce(|best, next| if next.merit() > best.merit() { next } else { best })
            .expect("there are delimiters to try");
        let at_blanks = Self::take(source, BLANKS, format);
        if at_blanks.finds_more_columns_than(&best) { at_blanks } else { best }
    }

    pub fn take(source: &Source, delimiter: u8, format: &Format) -> Self {
        let sample = Self::take_in(source, Dialect::usual(delimiter), format);
        match sample.records.iter().any(CsvRecord::needs_enclosing_quotes) {
            true => Self::take_in(source, sample.dialect.with_enclosing_quotes(), format),
            false => sample,
        }
    }

    fn take_in(source: &Source, dialect: Dialect, format: &Format) -> Self {
        let mut records = Vec::new();
        let mut bytes = 0;
        let outcome = source.scan(dialect, &format.skipped, |record| {
            bytes += record.bytes();
            records.push(record.clone());
            Ok(match records.len() < SAMPLE_RECORDS && bytes < SAMPLE_BYTES {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            })
        });
        Self { dialect, records, outcome }
    }

    /// Tells whether this cut at blanks finds columns that the other cut does not. Blanks also
    /// stand inside cells, as in `12 kg`, so lining up is not enough.
    fn finds_more_columns_than(&self, other: &Self) -> bool {
        let cells = self.usual_cells();
        let lined_up = self.merit().0;
        let numbers = |sample: &Self| sample.filled().filter(|cell| is_number(cell)).count();
        let new_numbers = numbers(self).saturating_sub(numbers(other));
        let new_cells = self.filled().count().saturating_sub(other.filled().count());
        let runs = other.filled().filter(|cell| cell.contains("  ")).count();
        let is_plain = new_numbers > new_cells || 2 * runs > lined_up;
        let endings: HashSet<_> =
            self.records.iter().skip(1).map(|record| record.cell(1)).collect();
        let may_be_unit = cells == 2 && endings.len() <= 1;
        let all_line_up = cells > 2 && lined_up == self.records.len();
        match other.merit().0 {
            _ if cells < 2 || 2 * lined_up <= self.records.len() => false,
            // The fault that ended the other sample is what the user must hear of.
            1.. if other.outcome.is_err() && other.records.len() < self.records.len() => false,
            // No other delimiter cuts most lines, so this is one column or several.
            others if others < lined_up.div_ceil(2) => {
                is_plain
                    || self.names_in_header() > 1
                        && !may_be_unit
                        && (new_numbers > 0 || all_line_up)
            }
            others if other.dialect.delimiter == b'\t' && others == lined_up => is_plain,
            others if other.dialect.delimiter == b'\t' => {
                others < lined_up && numbers(self) >= numbers(other)
            }
            others if others == lined_up => new_numbers > new_cells,
            others => others < lined_up && self.merit().2 > other.merit().2,
        }
    }

    fn names_in_header(&self) -> usize {
        self.records.get(self.top(true)).map_or(0, CsvRecord::len)
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.records.iter().flat_map(CsvRecord::filled)
    }

    /// Tells whether a record has numbers just where the next has, and so is data. Whole numbers
    /// that count up, such as years, are names.
    pub fn is_data(&self, at: usize) -> bool {
        let Some([record, next, ..]) = self.records.get(at..) else { return false };
        let numbers: Vec<f64> = record.cells().filter_map(|cell| cell.parse().ok()).collect();
        let count_up = numbers.len() > 1
            && numbers.is_sorted_by(|one, next| one.fract() == 0.0 && one + 1.0 == *next);
        let is_name_of_numbers = |cell: &str, below: &str| {
            cell.starts_with(char::is_alphabetic) && cell != "NA" && is_number(below)
        };
        !numbers.is_empty()
            && !count_up
            && !record
                .cells()
                .zip(next.cells())
                .any(|(cell, below)| is_name_of_numbers(cell, below))
    }

    /// Tells whether the rows below a header start with names for which it has no cell, as R
    /// writes them.
    pub fn has_row_names(&self, header: usize) -> bool {
        let cells = self.records[header].len() + 1;
        let rows = &self.records[header + 1..];
        let mut seen = HashSet::new();
        let mut is_name =
            |cell| seen.insert(cell) && !(is_number(cell) && cell.contains(['.', ',']));
        rows.iter().any(|row| row.width() == cells)
            && rows.iter().all(|row| row.len() == cells && is_name(row.cell(0)))
    }

    /// Counts the columns under a header. An empty name at its end counts if several rows have a
    /// value there, since a single one is more likely shifted.
    pub fn columns_under(&self, header: usize) -> usize {
        let names = &self.records[header];
        let rows = &self.records[header + 1..];
        let mut widths: Vec<_> = rows.iter().map(CsvRecord::width).collect();
        widths.sort_unstable_by_key(|&width| Reverse(width));
        let shared = widths.get(rows.len().div_ceil(20)).or(widths.first());
        shared.map_or(0, |&width| width).clamp(names.width(), names.len())
    }

    fn count_with(&self, cells: usize) -> usize {
        self.records.iter().filter(|record| record.len() == cells).count()
    }

    /// Returns the commonest number of cells in a record.
    pub fn usual_cells(&self) -> usize {
        let lengths = self.records.iter().map(CsvRecord::len).enumerate();
        let usual =
            lengths.max_by_key(|&(at, cells)| (self.count_with(cells), cells > 1, Reverse(at)));
        usual.map_or(0, |(_, cells)| cells)
    }

    /// Ranks a cut by how many records line up, then by how it ended, then by its share of numbers.
    fn merit(&self) -> (usize, bool, f64) {
        let cells = self.usual_cells();
        let lined_up = match cells {
            // The file holds this delimiter and nothing else.
            0 if self.outcome.is_ok() => usize::MAX,
            0 | 1 => 0,
            _ => self.count_with(cells),
        };
        let numbers = self.filled().filter(|cell| is_number(cell)).count();
        // If no delimiter cuts the file, the one that met a fault has the most to say.
        let explains = (lined_up == 0) == self.outcome.is_err();
        (lined_up, explains, numbers as f64 / self.filled().count().max(1) as f64)
    }

    /// Finds the header or, without one, the first row. What stands above it is a title.
    pub fn top(&self, has_header: bool) -> usize {
        let cells = self.usual_cells();
        let filled = |record: &CsvRecord| record.filled().count();
        let has_numbers = |record: &CsvRecord| record.filled().any(is_number);
        let usual = self.records.iter().filter(|record| record.len() == cells);
        let fullest = usual.map(filled).max().unwrap_or(0);
        let is_title = |at: usize, record: &CsvRecord| {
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
        self.records.iter().enumerate().take_while(|&(at, record)| is_title(at, record)).count()
    }
}
