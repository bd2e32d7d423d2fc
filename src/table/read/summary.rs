//! The first scan of a file checks that its rows line up, and finds how it writes its values.

use std::ops::ControlFlow;

use super::date::DateOrder;
use super::format::Format;
use super::layout::FileLayout;
use super::marks::{Votes, elect};
use super::number::{Marks, Reading, read};
use super::records::{CsvRecord, Source};
use crate::error::Result;
use crate::table::text::counted;

/// After this many notices of stray quotes, more would tell nothing new.
const MOST_QUOTE_NOTICES: usize = 10;

/// A summary holds what only the whole file can tell.
#[derive(Debug)]
pub struct FileSummary {
    pub rows: usize,
    /// This counts the columns up to the last one that holds a value.
    pub used_columns: usize,
    pub marks: Vec<Marks>,
    /// A column has an order if the user or its own cells settle one.
    pub date_orders: Vec<Option<DateOrder>>,
    /// This is set if the last row sums the others. Then `rows` does not count it.
    pub has_totals: bool,
    pub notices: Vec<String>,
}

impl FileSummary {
    /// Reads the whole file. If it needs enclosing quotes below its sample, the layout learns that,
    /// and the summary starts again.
    pub fn scan(source: &Source, layout: &mut FileLayout, format: &Format) -> Result<Self> {
        let marks = format.checked_marks()?;
        let mut date_orders = vec![format.date_order; layout.names.len()];
        let mut notices = Vec::new();
        let mut votes = vec![Votes::default(); layout.names.len()];
        let mut rows = 0;
        let mut used_columns = 0;
        let mut totals = None;
        let mut needs_enclosing_quotes = false;
        layout.scan(source, |_, record| {
            if record.needs_enclosing_quotes() {
                needs_enclosing_quotes = true;
                return Ok(ControlFlow::Break(()));
            }
            check_row(layout, record).map_err(|problem| source.error(problem))?;
            rows += 1;
            used_columns = used_columns.max(record.width());
            totals = says_total(record).then(|| record.clone());
            if notices.len() < MOST_QUOTE_NOTICES {
                notices.extend(swallowed_rows(layout, record));
            }
            for ((votes, order), cell) in votes.iter_mut().zip(&mut date_orders).zip(record.cells())
            {
                votes.add(cell);
                *order = order.or_else(|| DateOrder::shown_by(cell));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if needs_enclosing_quotes {
            layout.dialect = layout.dialect.with_enclosing_quotes();
            return Self::scan(source, layout, format);
        }
        let (marks, notice) = match marks {
            Some(marks) => (vec![marks; votes.len()], None),
            None => elect(&votes, &layout.names, layout.dialect.delimiter),
        };
        notices.extend(notice);
        let mut summary =
            Self { rows, used_columns, marks, date_orders, has_totals: false, notices };
        if let Some(last) = totals
            && summary.is_sum_of_the_rest(source, layout, &last)?
        {
            summary.rows -= 1;
            summary.has_totals = true;
            summary.notices.push(format!("line {} holds totals and is not read", last.line()));
        }
        Ok(summary)
    }

    fn is_sum_of_the_rest(
        &self,
        source: &Source,
        layout: &FileLayout,
        last: &CsvRecord,
    ) -> Result<bool> {
        let number =
            |record: &CsvRecord, column| match read(record.cell(column), self.marks[column]) {
                Reading::Number(value, _) => value,
                _ => 0.0,
            };
        let mut sums = vec![0.0; self.marks.len()];
        layout.scan(source, |row, record| {
            if row + 1 < self.rows {
                sums.iter_mut().enumerate().for_each(|(at, sum)| *sum += number(record, at));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let matches = |at: usize| (number(last, at) - sums[at]).abs() < 1e-3 * sums[at].abs();
        Ok(self.rows > 2 && (0..sums.len()).any(matches))
    }
}

fn says_total(record: &CsvRecord) -> bool {
    let label = record.filled().next().unwrap_or_default().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
}

/// Returns a notice if the lines of a record have the delimiters of a whole row each, as when two
/// ditto marks or inch marks were taken for a pair of quotes.
fn swallowed_rows(layout: &FileLayout, record: &CsvRecord) -> Option<String> {
    let line_ends = (record.last_line() - record.line()) as usize;
    let delimiters = line_ends * (layout.names.len() - 1);
    // The half allows for empty lines between the rows.
    let are_rows = line_ends > 0
        && record.count(layout.dialect.delimiter.into())
            >= (delimiters / 2).max(layout.names.len() - 1);
    are_rows.then(|| {
        format!(
            "{}, so these lines are read as one row; if they are several, remove the quotes",
            long_quote(record)
        )
    })
}

fn long_quote(record: &CsvRecord) -> String {
    format!("a quote on line {} is closed only on line {}", record.line(), record.last_line())
}

fn check_row(layout: &FileLayout, record: &CsvRecord) -> Result<(), String> {
    let columns = layout.names.len();
    let problem = if record.len() < layout.fewest_cells || record.width() > columns {
        let cells = if record.width() > columns { record.width() } else { record.len() };
        format!(
            "has {} where the table has {}; correct it, or use the \
             option `skip_lines` or, if {:?} does not separate the cells, `delimiter`",
            counted(cells, "cell"),
            counted(columns, "column"),
            char::from(layout.dialect.delimiter)
        )
    } else if layout.has_header
        && layout.names.iter().zip(record.cells()).all(|(name, cell)| name == cell)
    {
        "repeats the header; remove it, or use the option `skip_lines` or `no_header`".to_owned()
    } else {
        return Ok(());
    };
    let cause = (record.last_line() > record.line()).then(|| format!("; {}", long_quote(record)));
    Err(format!("line {} {problem}{}", record.line(), cause.unwrap_or_default()))
}
