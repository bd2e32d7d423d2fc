//! Decides what each column holds, from the user's orders and the column's profile.

use super::columns::Columns;
use super::kind::{self, Content, Objection};
use super::profile::{ColumnProfile, Occurrence};
use crate::error::Result;
use crate::table::read::cell::Clock;
use crate::table::read::date::DateOrder;
use crate::table::report::in_unit;
use crate::table::schema::{Order, Task};
use crate::table::text::quoted;

impl Columns<'_> {
    /// Gives each column that is to be used its content, or else a problem.
    pub fn infer(&mut self) -> Result<()> {
        let table = self.table;
        // A column of dates that does not show its order follows the first in the file that does.
        let usual_date_order =
            (0..self.all.len()).find_map(|at| table.date_order(at)).unwrap_or_default();
        for (at, profile) in self.profiles()?.iter().enumerate() {
            let content = self.content(at, profile, usual_date_order).and_then(|content| {
                if at == self.target && matches!(content, Some(Content::Text)) {
                    self.target_markers.check(profile)?;
                }
                Ok(content)
            });
            let column = &mut self.all[at];
            match content {
                Ok(content) => column.content = content,
                Err((line, problem)) => {
                    column.problem = Some(table.cell_problem(line, at, problem))
                }
            }
        }
        Ok(())
    }

    /// Tells what a column holds, unless it is not to be used.
    fn content(
        &mut self,
        at: usize,
        profile: &ColumnProfile,
        usual_date_order: DateOrder,
    ) -> Result<Option<Content>, Objection> {
        let table = self.table;
        let column = &mut self.all[at];
        let is_target = at == self.target;
        let name = &table.columns()[at];
        let clock = kind::clock(profile, name, table.date_order(at)).filter(|_| !is_target);
        let content = match (column.order, clock) {
            (Some(Order::Drop), _) => {
                column.leave_out("dropped");
                return Ok(None);
            }
            _ if !table.has_header() && at >= table.used_columns() => return Ok(None),
            (Some(Order::Numeric), _) => kind::numbers(profile, is_target)?,
            (Some(Order::Categorical), _) => Content::Text,
            (None, Some(Clock::Dates(shown))) => Content::Times(kind::settle_dates(
                profile,
                shown,
                usual_date_order,
                &mut column.notices,
            )?),
            (None, Some(clock)) => Content::Times(clock),
            (None, None) => kind::content(profile, name, is_target, &mut column.notices)?,
        };
        let Content::Numbers { units, .. } = &content else { return Ok(Some(content)) };
        if column.order.is_none() && is_target {
            if kind::task_of_numbers(profile, name, &mut column.notices) == Task::Classify {
                return Ok(Some(Content::Text));
            }
        } else if column.order.is_none()
            && let Some(fault) = kind::fault_of_numbers(profile, name, &mut column.notices)
        {
            column.set_aside(fault, Some("numeric"));
            return Ok(None);
        }
        if let Some(Occurrence { line, text }) = &profile.bounds.first {
            column.notices.push(format!(
                "bounds such as {} on line {line} are read as their numbers",
                quoted(text)
            ));
        }
        if units.len() > 1 {
            let units: Vec<_> = units.iter().map(|unit| in_unit(unit)).collect();
            column.notices.push(format!(
                "has numbers {}, and each unit gets inputs of its own",
                units.join(" and ")
            ));
        }
        Ok(Some(content))
    }
}
