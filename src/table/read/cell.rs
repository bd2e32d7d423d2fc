//! Reads a cell as a number or as a time, in the way that its column was read in training.
//!
//! These types are part of the saved form of an encoder.

use serde::{Deserialize, Serialize};

use super::date::{self, DateOrder};
use super::number::{Marks, Reading, read_bound};
use crate::table::text::{quoted, truth};

/// A cell holds a value that is not missing, and knows how its column writes values.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub reading: Reading<'a>,
    pub marks: Marks,
    pub date_order: Option<DateOrder>,
}

/// A scale reads the numbers of one unit and standardises them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scale {
    pub mean: f64,
    pub deviation: f64,
    /// The unit stands beside the digits, as `$` or `kg` do, and may be empty.
    pub unit: String,
    /// These are the lowest and the highest training value. Models of release 0.1.0 lack them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    /// The column's numbers in these units have scales of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_units: Vec<String>,
    /// A scale that reads bounds takes `<5` and `5+` for 5.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_bounds: bool,
}

impl Scale {
    /// Returns every unit of the scale's column.
    pub fn units(&self) -> impl Iterator<Item = &str> {
        [&self.unit].into_iter().chain(&self.other_units).map(String::as_str)
    }

    /// Returns the number in a cell, or `None` if it belongs to another of the column's scales.
    pub fn value(&self, cell: &Cell<'_>) -> Result<Option<f64>, String> {
        // A spreadsheet shows one value as `12%` or as `0.12`, so that unit cannot be left off.
        let is_unit_implied = || self.unit != "%" && self.other_units.is_empty();
        let bound = self.reads_bounds.then(|| read_bound(cell.text, cell.marks)).flatten();
        match bound.unwrap_or(cell.reading) {
            Reading::Number(value, unit) if unit == self.unit => Ok(Some(value)),
            Reading::Number(_, unit) if self.other_units.iter().any(|other| other == unit) => {
                Ok(None)
            }
            Reading::Number(value, "") if value == 0.0 || is_unit_implied() => Ok(Some(value)),
            Reading::Ambiguous => Err(ambiguous(cell.text)),
            _ => match truth(cell.text, true).filter(|_| self.is_binary()) {
                Some(truth) => Ok(Some(truth.into())),
                None => Err(stray(cell.text, &self.unit, false)),
            },
        }
    }

    /// Tells whether training saw only 0 and 1, since no other values in that range vary as much.
    fn is_binary(&self) -> bool {
        let largest_variance = self.mean * (1.0 - self.mean);
        self.range == Some([0.0, 1.0]) && self.deviation.powi(2) > largest_variance - 1e-9
    }

    pub fn standardise(&self, value: f64) -> f32 {
        ((value - self.mean) / self.deviation) as f32
    }

    pub fn undo(&self, standardised: f32) -> f64 {
        f64::from(standardised) * self.deviation + self.mean
    }

    /// Tells whether a value lies beyond the training values by more than half their range.
    pub fn is_far(&self, standardised: f32, training_rows: usize) -> bool {
        let Some([lowest, highest]) = self.range else {
            // None of n values is more than √n deviations from their mean.
            return f64::from(standardised).powi(2) > training_rows as f64;
        };
        let margin = (highest - lowest) / 2.0;
        !(self.standardise(lowest - margin)..=self.standardise(highest + margin))
            .contains(&standardised)
    }
}

/// A clock reads the dates or the times of one column.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// The order is that of the training file, and serves for files that do not show their own.
    Dates(Option<DateOrder>),
    TimesOfDay,
}

impl Clock {
    /// Returns the time in a cell as days, or `None` if the cell holds something else.
    pub fn days(self, cell: &Cell<'_>) -> Result<Option<f64>, String> {
        let text = cell.text;
        let Self::Dates(trained_order) = self else {
            let of_date =
                || Some(date::days(text, cell.date_order.unwrap_or_default())?.rem_euclid(1.0));
            return Ok(date::time_of_day(text).or_else(of_date));
        };
        if let Reading::Number(number, "") = cell.reading {
            return Ok(date::days_in_digits(number).or_else(|| date::days_of_count(number)));
        }
        date::days_in_column(text, cell.date_order.or(trained_order))
    }
}

pub fn ambiguous(cell: &str) -> String {
    format!(
        "the mark in {} may be a decimal mark or may group thousands; settle it with the option `decimal`",
        quoted(cell)
    )
}

pub fn stray(cell: &str, unit: &str, is_target: bool) -> String {
    let unit = if unit.is_empty() { String::new() } else { format!(" in {}", quoted(unit)) };
    let column_options = if is_target { "`task`" } else { "`categorical` or `drop`" };
    format!(
        "{} is not a number{unit} like the rest of the column; correct it, or train with the option \
         `missing` for this text, `skip_lines` for the line, or {column_options} for the column",
        quoted(cell)
    )
}
