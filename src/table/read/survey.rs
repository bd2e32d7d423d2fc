//! The first pass over a whole file: do the rows line up, and what is the decimal mark?

use super::layout::Layout;
use super::marks::{Votes, elect};
use super::records::{Record, Source};
use crate::error::Result;
use crate::table::number::{Marks, Reading, read};
use crate::table::text::counted;

/// What only the whole file can tell.
#[derive(Debug)]
pub struct Survey {
    pub rows: usize,
    /// The number of columns, up to the last one that holds a value.
    pub used_columns: usize,
    pub marks: Vec<Marks>,
    /// Whether the last row sums the others. Then `rows` does not count it.
    pub has_totals: bool,
    pub notices: Vec<String>,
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
            votes.iter_mut().zip(record.cells()).for_each(|(votes, cell)| votes.add(cell));
            Ok(())
        })?;
        let (marks, notice) = match marks {
            Some(marks) => (vec![marks; votes.len()], None),
            None => elect(&votes, &layout.names, layout.delimiter),
        };
        let notices = Vec::from_iter(notice);
        let mut survey = Self { rows, used_columns, marks, has_totals: false, notices };
        if let Some(last) = totals
            && survey.is_sum_of_the_rest(source, layout, &last)?
        {
            survey.rows -= 1;
            survey.has_totals = true;
            survey.notices.push(format!("line {} holds totals and is not read", last.line()));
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
            "has {} where the table has {}; correct it, or use the \
             option `skip_lines` or, if {:?} does not separate the cells, `delimiter`",
            counted(cells, "cell"),
            counted(columns, "column"),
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
