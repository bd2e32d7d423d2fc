//! A column's cells as they are written, for models that read whole texts.

use super::table::Table;
use crate::error::Result;

impl Table {
    /// Returns the text of each row's cell in a column, without the blanks around it.
    pub fn texts(&self, column: &str) -> Result<Vec<String>> {
        let column = self.column_named(column)?;
        let mut texts = Vec::with_capacity(self.rows());
        self.scan(|record| {
            texts.push(record.cell(column).to_owned());
            Ok(())
        })?;
        Ok(texts)
    }
}
