//! From rows of a table to rows of numbers.

use std::sync::Arc;

use ndarray::{Array1, Array2};

use super::binding::Binding;
use super::coded_rows::CodedRows;
use super::column::{Code, Column, expand_row};
use super::fit::fit_columns;
use super::names::Names;
use super::number::Marks;
use super::read::{Format, Table};
use super::report::Report;
use super::schema::{Missing, Schema, Task};
use super::text::{quoted, trim};
use crate::data::Dataset;
use crate::error::{Error, Result};

/// Standardises numbers, one-hot encodes text and imputes missing values, as it learnt to from the
/// training rows. Use it directly to bring your own network and trainer.
#[derive(Clone, Debug)]
pub struct Encoder {
    pub(super) features: Arc<[Column]>,
    pub(super) target: Column,
    pub(super) missing: Missing,
    /// The number of columns in the training file.
    pub(super) file_columns: usize,
    pub(super) has_header: bool,
    pub(super) report: Report,
}

impl Encoder {
    /// Learns each column's kind, scale and categories from the rows of `train` that have a target.
    pub fn fit(schema: &Schema, train: &Table) -> Result<Self> {
        let (features, target, findings) = fit_columns(schema, train)?;
        let has_header = train.has_header();
        Ok(Self {
            features: features.into(),
            target,
            missing: schema.missing.clone(),
            file_columns: if has_header { train.columns().len() } else { train.used_columns() },
            has_header,
            report: Report(findings),
        })
    }

    /// How each column was read.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether the target holds classes or amounts.
    pub fn task(&self) -> Task {
        if self.classes().is_some() { Task::Classify } else { Task::Regress }
    }

    /// The names of the classes, in the order of their indices. `None` for regression.
    pub fn classes(&self) -> Option<&[String]> {
        self.target.categories()
    }

    /// The number of inputs that a network needs.
    pub fn inputs(&self) -> usize {
        self.features.iter().map(Column::width).sum()
    }

    /// The number of outputs that a network needs: a logit for each class, or one amount.
    pub fn outputs(&self) -> usize {
        self.target.width()
    }

    /// The name of each input, such as `age`, `age is missing` or `island=Dream`. They are in the
    /// order of the columns' names, whatever the order in the file.
    pub fn input_names(&self) -> Vec<String> {
        self.features.iter().flat_map(Column::input_names).collect()
    }

    /// The format for files like the training file: it has a header if that had one.
    pub fn format(&self) -> Format {
        if self.has_header { Format::new() } else { Format::new().no_header() }
    }

    /// The rows that have a target, ready for a [`Trainer`](crate::Trainer). Targets are class
    /// indices or standardised amounts. A category takes four bytes until its row enters a batch.
    pub fn dataset(&self, table: &Table) -> Result<Dataset<'static>> {
        let binding = Binding::with_target(self, table)?;
        let mut codes = reserve(table, self.features.len())?;
        let mut targets = reserve(table, 1)?;
        table.scan(|record| {
            let Some(target) = binding.target_code(record)? else { return Ok(()) };
            targets.push(target);
            binding.push_codes(record, &mut codes)
        })?;
        Dataset::new(self.rows(codes), Array1::from(targets))
    }

    /// The inputs of every row, as a matrix. The table need not have the target column.
    pub fn transform(&self, table: &Table) -> Result<Array2<f32>> {
        let binding = Binding::without_target(self, table)?;
        let (width, mut codes) = (self.inputs(), Vec::new());
        let mut inputs = reserve(table, width)?;
        table.scan(|record| {
            codes.clear();
            binding.push_codes(record, &mut codes)?;
            let start = inputs.len();
            inputs.resize(start + width, 0.0);
            expand_row(&self.features, &codes, &mut inputs[start..]);
            Ok(())
        })?;
        Ok(Array2::from_shape_vec((table.rows(), width), inputs)
            .expect("each row was visited once"))
    }

    /// The codes of one record, given as its columns' names and its cells.
    pub(super) fn record_codes(&self, names: &[String], cells: &[String]) -> Result<Vec<Code>> {
        let error = |problem| Error::format("the record", problem);
        let places =
            Names::new(names).each(self.features.iter().map(|column| column.name.as_str()));
        let code = |(column, place): (&Column, usize)| {
            let cell = trim(&cells[place]);
            let code = column.code(cell, self.missing.read(cell, Marks::PointIfAlone));
            code.map_err(|problem| error(format!("column {}: {problem}", quoted(&column.name))))
        };
        self.features.iter().zip(places.map_err(error)?).map(code).collect()
    }

    pub(super) fn rows(&self, codes: Vec<Code>) -> CodedRows {
        let extents = [codes.len() / self.features.len(), self.inputs()];
        CodedRows { columns: Arc::clone(&self.features), codes, extents }
    }
}

/// Room for so many values of each row.
fn reserve(table: &Table, width: usize) -> Result<Vec<f32>> {
    let (mut values, rows) = (Vec::new(), table.rows());
    let reserved = values.try_reserve_exact(rows.saturating_mul(width));
    reserved
        .map_err(|_| table.error(format!("{rows} rows of {width} values do not fit in memory")))?;
    Ok(values)
}
