//! All the columns of a table, with the user's orders for them and the report on them.

use super::column::Column;
use super::markers::TargetMarkers;
use crate::error::{Error, Result};
use crate::table::read::Table;
use crate::table::read::names::Names;
use crate::table::report::{Entry, Findings};
use crate::table::schema::{Order, Schema, Task};
use crate::table::text::quoted;

pub struct Columns<'a> {
    pub schema: &'a Schema,
    pub table: &'a Table,
    /// These are in the order of the file.
    pub all: Vec<Column>,
    pub target: usize,
    pub target_markers: TargetMarkers,
}

impl<'a> Columns<'a> {
    /// Finds the columns that the schema names. Nothing is known yet of what they hold.
    pub fn new(schema: &'a Schema, table: &'a Table) -> Result<Self> {
        let names = Names::new(table.columns());
        let unknown = |problem| table.error(format!("{problem}{}", table.header_hint()));
        let ordered = schema.orders.iter().map(|(name, _)| name.as_str());
        names.require([schema.target.as_str()].into_iter().chain(ordered)).map_err(unknown)?;
        let target = names.one(&schema.target).map_err(unknown)?;
        let mut columns: Vec<_> = table.columns().iter().map(|_| Column::default()).collect();
        for (name, order) in &schema.orders {
            names.all(name).into_iter().for_each(|at| columns[at].order = Some(*order));
        }
        columns[target].order = match (columns[target].order, schema.task) {
            (Some(Order::Drop), _) => {
                return Err(Error::invalid("the target column cannot be dropped"));
            }
            (_, Some(Task::Classify)) => Some(Order::Categorical),
            (_, Some(Task::Regress)) => Some(Order::Numeric),
            (order, None) => order,
        };
        let target_markers = TargetMarkers::default();
        Ok(Self { schema, table, all: columns, target, target_markers })
    }

    pub fn drop_all_but_target(&mut self) {
        for (at, column) in self.all.iter_mut().enumerate() {
            if at != self.target {
                column.order = Some(Order::Drop);
            }
        }
    }

    /// Returns the report, or one error with the problems of all columns.
    pub fn findings(&self, rows: usize) -> Result<Findings> {
        let problems: Vec<_> =
            self.all.iter().filter_map(|column| column.problem.as_deref()).collect();
        match problems[..] {
            [] => {}
            [problem] => return Err(self.table.error(problem)),
            _ => {
                let count = problems.len();
                let list = problems.join("\n  ");
                return Err(self
                    .table
                    .error(format!("{count} columns need a decision:\n  {list}")));
            }
        }
        let mut findings =
            Findings { rows, columns: Vec::new(), notices: self.table.notices().to_vec() };
        for (at, (column, name)) in self.all.iter().zip(self.table.columns()).enumerate() {
            let entry = |(kind, detail)| Entry { name: name.clone(), kind, detail };
            findings.columns.extend(column.entry.clone().map(entry));
            findings.notices.extend(column.notices.iter().map(|notice| self.about(at, notice)));
        }
        Ok(findings)
    }

    /// Puts the name of a column before a remark on it.
    pub fn about(&self, at: usize, remark: &str) -> String {
        format!("column {}: {remark}", quoted(&self.table.columns()[at]))
    }
}
