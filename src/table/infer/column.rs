//! What is known of one column while an encoder is being fitted.

use super::kind::Content;
use crate::table::read::cell::Cell;
use crate::table::read::missing::Missing;
use crate::table::read::number::Reading;
use crate::table::report::Kind;
use crate::table::schema::Order;

#[derive(Default)]
pub struct Column {
    pub order: Option<Order>,
    /// If the column has cells that lack their number, as `kg` does, these are its units.
    pub units_of_gaps: Option<Vec<String>>,
    /// A column that is not to be used has no content.
    pub content: Option<Content>,
    /// This is the column's line in the report.
    pub entry: Option<(Kind, String)>,
    pub notices: Vec<String>,
    /// A problem needs the user's word. All are collected, to be reported together.
    pub problem: Option<String>,
}

impl Column {
    /// Tells whether a cell that is no marker has a value.
    #[inline]
    pub fn has_value(&self, cell: &Cell<'_>, missing: &Missing) -> bool {
        match (&self.units_of_gaps, cell.reading) {
            (Some(units), Reading::Word) => {
                !missing.lacks_number(cell.text, units.iter().map(String::as_str))
            }
            _ => true,
        }
    }

    /// Leaves the column out on a guess, which the user should hear of.
    pub fn set_aside(&mut self, fault: &str, option: Option<&str>) {
        let cure = option.map(|option| format!("; the option `{option}` keeps it"));
        self.notices = vec![format!("{fault} and is left out{}", cure.unwrap_or_default())];
        self.leave_out(fault);
    }

    pub fn leave_out(&mut self, reason: &str) {
        self.entry = Some((Kind::LeftOut, reason.to_owned()));
    }
}
