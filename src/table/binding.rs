//! An encoder's columns, found in one table.

use super::column::{Code, Coding, MISSING, UNSEEN};
use super::encoder::Encoder;
use super::fit::header_hint;
use super::names::Names;
use super::number::Reading;
use super::read::{Record, Table};
use super::text::quoted;
use crate::error::Result;

pub struct Binding<'a> {
    encoder: &'a Encoder,
    table: &'a Table,
    /// The table's column for each of the encoder's, and then for the target if that is wanted.
    places: Vec<usize>,
}

/// A row's target.
pub enum Truth {
    Class(usize),
    UnseenClass,
    Amount(f64),
}

impl<'a> Binding<'a> {
    pub fn without_target(encoder: &'a Encoder, table: &'a Table) -> Result<Self> {
        Self::new(encoder, table, false)
    }

    pub fn with_target(encoder: &'a Encoder, table: &'a Table) -> Result<Self> {
        Self::new(encoder, table, true)
    }

    fn new(encoder: &'a Encoder, table: &'a Table, wants_target: bool) -> Result<Self> {
        let columns = encoder.features.iter().chain(wants_target.then_some(&encoder.target));
        let places = if table.has_header() {
            let found =
                Names::new(table.columns()).each(columns.map(|column| column.name.as_str()));
            found.map_err(|problem| table.error(format!("{problem}{}", header_hint(table))))?
        } else {
            let lacks_target = lacks_target(encoder, table)?;
            if lacks_target && wants_target {
                return Err(table.error("the target column is missing"));
            }
            let shift = |position| usize::from(lacks_target && position > encoder.target.position);
            columns.map(|column| column.position - shift(column.position)).collect()
        };
        Ok(Self { encoder, table, places })
    }

    fn read<'r>(&self, record: &'r Record, place: usize) -> Option<Reading<'r>> {
        self.encoder.missing.read(record.cell(place), self.table.marks(place))
    }

    /// Appends the codes of a row.
    pub fn push_codes(&self, record: &Record, codes: &mut Vec<Code>) -> Result<()> {
        for (column, &place) in self.encoder.features.iter().zip(&self.places) {
            let code = column.code(record.cell(place), self.read(record, place));
            codes.push(
                code.map_err(|problem| self.table.cell_error(record.line(), place, problem))?,
            );
        }
        Ok(())
    }

    /// A row's target, unless it is missing.
    pub fn truth(&self, record: &Record) -> Result<Option<Truth>> {
        let place = self.target_place();
        let cell = record.cell(place);
        let truth = self.read(record, place).map(|reading| match &self.encoder.target.coding {
            Coding::Categorical(classes) => {
                Ok(classes.find(cell).map_or(Truth::UnseenClass, Truth::Class))
            }
            Coding::Numeric(scale) => scale.value(cell, &reading).map(Truth::Amount),
        });
        truth.transpose().map_err(|problem| self.table.cell_error(record.line(), place, problem))
    }

    /// A row's target as a network learns it, unless it is missing.
    pub fn target_code(&self, record: &Record) -> Result<Option<Code>> {
        let place = self.target_place();
        let cell = record.cell(place);
        let problem = match self.encoder.target.code(cell, self.read(record, place)) {
            Ok(MISSING) => return Ok(None),
            Ok(UNSEEN) => format!("no training row had the class {}", quoted(cell)),
            Ok(code) => return Ok(Some(code)),
            Err(problem) => problem,
        };
        Err(self.table.cell_error(record.line(), place, problem))
    }

    fn target_place(&self) -> usize {
        self.places[self.encoder.features.len()]
    }
}

/// A table without a header has the columns of the training file, or those without the target.
fn lacks_target(encoder: &Encoder, table: &Table) -> Result<bool> {
    let (trained, cells, used) =
        (encoder.file_columns, table.columns().len(), table.used_columns());
    let target_is_last = encoder.target.position + 1 == trained;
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
