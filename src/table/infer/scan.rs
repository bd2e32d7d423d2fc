//! Scans the whole file for a profile of each column.

use super::column::Column;
use super::columns::Columns;
use super::kind::{self, Content};
use super::profile::ColumnProfile;
use crate::error::Result;
use crate::table::schema::Order;

impl Columns<'_> {
    /// Returns a profile of each column. That of a dropped column is empty.
    pub(super) fn profiles(&mut self) -> Result<Vec<ColumnProfile>> {
        let mut profiles = self.scan(|column| column.order != Some(Order::Drop))?;
        self.recount_without_gaps(&mut profiles)?;
        Ok(profiles)
    }

    /// Profiles each column over all rows of the file that have a target. The profiles of
    /// columns that are not wanted stay empty.
    fn scan(&mut self, is_wanted: impl Fn(&Column) -> bool) -> Result<Vec<ColumnProfile>> {
        let table = self.table;
        let missing = &self.schema.missing;
        let mut profiles = Vec::new();
        for (at, name) in table.columns().iter().enumerate() {
            profiles.push(ColumnProfile::new(kind::numerals_to_tally(name, at == self.target)));
        }
        table.scan_file(|record| {
            if table.cell(record, self.target, missing).is_none() {
                let marker = record.cell(self.target);
                if missing.is_assumed(marker) {
                    self.target_markers.add(record.line(), marker);
                }
                return Ok(());
            }
            for (at, column) in self.all.iter().enumerate() {
                if is_wanted(column)
                    && let Some(cell) = table.cell(record, at, missing)
                    && column.has_value(&cell, missing)
                {
                    profiles[at].add(record.line(), &cell);
                }
            }
            Ok(())
        })?;
        Ok(profiles)
    }

    /// Only a profile tells a column's units, so a unit without a number counts as a word at first.
    /// This scans the column again without such cells, and keeps the result if it shows numbers.
    fn recount_without_gaps(&mut self, profiles: &mut [ColumnProfile]) -> Result<()> {
        for (column, profile) in self.all.iter_mut().zip(&*profiles) {
            if column.order != Some(Order::Categorical) {
                column.units_of_gaps = kind::units_of_gaps(profile, &self.schema.missing);
            }
        }
        let has_gaps = |column: &Column| column.units_of_gaps.is_some();
        if !self.all.iter().any(has_gaps) {
            return Ok(());
        }
        for (at, recount) in self.scan(has_gaps)?.into_iter().enumerate() {
            let column = &mut self.all[at];
            let name = &self.table.columns()[at];
            let content = kind::content(&recount, name, at == self.target, &mut Vec::new());
            if column.order.is_none() && matches!(content, Ok(Content::Text)) {
                column.units_of_gaps = None;
            } else if has_gaps(column) {
                profiles[at] = recount;
            }
        }
        Ok(())
    }
}
