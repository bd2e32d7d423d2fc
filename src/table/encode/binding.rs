//! Finds the columns of a codebook in one table, and codes that table's rows.

use std::sync::Arc;

use super::variable::{Code, Coding, MISSING, UNSEEN, Variable};
use crate::error::{Error, Result};
use crate::table::read::cell::Cell;
use crate::table::read::date::DateOrder;
use crate::table::read::missing::Missing;
use crate::table::read::names::Names;
use crate::table::read::number::{Marks, Reading};
use crate::table::read::{CsvRecord, Table};
use crate::table::text::{quoted, trim};

/// A codebook says how the rows of any table like the training table become codes.
#[derive(Clone, Debug)]
pub struct Codebook {
    pub features: Arc<[Variable]>,
    pub target: Variable,
    pub missing: Missing,
    /// The training file had this many columns.
    pub file_columns: usize,
    pub has_header: bool,
}

impl Codebook {
    /// Returns the codes of one record, which is given as its columns' names and its cells.
    pub fn record_codes(&self, names: &[String], cells: &[String]) -> Result<Vec<Code>> {
        let error = |problem| Error::format("the record", problem);
        let places =
            Names::new(names).each(self.features.iter().map(|feature| feature.name.as_str()));
        let code = |feature: &Variable, place: usize| {
            let text = trim(&cells[place]);
            let cell = self.missing.read(text, Marks::PointIfAlone, DateOrder::shown_by(text));
            let code = feature.code(cell.filter(|cell| self.has_value(feature, cell)).as_ref());
            code.map_err(|problem| error(format!("column {}: {problem}", quoted(&feature.name))))
        };
        let places = places.map_err(error)?;
        self.features.iter().zip(places).map(|(feature, place)| code(feature, place)).collect()
    }

    /// Tells whether a cell that is no marker has a value for a variable. A unit alone has none.
    #[inline]
    fn has_value(&self, variable: &Variable, cell: &Cell<'_>) -> bool {
        match (&variable.coding, cell.reading) {
            (Coding::Numeric(scale), Reading::Word) => {
                !self.missing.lacks_number(cell.text, scale.units())
            }
            _ => true,
        }
    }
}

pub struct Binding<'a> {
    codebook: &'a Codebook,
    table: &'a Table,
    /// This has the table's column for each feature, and then for the target if that is wanted.
    places: Vec<usize>,
}

/// A truth is the target of one row.
#[derive(Clone, Copy, PartialEq)]
pub enum Truth {
    Class(usize),
    UnseenClass,
    Amount(f64),
}

impl<'a> Binding<'a> {
    pub fn without_target(codebook: &'a Codebook, table: &'a Table) -> Result<Self> {
        Self::new(codebook, table, false)
    }

    pub fn with_target(codebook: &'a Codebook, table: &'a Table) -> Result<Self> {
        Self::new(codebook, table, true)
    }

    fn new(codebook: &'a Codebook, table: &'a Table, wants_target: bool) -> Result<Self> {
        let variables = codebook.features.iter().chain(wants_target.then_some(&codebook.target));
        let places = if table.has_header() {
            let found =
                Names::new(table.columns()).each(variables.map(|variable| variable.name.as_str()));
            found.map_err(|problem| table.error(format!("{problem}{}", table.header_hint())))?
        } else {
            let lacks_target = lacks_target(codebook, table)?;
            if lacks_target && wants_target {
                return Err(table.error("the target column is missing"));
            }
            let shift = |position| usize::from(lacks_target && position > codebook.target.position);
            variables.map(|variable| variable.position - shift(variable.position)).collect()
        };
        Ok(Self { codebook, table, places })
    }

    fn cell<'r>(
        &self,
        record: &'r CsvRecord,
        place: usize,
        variable: &Variable,
    ) -> Option<Cell<'r>> {
        let cell = self.table.cell(record, place, &self.codebook.missing);
        cell.filter(|cell| self.codebook.has_value(variable, cell))
    }

    /// Appends the codes of a row.
    pub fn push_codes(&self, record: &CsvRecord, codes: &mut Vec<Code>) -> Result<()> {
        for (feature, &place) in self.codebook.features.iter().zip(&self.places) {
            let code = feature.code(self.cell(record, place, feature).as_ref());
            codes.push(
                code.map_err(|problem| self.table.cell_error(record.line(), place, problem))?,
            );
        }
        Ok(())
    }

    /// Returns a row's target, unless it is missing.
    pub fn truth(&self, record: &CsvRecord) -> Result<Option<Truth>> {
        let target = &self.codebook.target;
        let place = self.target_place();
        let Some(cell) = self.cell(record, place, target) else { return Ok(None) };
        let truth = match &target.coding {
            Coding::Numeric(scale) => scale.value(&cell).map(|amount| amount.map(Truth::Amount)),
            _ => target.code(Some(&cell)).map(|code| match code {
                UNSEEN => Some(Truth::UnseenClass),
                class => Some(Truth::Class(class as usize)),
            }),
        };
        truth.map_err(|problem| self.table.cell_error(record.line(), place, problem))
    }

    /// Returns a row's target as a network learns it, unless it is missing.
    pub fn target_code(&self, record: &CsvRecord) -> Result<Option<Code>> {
        let target = &self.codebook.target;
        let place = self.target_place();
        let problem = match target.code(self.cell(record, place, target).as_ref()) {
            Ok(MISSING) => return Ok(None),
            Ok(UNSEEN) => format!("no training row had the class {}", quoted(record.cell(place))),
            Ok(code) => return Ok(Some(code)),
            Err(problem) => problem,
        };
        Err(self.table.cell_error(record.line(), place, problem))
    }

    /// Returns the codes and the targets of at most `most` rows, spread evenly over the table.
    pub fn sample(&self, most: usize) -> Result<(Vec<Code>, Vec<Truth>)> {
        let mut codes = Vec::new();
        let mut truths = Vec::new();
        // Multiples of the golden ratio keep in time with no pattern that the rows may repeat.
        let share = most as f64 / self.table.rows() as f64;
        let mut turns = 0.0_f64;
        self.table.scan(|record| {
            turns = (turns + std::f64::consts::GOLDEN_RATIO).fract();
            if turns < share
                && truths.len() < most
                && let Some(truth) = self.truth(record)?
            {
                truths.push(truth);
                self.push_codes(record, &mut codes)?;
            }
            Ok(())
        })?;
        Ok((codes, truths))
    }

    fn target_place(&self) -> usize {
        self.places[self.codebook.features.len()]
    }
}

/// A table without a header has the columns of the training file, or those without the target.
fn lacks_target(codebook: &Codebook, table: &Table) -> Result<bool> {
    let trained = codebook.file_columns;
    let cells = table.columns().len();
    let used = table.used_columns();
    let target_is_last = codebook.target.position + 1 == trained;
    if cells + 1 == trained {
        Ok(true)
    } else if used == trained
        || used < trained && cells >= trained && (target_is_last || used + 1 < trained)
    {
        Ok(false)
    } else if used + 1 == trained {
        Err(table.error(
            "the last column is empty, so the target may or may not be among the columns; \
             remove that column, or write NA in it",
        ))
    } else {
        Err(table.error(format!(
            "without a header the table needs the {trained} columns of the training file, with or \
             without the target, but it has {used}"
        )))
    }
}
