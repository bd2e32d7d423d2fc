//! The first pass over a whole file: do the rows line up, and what is the decimal mark?

use super::layout::Layout;
use super::records::{Record, Source};
use crate::error::Result;
use crate::table::number::{Marks, Reading, read, sure_mark};

/// So many cells settle a column's decimal mark. A later cell that disagrees is not a number.
const ENOUGH_VOTES: u32 = 64;

/// What only the whole file can tell.
#[derive(Debug)]
pub struct Survey {
    pub rows: usize,
    /// The number of columns, up to the last one that holds a value.
    pub used_columns: usize,
    pub marks: Vec<Marks>,
    /// The line of a last row that sums the others, which `rows` does not count.
    pub totals_line: Option<u64>,
}

/// Cells that can be read with only a decimal point, or only a decimal comma.
#[derive(Clone, Copy, Default)]
struct Votes {
    point: u32,
    comma: u32,
}

impl Survey {
    pub fn take(source: &Source, layout: &Layout, marks: Option<Marks>) -> Result<Self> {
        let mut votes = vec![Votes::default(); layout.names.len()];
        let (mut rows, mut used_columns, mut totals) = (0, 0, None);
        layout.scan(source, |_, record| {
            check_row(layout, record).map_err(|problem| source.error(problem))?;
            rows += 1;
            used_columns = used_columns.max(record.width());
            totals = says_total(record).then(|| record.clone());
            for (votes, cell) in votes.iter_mut().zip(record.cells()) {
                if votes.point + votes.comma < ENOUGH_VOTES {
                    let mark = sure_mark(cell);
                    votes.point += u32::from(mark == Some(Marks::Point));
                    votes.comma += u32::from(mark == Some(Marks::Comma));
                }
            }
            Ok(())
        })?;
        let marks = match marks {
            Some(marks) => vec![marks; votes.len()],
            None => elect(&votes, layout.delimiter),
        };
        let mut survey = Self { rows, used_columns, marks, totals_line: None };
        if let Some(last) = totals
            && survey.is_sum_of_the_rest(source, layout, &last)?
        {
            survey.rows -= 1;
            survey.totals_line = Some(last.line());
        }
        Ok(survey)
    }

    fn is_sum_of_the_rest(&self, source: &Source, layout: &Layout, last: &Record) -> Result<bool> {
        let number = |record: &Record, column| match read(record.cell(column), self.marks[column]) {
            Reading::Number(value, _) => value,
            _ => 0.0,
        };
        let mut sums = vec![0.0; self.marks.len()];
        layout.scan(source, |row, record| {
            if row + 1 < self.rows {
                sums.iter_mut().enumerate().for_each(|(at, sum)| *sum += number(record, at));
            }
            Ok(())
        })?;
        let matches = |(at, sum): (usize, &f64)| (number(last, at) - sum).abs() < 1e-3 * sum.abs();
        Ok(self.rows > 2 && sums.iter().enumerate().any(matches))
    }
}

fn says_total(record: &Record) -> bool {
    let label = record.filled().next().unwrap_or_default().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
}

fn check_row(layout: &Layout, record: &Record) -> Result<(), String> {
    let columns = layout.names.len();
    let problem = if record.len() < layout.fewest_cells || record.width() > columns {
        let cells = if record.width() > columns { record.width() } else { record.len() };
        format!(
            "has {cells} cells where the table has {columns} columns; correct it, or use the \
             option `skip_lines` or, if {:?} does not separate the cells, `delimiter`",
            char::from(layout.delimiter)
        )
    } else if layout.has_header
        && layout.names.iter().zip(record.cells()).all(|(name, cell)| name == cell)
    {
        "repeats the header; remove it, or use the option `skip_lines` or `no_header`".to_owned()
    } else {
        return Ok(());
    };
    Err(format!("line {} {problem}", record.line()))
}

/// A column follows its own cells or, if they do not tell, the rest of the file.
fn elect(votes: &[Votes], delimiter: u8) -> Vec<Marks> {
    let has_points = votes.iter().any(|votes| votes.point > 0);
    let has_commas = votes.iter().any(|votes| votes.comma > 0);
    let of_file = match (has_points, has_commas) {
        (true, false) => Marks::Point,
        (false, true) => Marks::Comma,
        _ if matches!(delimiter, b';' | b'\t') => Marks::Unsettled,
        _ => Marks::PointIfAlone,
    };
    let of_column = |votes: &Votes| match (votes.point, votes.comma) {
        (0, 0) => of_file,
        (point, comma) if point >= comma => Marks::Point,
        _ => Marks::Comma,
    };
    votes.iter().map(of_column).collect()
}
