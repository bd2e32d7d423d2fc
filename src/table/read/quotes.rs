//! Between tabs or bars, a quote may be CSV's or may be part of the text.
//!
//! Spreadsheets quote a cell that holds a delimiter or a line end. Most other programs write each
//! text as it is, and a text may start with a quote that it never closes. So such a file is cut at
//! every delimiter and line end, until it shows that this has cut a quoted cell apart.

use csv::StringRecord;

use crate::table::text::trim;

/// A dialect says how a file's text is cut into cells.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    /// With this, a delimiter or a line end between quotes belongs to the cell, as in CSV.
    pub quotes_enclose: bool,
}

impl Dialect {
    /// Returns the dialect to try first for a delimiter.
    pub fn usual(delimiter: u8) -> Self {
        Self { delimiter, quotes_enclose: !matches!(delimiter, b'\t' | b'|') }
    }

    pub fn with_enclosing_quotes(self) -> Self {
        Self { quotes_enclose: true, ..self }
    }
}

/// This follows the records of a file that is cut without regard to quotes.
#[derive(Default)]
pub struct Unquoter {
    /// The last record had this many cells.
    last_len: Option<usize>,
    last_was_open: bool,
    has_cut_a_cell: bool,
    spare: StringRecord,
}

impl Unquoter {
    /// Takes the quotes off each cell of the next record that is quoted as a whole.
    pub fn unquote(&mut self, cells: &mut StringRecord) {
        let has_quotes = cells.as_slice().contains('"');
        let is_open = has_quotes && cells.iter().any(opens_quote);
        let lines_up = cells.len() > 1 && self.last_len.is_none_or(|len| len == cells.len());
        self.has_cut_a_cell |= (is_open || self.last_was_open) && !lines_up;
        self.last_len = Some(cells.len());
        self.last_was_open = is_open;
        if !has_quotes {
            return;
        }
        self.spare.clear();
        for cell in &*cells {
            match between_quotes(cell) {
                Some(text) if text.contains('"') => {
                    self.spare.push_field(&text.replace("\"\"", "\""));
                }
                text => self.spare.push_field(text.unwrap_or(cell)),
            }
        }
        std::mem::swap(cells, &mut self.spare);
    }

    /// Tells whether a record with an open quote has failed to line up with a neighbour, as the
    /// pieces of a quoted cell do.
    pub fn has_cut_a_cell(&self) -> bool {
        self.has_cut_a_cell
    }
}

/// Tells whether a cell starts with a quote that it does not close.
fn opens_quote(cell: &str) -> bool {
    cell.strip_prefix('"').is_some_and(has_only_doubled_quotes)
}

fn between_quotes(cell: &str) -> Option<&str> {
    let text = trim(cell).strip_prefix('"')?.strip_suffix('"')?;
    has_only_doubled_quotes(text).then_some(text)
}

fn has_only_doubled_quotes(text: &str) -> bool {
    !text.contains('"') || text.split("\"\"").all(|piece| !piece.contains('"'))
}
