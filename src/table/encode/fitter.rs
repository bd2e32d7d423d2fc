//! Scans the training rows, and makes each column's variables from what they held.

use super::accumulator::Accumulator;
use super::categories::{MAX_CATEGORIES, ManyCategories};
use super::describe::describe;
use super::variable::{Coding, Variable};
use crate::error::Result;
use crate::table::infer::columns::Columns;
use crate::table::infer::kind;
use crate::table::report::{Findings, Kind};
use crate::table::text::{counted, quoted};

pub struct Fitter<'a> {
    columns: Columns<'a>,
    many: ManyCategories,
    /// A column that is not to be used has none.
    accumulators: Vec<Option<Accumulator>>,
    /// This counts the missing cells of each column.
    missing: Vec<usize>,
    /// This counts the training rows that have a target.
    rows: usize,
}

impl<'a> Fitter<'a> {
    /// Infers what the columns hold from the whole file, and then reads the training rows.
    pub fn new(mut columns: Columns<'a>, many: ManyCategories) -> Result<Self> {
        columns.infer()?;
        let count = columns.all.len();
        let missing = vec![0; count];
        let mut fitter = Self { columns, many, accumulators: Vec::new(), missing, rows: 0 };
        for at in 0..count {
            let most = fitter.most_categories(at);
            let content = fitter.columns.all[at].content.take();
            fitter.accumulators.push(content.map(|content| Accumulator::new(content, most)));
        }
        fitter.accumulate()?;
        fitter.report_skipped_rows()?;
        Ok(fitter)
    }

    fn most_categories(&self, at: usize) -> usize {
        match at == self.columns.target {
            true => MAX_CATEGORIES,
            false => self.many.limit(self.columns.all[at].order),
        }
    }

    /// Shows each accumulator its cells in the training rows that have a target.
    fn accumulate(&mut self) -> Result<()> {
        let Columns { schema, table, all, target, .. } = &self.columns;
        table.scan(|record| {
            let cell_of = |at: usize| {
                let cell = table.cell(record, at, &schema.missing);
                cell.filter(|cell| all[at].has_value(cell, &schema.missing))
            };
            if cell_of(*target).is_none() {
                return Ok(());
            }
            self.rows += 1;
            for (at, accumulator) in self.accumulators.iter_mut().enumerate() {
                let Some(accumulator) = accumulator else { continue };
                match cell_of(at) {
                    Some(cell) => accumulator
                        .add(record.line(), &cell)
                        .map_err(|problem| table.cell_error(record.line(), at, problem))?,
                    None => self.missing[at] += 1,
                }
            }
            Ok(())
        })
    }

    /// Rows without a target get a notice, or an error if there are no others.
    fn report_skipped_rows(&mut self) -> Result<()> {
        let Columns { table, target, .. } = self.columns;
        if self.rows == 0 {
            let problem = "no row of data has a value for the target";
            return Err(table.error(self.columns.about(target, problem)));
        }
        let skipped = table.rows() - self.rows;
        if skipped > 0 {
            let has_classes = matches!(self.accumulators[target], Some(Accumulator::Text(_)));
            let advice = self.columns.target_markers.advice().filter(|_| has_classes);
            self.columns.all[target].notices.push(format!(
                "training skips {} without a target{}",
                counted(skipped, "row"),
                advice.unwrap_or_default()
            ));
        }
        Ok(())
    }

    /// Returns the variables of a column, which has none if it is left out or has a problem.
    pub fn variables(&mut self, at: usize) -> Vec<Variable> {
        let codings = self.codings(at).unwrap_or_else(|problem| {
            self.columns.all[at].problem = Some(self.columns.about(at, &problem));
            Vec::new()
        });
        let missing = self.missing[at];
        let column = &mut self.columns.all[at];
        if !codings.is_empty() {
            let (kind, mut detail) = describe(&codings);
            if missing > 0 {
                detail += &format!("; {missing} missing");
            }
            column.entry =
                Some((if at == self.columns.target { Kind::Target } else { kind }, detail));
        }
        let variable = |coding| {
            let flags_missing = match &coding {
                Coding::Numeric(scale) if !scale.other_units.is_empty() => true,
                Coding::Cycle(..) => false,
                _ => missing > 0,
            };
            let name = self.columns.table.columns()[at].clone();
            let was_always_filled = missing == 0;
            Variable { name, position: at, coding, flags_missing, was_always_filled, bins: None }
        };
        codings.into_iter().map(variable).collect()
    }

    fn codings(&mut self, at: usize) -> Result<Vec<Coding>, String> {
        let most = self.most_categories(at);
        let is_target = at == self.columns.target;
        let missing = self.missing[at];
        let column = &mut self.columns.all[at];
        let Some(accumulator) = self.accumulators[at].take() else { return Ok(Vec::new()) };
        if missing == self.rows {
            column.leave_out("has no values");
            return Ok(Vec::new());
        }
        if let Accumulator::Text(texts) = &accumulator {
            let is_guess = column.order.is_none();
            let too_many = texts.overflowed.then(|| format!("has over {most} different values"));
            let fault = kind::fault_of_text(texts).or(too_many.as_deref());
            if let Some(fault) = fault.filter(|_| is_guess && !is_target) {
                let is_limit = texts.overflowed && self.many == ManyCategories::Embedded;
                column.set_aside(fault, (!is_limit).then_some("categorical"));
                return Ok(Vec::new());
            } else if let Some(too_many) = too_many {
                return Err(format!("{too_many}, the limit for categories"));
            } else if is_guess && is_target && texts.len() >= 20 && 2 * texts.len() > self.rows {
                return Err(
                    "the target is text with too many different values to be classes; if they \
                            are, say so with the option `task`"
                        .to_owned(),
                );
            }
        }
        let codings =
            accumulator.finish(self.columns.schema.exact_spelling, &mut column.notices)?;
        let is_constant = match &codings[..] {
            [Coding::Categorical(classes)] if is_target && classes.len() == 1 => {
                return Err(format!(
                    "every training row has the class {}",
                    quoted(&classes.names()[0])
                ));
            }
            _ if is_target => return Ok(codings),
            [Coding::Categorical(vocabulary)] => vocabulary.len() == 1,
            [Coding::Numeric(scale) | Coding::Trend(_, scale)] => {
                scale.range == Some([scale.mean; 2])
            }
            _ => false,
        };
        if is_constant && missing == 0 && column.order.is_none() {
            column.notices.clear();
            column.leave_out("has one value only");
            return Ok(Vec::new());
        }
        Ok(codings.into_iter().map(|coding| self.many.apply(coding)).collect())
    }

    /// Returns the report, or one error with the problems of all columns.
    pub fn findings(&self) -> Result<Findings> {
        self.columns.findings(self.rows)
    }
}
