//! Fits a codebook in two passes. The whole file tells what each column holds, so that no held-out
//! row is refused after training. The training rows alone give its scale or its categories.

use super::binding::Codebook;
use super::cell::{Cell, Clock};
use super::census::{Census, Witness};
use super::classes::Classes;
use super::date::DateOrder;
use super::kind::{self, Content, Objection};
use super::learner::Learner;
use super::markers::TargetMarkers;
use super::missing::Missing;
use super::names::Names;
use super::number::Reading;
use super::read::Table;
use super::report::{Entry, Findings, Kind, describe, in_unit};
use super::schema::{Order, Schema, Task};
use super::text::{counted, name_key, natural_order, quoted};
use super::variable::{Coding, Variable};
use crate::error::{Error, Result};

/// A target may have this many classes, and a column that `categorical` names this many one-hot
/// categories.
const MAX_CATEGORIES: usize = 10_000;
/// Without being asked, a column gets at most this many one-hot categories.
const AUTOMATIC_CATEGORIES: usize = 1_000;
/// Where there are embeddings, a column of more categories than this gets one.
const EMBEDDED_ABOVE: usize = 100;
const MAX_EMBEDDED_CATEGORIES: usize = 100_000;
/// All columns together may become this many inputs.
const MAX_INPUTS: usize = 200_000;

/// This says what becomes of a column of many categories, which depends on who builds the network.
#[derive(Clone, Copy, PartialEq)]
pub enum ManyCategories {
    OneHot,
    Embedded,
}

/// Returns the codebook and the report on it.
pub fn fit_codebook(
    schema: &Schema,
    table: &Table,
    many: ManyCategories,
) -> Result<(Codebook, Findings)> {
    let mut fitter = Fitter::new(schema, table, many)?;
    fitter.choose_learners()?;
    let rows = fitter.learn()?;
    let mut variables: Vec<_> =
        (0..table.columns().len()).map(|at| fitter.finish(at, rows)).collect();
    let findings = fitter.findings(rows)?;
    let target = variables[fitter.target].pop().expect("a target without a problem has a variable");
    let mut features = variables.concat();
    // Then the order of a file's columns cannot change the model.
    features.sort_by_cached_key(|feature| {
        (natural_order(&name_key(&feature.name)), feature.name.clone())
    });
    check(table, &features, &findings)?;
    let has_header = table.has_header();
    let file_columns = if has_header { table.columns().len() } else { table.used_columns() };
    let missing = schema.missing.clone();
    Ok((
        Codebook { features: features.into(), target, missing, file_columns, has_header },
        findings,
    ))
}

/// Fits the target alone, as classes.
pub fn fit_classes(schema: &Schema, table: &Table) -> Result<Classes> {
    let schema = schema.clone().task(Task::Classify);
    let mut fitter = Fitter::new(&schema, table, ManyCategories::OneHot)?;
    let target = fitter.target;
    for (at, column) in fitter.columns.iter_mut().enumerate() {
        if at != target {
            column.order = Some(Order::Drop);
        }
    }
    fitter.choose_learners()?;
    let rows = fitter.learn()?;
    let variable = fitter.finish(target, rows).pop();
    // The table has its own notices, which the report lists first.
    let notices = fitter.findings(rows)?.notices.split_off(table.notices().len());
    let Some(Variable { name, coding: Coding::Categorical(vocabulary), .. }) = variable else {
        unreachable!("a target of classes without a problem has categories");
    };
    Ok(Classes { column: name, vocabulary, missing: schema.missing, notices })
}

struct Fitter<'a> {
    schema: &'a Schema,
    table: &'a Table,
    many: ManyCategories,
    target: usize,
    columns: Vec<ColumnFit>,
    /// A column of dates that does not show its order follows the first in the file that does.
    usual_date_order: DateOrder,
    target_markers: TargetMarkers,
}

/// This is what is known of a column while it is being fitted.
#[derive(Default)]
struct ColumnFit {
    order: Option<Order>,
    /// If the column has cells that lack their number, as `kg` does, these are its units.
    units_of_gaps: Option<Vec<String>>,
    learner: Option<Learner>,
    missing: usize,
    entry: Option<(Kind, String)>,
    notices: Vec<String>,
    /// A problem needs the user's word. All are collected, to be reported together.
    problem: Option<String>,
}

impl ColumnFit {
    /// Tells whether a cell that is no marker has a value.
    #[inline]
    fn has_value(&self, cell: &Cell<'_>, missing: &Missing) -> bool {
        match (&self.units_of_gaps, cell.reading) {
            (Some(units), Reading::Word) => {
                !missing.lacks_number(cell.text, units.iter().map(String::as_str))
            }
            _ => true,
        }
    }

    /// Leaves the column out on a guess, which the user should hear of.
    fn set_aside(&mut self, fault: &str, option: Option<&str>) {
        let cure = option.map(|option| format!("; the option `{option}` keeps it"));
        self.notices = vec![format!("{fault} and is left out{}", cure.unwrap_or_default())];
        self.leave_out(fault);
    }

    fn leave_out(&mut self, reason: &str) {
        self.entry = Some((Kind::LeftOut, reason.to_owned()));
    }
}

impl<'a> Fitter<'a> {
    fn new(schema: &'a Schema, table: &'a Table, many: ManyCategories) -> Result<Self> {
        let names = Names::new(table.columns());
        let unknown = |problem| table.error(format!("{problem}{}", table.header_hint()));
        let ordered = schema.orders.iter().map(|(name, _)| name.as_str());
        names.require([schema.target.as_str()].into_iter().chain(ordered)).map_err(unknown)?;
        let target = names.one(&schema.target).map_err(unknown)?;
        let mut columns: Vec<_> = table.columns().iter().map(|_| ColumnFit::default()).collect();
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
        let usual_date_order =
            (0..columns.len()).find_map(|at| table.date_order(at)).unwrap_or_default();
        let target_markers = TargetMarkers::default();
        Ok(Self { schema, table, many, target, columns, usual_date_order, target_markers })
    }

    fn choose_learners(&mut self) -> Result<()> {
        let not_dropped = |column: &ColumnFit| column.order != Some(Order::Drop);
        let mut censuses = self.take_census(not_dropped)?;
        self.recount_without_gaps(&mut censuses)?;
        for (at, census) in censuses.iter().enumerate() {
            self.choose_learner(at, census);
        }
        Ok(())
    }

    /// Takes a census of each column, over all rows of the file that have a target. Those of the
    /// columns that are not wanted stay empty.
    fn take_census(&mut self, is_wanted: impl Fn(&ColumnFit) -> bool) -> Result<Vec<Census>> {
        let table = self.table;
        let missing = &self.schema.missing;
        let start = |(at, name): (usize, &String)| {
            Census::new(kind::numerals_to_tally(name, at == self.target))
        };
        let mut censuses: Vec<_> = table.columns().iter().enumerate().map(start).collect();
        table.scan_file(|record| {
            if table.cell(record, self.target, missing).is_none() {
                let marker = record.cell(self.target);
                if missing.is_assumed(marker) {
                    self.target_markers.add(record.line(), marker);
                }
                return Ok(());
            }
            for (at, column) in self.columns.iter().enumerate() {
                if is_wanted(column)
                    && let Some(cell) = table.cell(record, at, missing)
                    && column.has_value(&cell, missing)
                {
                    censuses[at].add(record.line(), &cell);
                }
            }
            Ok(())
        })?;
        Ok(censuses)
    }

    /// Only a census tells a column's units, so a unit without a number counts as a word at first.
    /// This takes the census again without such cells, and keeps it if it is one of numbers.
    fn recount_without_gaps(&mut self, censuses: &mut [Census]) -> Result<()> {
        for (column, census) in self.columns.iter_mut().zip(&*censuses) {
            if column.order != Some(Order::Categorical) {
                column.units_of_gaps = kind::units_of_gaps(census, &self.schema.missing);
            }
        }
        let has_gaps = |column: &ColumnFit| column.units_of_gaps.is_some();
        if !self.columns.iter().any(has_gaps) {
            return Ok(());
        }
        for (at, recount) in self.take_census(has_gaps)?.into_iter().enumerate() {
            let column = &mut self.columns[at];
            let name = &self.table.columns()[at];
            let content = kind::content(&recount, name, at == self.target, &mut Vec::new());
            if column.order.is_none() && matches!(content, Ok(Content::Text)) {
                column.units_of_gaps = None;
            } else if has_gaps(column) {
                censuses[at] = recount;
            }
        }
        Ok(())
    }

    fn choose_learner(&mut self, at: usize, census: &Census) {
        let most_categories = self.most_categories(at);
        let content = self.content(at, census).and_then(|content| {
            if at == self.target && matches!(content, Some(Content::Text)) {
                self.target_markers.check(census)?;
            }
            Ok(content)
        });
        match content {
            Ok(content) => {
                self.columns[at].learner =
                    content.map(|content| Learner::new(content, most_categories))
            }
            Err((line, problem)) => {
                self.columns[at].problem = Some(self.table.cell_problem(line, at, problem))
            }
        }
    }

    fn most_categories(&self, at: usize) -> usize {
        match (self.many, self.columns[at].order) {
            _ if at == self.target => MAX_CATEGORIES,
            (ManyCategories::Embedded, _) => MAX_EMBEDDED_CATEGORIES,
            (ManyCategories::OneHot, None) => AUTOMATIC_CATEGORIES,
            (ManyCategories::OneHot, Some(_)) => MAX_CATEGORIES,
        }
    }

    /// Tells what a column holds, unless it is not to be used.
    fn content(&mut self, at: usize, census: &Census) -> Result<Option<Content>, Objection> {
        let (table, column, is_target) = (self.table, &mut self.columns[at], at == self.target);
        let name = &table.columns()[at];
        let clock = kind::clock(census, name, table.date_order(at)).filter(|_| !is_target);
        let content = match (column.order, clock) {
            (Some(Order::Drop), _) => {
                column.leave_out("dropped");
                return Ok(None);
            }
            _ if !table.has_header() && at >= table.used_columns() => return Ok(None),
            (Some(Order::Numeric), _) => kind::numbers(census, is_target)?,
            (Some(Order::Categorical), _) => Content::Text,
            (None, Some(Clock::Dates(shown))) => Content::Times(kind::settle_dates(
                census,
                shown,
                self.usual_date_order,
                &mut column.notices,
            )?),
            (None, Some(clock)) => Content::Times(clock),
            (None, None) => kind::content(census, name, is_target, &mut column.notices)?,
        };
        let Content::Numbers { units, .. } = &content else { return Ok(Some(content)) };
        if column.order.is_none() && is_target {
            if kind::task_of_numbers(census, name, &mut column.notices) == Task::Classify {
                return Ok(Some(Content::Text));
            }
        } else if column.order.is_none()
            && let Some(fault) = kind::fault_of_numbers(census, name, &mut column.notices)
        {
            column.set_aside(fault, Some("numeric"));
            return Ok(None);
        }
        if let Some(Witness { line, text }) = &census.bounds.first {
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

    /// Shows each learner its cells in the training rows that have a target, and counts those rows.
    fn learn(&mut self) -> Result<usize> {
        let (table, missing, mut rows) = (self.table, &self.schema.missing, 0);
        table.scan(|record| {
            let cell_of = |at, column: &ColumnFit| {
                table.cell(record, at, missing).filter(|cell| column.has_value(cell, missing))
            };
            if cell_of(self.target, &self.columns[self.target]).is_none() {
                return Ok(());
            }
            rows += 1;
            for (at, column) in self.columns.iter_mut().enumerate() {
                let cell = column.learner.as_ref().and_then(|_| cell_of(at, column));
                let Some(learner) = &mut column.learner else { continue };
                match cell {
                    Some(cell) => learner
                        .add(record.line(), &cell)
                        .map_err(|problem| table.cell_error(record.line(), at, problem))?,
                    None => column.missing += 1,
                }
            }
            Ok(())
        })?;
        match (rows, table.rows() - rows) {
            (0, _) => {
                let problem = "no row of data has a value for the target";
                return Err(table.error(self.about(self.target, problem)));
            }
            (_, 0) => {}
            (_, unused) => {
                let target = &mut self.columns[self.target];
                let has_classes = matches!(target.learner, Some(Learner::Text(_)));
                let advice = self.target_markers.advice().filter(|_| has_classes);
                target.notices.push(format!(
                    "training skips {} without a target{}",
                    counted(unused, "row"),
                    advice.unwrap_or_default()
                ));
            }
        }
        Ok(rows)
    }

    /// Returns the variables of a column, which has none if it is left out or has a problem.
    fn finish(&mut self, at: usize, rows: usize) -> Vec<Variable> {
        let codings = self.codings(at, rows).unwrap_or_else(|problem| {
            self.columns[at].problem = Some(self.about(at, &problem));
            Vec::new()
        });
        let column = &mut self.columns[at];
        if !codings.is_empty() {
            let (kind, mut detail) = describe(&codings);
            if column.missing > 0 {
                detail += &format!("; {} missing", column.missing);
            }
            column.entry = Some((if at == self.target { Kind::Target } else { kind }, detail));
        }
        let variable = |coding| {
            let flags_missing = match &coding {
                Coding::Numeric(scale) if !scale.other_units.is_empty() => true,
                Coding::Cycle(..) => false,
                _ => column.missing > 0,
            };
            let name = self.table.columns()[at].clone();
            let was_always_filled = column.missing == 0;
            Variable { name, position: at, coding, flags_missing, was_always_filled, bins: None }
        };
        codings.into_iter().map(variable).collect()
    }

    fn codings(&mut self, at: usize, rows: usize) -> Result<Vec<Coding>, String> {
        let (most, is_target) = (self.most_categories(at), at == self.target);
        let column = &mut self.columns[at];
        let Some(learner) = column.learner.take() else { return Ok(Vec::new()) };
        if column.missing == rows {
            column.leave_out("has no values");
            return Ok(Vec::new());
        }
        if let Learner::Text(texts) = &learner {
            let is_guess = column.order.is_none();
            let too_many = texts.overflowed.then(|| format!("has over {most} different values"));
            let fault = kind::fault_of_text(texts).or(too_many.as_deref());
            if let Some(fault) = fault.filter(|_| is_guess && !is_target) {
                let is_limit = texts.overflowed && self.many == ManyCategories::Embedded;
                column.set_aside(fault, (!is_limit).then_some("categorical"));
                return Ok(Vec::new());
            } else if let Some(too_many) = too_many {
                return Err(format!("{too_many}, the limit for categories"));
            } else if is_guess && is_target && texts.len() >= 20 && 2 * texts.len() > rows {
                return Err(
                    "the target is text with too many different values to be classes; if they \
                            are, say so with the option `task`"
                        .to_owned(),
                );
            }
        }
        let codings = learner.finish(self.schema.exact_spelling, &mut column.notices)?;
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
        if is_constant && column.missing == 0 && column.order.is_none() {
            column.notices.clear();
            column.leave_out("has one value only");
            return Ok(Vec::new());
        }
        let embeds =
            |categories| self.many == ManyCategories::Embedded && categories > EMBEDDED_ABOVE;
        let embed = |coding| match coding {
            Coding::Categorical(vocabulary) if embeds(vocabulary.len()) => {
                Coding::Embedded(vocabulary)
            }
            coding => coding,
        };
        Ok(codings.into_iter().map(embed).collect())
    }

    /// Returns the report, or one error with the problems of all columns.
    fn findings(&self, rows: usize) -> Result<Findings> {
        let problems: Vec<_> =
            self.columns.iter().filter_map(|column| column.problem.as_deref()).collect();
        match problems[..] {
            [] => {}
            [problem] => return Err(self.table.error(problem)),
            _ => {
                let (count, list) = (problems.len(), problems.join("\n  "));
                return Err(self
                    .table
                    .error(format!("{count} columns need a decision:\n  {list}")));
            }
        }
        let mut findings =
            Findings { rows, columns: Vec::new(), notices: self.table.notices().to_vec() };
        for (at, (column, name)) in self.columns.iter().zip(self.table.columns()).enumerate() {
            let entry = |(kind, detail)| Entry { name: name.clone(), kind, detail };
            findings.columns.extend(column.entry.clone().map(entry));
            findings.notices.extend(column.notices.iter().map(|notice| self.about(at, notice)));
        }
        Ok(findings)
    }

    fn about(&self, at: usize, remark: &str) -> String {
        format!("column {}: {remark}", quoted(&self.table.columns()[at]))
    }
}

/// Checks that the features can be found again by name, and that they make a network.
fn check(table: &Table, features: &[Variable], findings: &Findings) -> Result<()> {
    let names = features.iter().map(|feature| feature.name.as_str());
    Names::new(table.columns()).each(names).map_err(|problem| table.error(problem))?;
    match features.iter().map(Variable::width).sum() {
        0 => {
            let left_out = findings.columns.iter().filter(|entry| entry.kind == Kind::LeftOut);
            let reason = |entry: &Entry| format!("; {}: {}", quoted(&entry.name), entry.detail);
            let reasons: String = left_out.take(10).map(reason).collect();
            Err(table.error(format!(
                "no column is left to predict from{reasons}; the options `numeric` and `categorical` keep a column"
            )))
        }
        1..=MAX_INPUTS => Ok(()),
        inputs => {
            Err(table.error(format!("the columns make {inputs} inputs; the limit is {MAX_INPUTS}")))
        }
    }
}
