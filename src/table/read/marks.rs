//! Finds each column's decimal mark.

use super::number::{Marks, Reading, read, sure_mark};
use crate::table::text::quoted;

/// So many cells settle a column's decimal mark. A later cell that disagrees is not a number.
const ENOUGH_VOTES: u32 = 64;

/// Votes are what a column's cells say of its decimal mark.
#[derive(Clone, Default)]
pub struct Votes {
    /// This many cells can be read only with a decimal point.
    point: u32,
    /// This many cells can be read only with a decimal comma.
    comma: u32,
    /// This is the first cell, such as `1,250`, that either mark can read.
    ambiguous: Option<String>,
    /// This is set by a cell such as `980`, beside which `1,250` looks like thousands.
    has_hundreds: bool,
}

impl Votes {
    pub fn add(&mut self, cell: &str) {
        if self.point + self.comma >= ENOUGH_VOTES {
            return;
        }
        if !cell.contains(['.', ',']) {
            self.has_hundreds |= cell.len() == 3 && cell.bytes().all(|byte| byte.is_ascii_digit());
            return;
        }
        match sure_mark(cell) {
            Some(Marks::Point) => self.point += 1,
            Some(_) => self.comma += 1,
            None if self.ambiguous.is_some() => {}
            None => {
                let is_ambiguous = read(cell, Marks::Unsettled) == Reading::Ambiguous;
                self.ambiguous = is_ambiguous.then(|| cell.to_owned());
            }
        }
    }
}

/// Returns each column's marks, and a notice if one is a guess. A column follows its own cells or,
/// if they do not tell, the rest of the file.
pub fn elect(votes: &[Votes], names: &[String], delimiter: u8) -> (Vec<Marks>, Option<String>) {
    let has_points = votes.iter().any(|votes| votes.point > 0);
    let has_commas = votes.iter().any(|votes| votes.comma > 0);
    let is_point_usual = !has_commas && !matches!(delimiter, b';' | b'\t');
    let of_file = match (has_points, has_commas) {
        (true, false) => Marks::Point,
        (false, true) => Marks::Comma,
        _ if matches!(delimiter, b';' | b'\t') => Marks::Unsettled,
        _ => Marks::PointIfAlone,
    };
    let mut notice = None;
    let mut of_column = |votes: &Votes, name: &str| {
        if votes.point + votes.comma > 0 {
            return if votes.point >= votes.comma { Marks::Point } else { Marks::Comma };
        }
        let Some(cell) = votes.ambiguous.as_deref() else { return of_file };
        let Reading::Number(value, _) = read(cell, of_file) else { return of_file };
        if is_point_usual && cell.contains('.') {
            return of_file;
        }
        if votes.has_hundreds && value.abs() < 1000.0 {
            return Marks::Unsettled;
        }
        notice.get_or_insert_with(|| {
            format!(
                "column {}: {} is read as {value}, going by the other columns; \
                 the option `decimal` settles it",
                quoted(name),
                quoted(cell)
            )
        });
        of_file
    };
    (votes.iter().zip(names).map(|(votes, name)| of_column(votes, name)).collect(), notice)
}
