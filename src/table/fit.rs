//! Fitting columns to the training rows.

use super::column::{Coding, Column, Scale, ambiguous, stray};
use super::kind::{self, AUTOMATIC_CATEGORIES, AUTOMATIC_LABELS};
use super::names::Names;
use super::number::is_number;
use super::profile::{Numbers, Profile};
use super::read::Table;
use super::report::{Entry, Findings, Kind, rounded};
use super::schema::{Order, Schema, Task};
use super::text::{counted, listed, name_key, natural_order, quoted};
use super::vocabulary::Vocabulary;
use crate::error::{Error, Result};

/// The most categories in a column, and the most classes.
const MAX_CATEGORIES: usize = 10_000;
/// The most inputs that all columns together may become.
const MAX_INPUTS: usize = 200_000;

/// The input columns, the target, and the report on them.
pub fn fit_columns(schema: &Schema, table: &Table) -> Result<(Vec<Column>, Column, Findings)> {
    let mut fitter = Fitter::new(schema, table)?;
    let profiles = fitter.profile()?;
    let (mut features, mut target) = (Vec::new(), None);
    for (position, profile) in profiles.iter().enumerate() {
        if position == fitter.target {
            target = Some(fitter.fit_target(profile)?);
        } else {
            features.extend(fitter.fit_feature(position, profile)?);
        }
    }
    // Then the order of a file's columns cannot change the model.
    features
        .sort_by_cached_key(|column| (natural_order(&name_key(&column.name)), column.name.clone()));
    fitter.check(&features)?;
    Ok((features, target.expect("the target is one of the columns"), fitter.findings))
}

struct Fitter<'a> {
    schema: &'a Schema,
    table: &'a Table,
    target: usize,
    orders: Vec<Option<Order>>,
    findings: Findings,
}

impl<'a> Fitter<'a> {
    fn new(schema: &'a Schema, table: &'a Table) -> Result<Self> {
        let names = Names::new(table.columns());
        let unknown = |problem| table.error(format!("{problem}{}", header_hint(table)));
        let target = names.one(&schema.target).map_err(unknown)?;
        let mut orders = vec![None; table.columns().len()];
        for (name, order) in &schema.orders {
            names.all(name).map_err(unknown)?.into_iter().for_each(|at| orders[at] = Some(*order));
        }
        match (orders[target], schema.task) {
            (Some(Order::Drop), _) => {
                return Err(Error::invalid("the target column cannot be dropped"));
            }
            (_, Some(Task::Classify)) => orders[target] = Some(Order::Categorical),
            (_, Some(Task::Regress)) => orders[target] = Some(Order::Numeric),
            (_, None) => {}
        }
        let findings = Findings { notices: table.notices().to_vec(), ..Findings::default() };
        Ok(Self { schema, table, target, orders, findings })
    }

    /// Summarises each column over the rows that have a target.
    fn profile(&mut self) -> Result<Vec<Profile>> {
        let Self { schema, table, target, .. } = *self;
        let start = |(at, order): (usize, &Option<Order>)| match order {
            Some(Order::Categorical) => Profile::new(MAX_CATEGORIES, MAX_CATEGORIES),
            None if at == target => Profile::new(2 * AUTOMATIC_LABELS, MAX_CATEGORIES),
            _ => Profile::new(AUTOMATIC_LABELS, AUTOMATIC_CATEGORIES),
        };
        let mut profiles: Vec<_> = self.orders.iter().enumerate().map(start).collect();
        table.scan(|record| {
            if schema.missing.read(record.cell(target), table.marks(target)).is_none() {
                return Ok(());
            }
            for (at, (profile, order)) in profiles.iter_mut().zip(&self.orders).enumerate() {
                let cell = record.cell(at);
                profile.add(record, cell, schema.missing.read(cell, table.marks(at)));
                if *order == Some(Order::Categorical) {
                    self.check_categories(at, profile)?;
                }
            }
            Ok(())
        })?;
        self.findings.rows = profiles[target].filled;
        match (self.findings.rows, table.rows() - self.findings.rows) {
            (0, _) => return Err(self.error(target, "no row of data has a value for the target")),
            (_, 0) => {}
            (_, unused) => self.notice(
                target,
                format!("training skips {} without a target", counted(unused, "row")),
            ),
        }
        Ok(profiles)
    }

    fn fit_feature(&mut self, at: usize, profile: &Profile) -> Result<Option<Column>> {
        let (name, order) = (&self.table.columns()[at], self.orders[at]);
        let coding = match order {
            Some(Order::Drop) => return Ok(self.leave_out(at, "dropped")),
            _ if !self.table.has_header() && at >= self.table.used_columns() => return Ok(None),
            _ if profile.filled == 0 => return Ok(self.leave_out(at, "has no values")),
            None if profile.missing == 0 && profile.distinct() == 1 => {
                return Ok(self.leave_out(at, "has one value only"));
            }
            Some(Order::Numeric) => self.scale(at, self.numbers(at, profile)?)?,
            Some(Order::Categorical) => self.vocabulary(at, profile),
            None if kind::is_numeric(profile) => {
                let numbers = self.numbers(at, profile)?;
                if let Some(fault) = kind::fault_of_numbers(name, profile, numbers) {
                    return Ok(self.set_aside(at, fault, "numeric"));
                }
                self.notice_padded_numbers(at, profile);
                self.scale(at, numbers)?
            }
            None => {
                if let Some(fault) = kind::fault_of_text(profile) {
                    return Ok(self.set_aside(at, fault, "categorical"));
                }
                self.notice_numbers_among_words(at, profile);
                self.vocabulary(at, profile)
            }
        };
        // `1` and `1.0`, or `Yes` and `yes`, are one value as well.
        let is_constant = match &coding {
            Coding::Numeric(_) => profile.main_numbers().is_some_and(|n| n.lowest == n.highest),
            Coding::Categorical(vocabulary) => vocabulary.len() == 1,
        };
        if is_constant && profile.missing == 0 && order.is_none() {
            return Ok(self.leave_out(at, "has one value only"));
        }
        Ok(Some(self.keep(at, coding, profile.missing)))
    }

    fn fit_target(&mut self, profile: &Profile) -> Result<Column> {
        let at = self.target;
        let task = match self.orders[at] {
            Some(Order::Numeric) => Task::Regress,
            Some(_) => Task::Classify,
            None if kind::is_numeric(profile) => {
                let numbers = self.numbers(at, profile)?;
                let task = kind::task_of_numbers(&self.table.columns()[at], profile, numbers);
                if numbers.are_whole && profile.distinct() > 2 && !profile.overflowed() {
                    let taken = if task == Task::Classify { "classes" } else { "amounts" };
                    self.notice(
                        at,
                        format!(
                            "its whole numbers are read as {taken}; the option `task` changes that"
                        ),
                    );
                }
                task
            }
            None => {
                self.check_categories(at, profile)?;
                if profile.overflowed()
                    || profile.distinct() >= 20 && 2 * profile.distinct() > profile.filled
                {
                    let problem = "the target is text with too many different values to be classes; \
                                   if they are, say so with the option `task`";
                    return Err(self.error(at, problem));
                }
                self.notice_numbers_among_words(at, profile);
                Task::Classify
            }
        };
        let coding = match task {
            Task::Classify => self.vocabulary(at, profile),
            Task::Regress => self.scale(at, self.numbers(at, profile)?)?,
        };
        let column = self.keep(at, coding, 0);
        match column.categories() {
            Some([only]) => {
                Err(self.error(at, format!("every training row has the class {}", quoted(only))))
            }
            _ => Ok(column),
        }
    }

    /// The numbers of a column that must hold nothing else.
    fn numbers<'p>(&self, at: usize, profile: &'p Profile) -> Result<&'p Numbers> {
        if let Some(cell) = &profile.first_ambiguous {
            return Err(self.table.cell_error(cell.line, at, ambiguous(&cell.text)));
        }
        let numbers = profile.main_numbers();
        let unit = numbers.map_or("", |numbers| &numbers.unit);
        match profile.first_stray(unit) {
            Some(cell) => Err(self.table.cell_error(
                cell.line,
                at,
                stray(&cell.text, unit, at == self.target),
            )),
            None => numbers.ok_or_else(|| self.error(at, "there are no numbers")),
        }
    }

    fn scale(&mut self, at: usize, numbers: &Numbers) -> Result<Coding> {
        let (mean, deviation) = (numbers.mean, numbers.deviation());
        if !deviation.is_finite() {
            return Err(self.error(at, "its numbers are too large to standardise"));
        }
        if let Some(marker) = kind::likely_marker(numbers) {
            let count = numbers.lowest_count;
            let notice = format!(
                "{marker} stands in {count} rows, far below the rest; if it means no value, use the option `missing`"
            );
            self.notice(at, notice);
        }
        let deviation = if deviation > 0.0 { deviation } else { 1.0 };
        Ok(Coding::Numeric(Scale { mean, deviation, unit: numbers.unit.clone() }))
    }

    fn vocabulary(&mut self, at: usize, profile: &Profile) -> Coding {
        let (vocabulary, mergers) = Vocabulary::fit(profile.texts(), self.schema.exact_spelling);
        if let Some((rarer, name)) = mergers.first() {
            let (rarer, name) = (quoted(rarer), quoted(name));
            self.notice(at, format!("spellings such as {rarer} and {name} are read as one; the option `exact_spelling` keeps them apart"));
        }
        Coding::Categorical(vocabulary)
    }

    fn notice_padded_numbers(&mut self, at: usize, profile: &Profile) {
        if let Some(code) = kind::padded_number(profile).map(quoted) {
            let cure = "if it is a code, use the option `categorical`";
            self.notice(at, format!("{code} is read as a number; {cure}"));
        }
    }

    fn notice_numbers_among_words(&mut self, at: usize, profile: &Profile) {
        let with_any_unit: usize = profile.numbers.iter().map(|numbers| numbers.count).sum();
        if profile.numerals.len() > 0 || 2 * with_any_unit > profile.filled {
            self.notice(at, "holds numbers among other text, and all are read as categories");
        }
    }

    fn check_categories(&self, at: usize, profile: &Profile) -> Result<()> {
        let is_full = profile.words.overflowed
            || profile.numerals.len() == MAX_CATEGORIES && profile.overflowed();
        match is_full || profile.distinct() > MAX_CATEGORIES {
            true => Err(self.error(at, format!("there are more than {MAX_CATEGORIES} different values, the limit for categories"))),
            false => Ok(()),
        }
    }

    fn check(&self, features: &[Column]) -> Result<()> {
        let names = features.iter().map(|column| column.name.as_str());
        Names::new(self.table.columns())
            .each(names)
            .map_err(|problem| self.table.error(problem))?;
        match features.iter().map(Column::width).sum() {
            0 => {
                let others =
                    self.findings.columns.iter().filter(|entry| entry.kind == Kind::LeftOut);
                let reasons: String = others
                    .take(10)
                    .map(|entry| format!("; {}: {}", quoted(&entry.name), entry.detail))
                    .collect();
                Err(self.table.error(format!("no column is left to predict from{reasons}; the options `numeric` and `categorical` keep a column")))
            }
            1..=MAX_INPUTS => Ok(()),
            inputs => Err(self
                .table
                .error(format!("the columns make {inputs} inputs; the limit is {MAX_INPUTS}"))),
        }
    }

    fn keep(&mut self, position: usize, coding: Coding, missing: usize) -> Column {
        let (kind, mut detail) = match &coding {
            Coding::Numeric(Scale { mean, deviation, unit }) => {
                let unit =
                    if unit.is_empty() { String::new() } else { format!(", in {}", quoted(unit)) };
                (
                    Kind::Numeric,
                    format!("mean {}, deviation {}{unit}", rounded(*mean), rounded(*deviation)),
                )
            }
            Coding::Categorical(vocabulary) => (Kind::Categorical, listed(vocabulary.names(), 4)),
        };
        if missing > 0 {
            detail += &format!("; {missing} missing");
        }
        self.enter(position, if position == self.target { Kind::Target } else { kind }, detail);
        let name = self.table.columns()[position].clone();
        Column { name, position, coding, flags_missing: missing > 0 }
    }

    /// Leaves a column out on a guess, which the user should hear of.
    fn set_aside(&mut self, at: usize, fault: &str, option: &str) -> Option<Column> {
        self.notice(at, format!("{fault} and is left out; the option `{option}` keeps it"));
        self.leave_out(at, fault)
    }

    fn leave_out(&mut self, at: usize, reason: &str) -> Option<Column> {
        self.enter(at, Kind::LeftOut, reason.to_owned());
        None
    }

    fn enter(&mut self, at: usize, kind: Kind, detail: String) {
        let name = self.table.columns()[at].clone();
        self.findings.columns.push(Entry { name, kind, detail });
    }

    fn notice(&mut self, at: usize, notice: impl AsRef<str>) {
        let name = quoted(&self.table.columns()[at]);
        self.findings.notices.push(format!("column {name}: {}", notice.as_ref()));
    }

    fn error(&self, at: usize, problem: impl AsRef<str>) -> Error {
        self.table.error(format!(
            "column {}: {}",
            quoted(&self.table.columns()[at]),
            problem.as_ref()
        ))
    }
}

/// The option that may explain why a column was not found.
pub fn header_hint(table: &Table) -> &'static str {
    match table.columns() {
        _ if !table.has_header() => "",
        [_] => "; if these are several names, use the option `delimiter`",
        names if names.iter().any(|name| is_number(name)) => {
            "; if these are data, use the option `no_header`"
        }
        _ => "; if these are not the names, use the option `skip_lines` or `no_header`",
    }
}
