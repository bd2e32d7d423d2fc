//! A fitted column: from a cell to one `f32`, and from that to the network's inputs.
//!
//! These types are the saved form of an encoder. Changing a field changes the file format.

use serde::{Deserialize, Serialize};

use super::number::Reading;
use super::text::quoted;
use super::vocabulary::Vocabulary;

/// A cell in four bytes: a standardised number, the index of a category, or one of the two below.
pub type Code = f32;
pub const MISSING: Code = f32::INFINITY;
pub const UNSEEN: Code = f32::NEG_INFINITY;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// Its place in the training file, from 0.
    pub position: usize,
    pub coding: Coding,
    /// Whether one more input says that the value is missing.
    pub flags_missing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    Numeric(Scale),
    Categorical(Vocabulary),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scale {
    pub mean: f64,
    pub deviation: f64,
    /// What may stand beside the digits, such as `$` or `kg`.
    pub unit: String,
}

impl Scale {
    pub fn value(&self, cell: &str, reading: &Reading<'_>) -> Result<f64, String> {
        // A spreadsheet shows one value as `12%` or as `0.12`, so that unit cannot be left off.
        let is_implied = |unit: &str| unit.is_empty() && self.unit != "%";
        match *reading {
            Reading::Number(value, unit) if unit == self.unit || is_implied(unit) => Ok(value),
            Reading::Ambiguous => Err(ambiguous(cell)),
            _ => Err(stray(cell, &self.unit, false)),
        }
    }

    pub fn undo(&self, output: f32) -> f64 {
        f64::from(output) * self.deviation + self.mean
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

impl Column {
    /// The number of inputs that the column becomes.
    pub fn width(&self) -> usize {
        usize::from(self.flags_missing) + self.categories().map_or(1, <[_]>::len)
    }

    pub fn categories(&self) -> Option<&[String]> {
        match &self.coding {
            Coding::Numeric(_) => None,
            Coding::Categorical(vocabulary) => Some(vocabulary.names()),
        }
    }

    pub fn input_names(&self) -> Vec<String> {
        let name = &self.name;
        let mut names = match self.categories() {
            Some(categories) => categories.iter().map(|value| format!("{name}={value}")).collect(),
            None => vec![name.clone()],
        };
        names.extend(self.flags_missing.then(|| format!("{name} is missing")));
        names
    }

    pub fn code(&self, cell: &str, reading: Option<Reading<'_>>) -> Result<Code, String> {
        let Some(reading) = reading else {
            return Ok(MISSING);
        };
        match &self.coding {
            Coding::Categorical(vocabulary) => {
                Ok(vocabulary.find(cell).map_or(UNSEEN, |at| at as Code))
            }
            Coding::Numeric(scale) => {
                let code = ((scale.value(cell, &reading)? - scale.mean) / scale.deviation) as Code;
                match code.is_finite() {
                    true => Ok(code),
                    false => Err(format!("{} is too far from the training values", quoted(cell))),
                }
            }
        }
    }

    /// Sets the column's inputs, which are all zero: the mean of a number, and no category.
    fn expand(&self, code: Code, inputs: &mut [f32]) {
        match self.coding {
            _ if code == MISSING && self.flags_missing => inputs[inputs.len() - 1] = 1.0,
            _ if code == MISSING || code == UNSEEN => {}
            Coding::Numeric(_) => inputs[0] = code,
            Coding::Categorical(_) => inputs[code as usize] = 1.0,
        }
    }
}

/// Turns the codes of one row into its inputs.
pub fn expand_row(columns: &[Column], codes: &[Code], mut inputs: &mut [f32]) {
    inputs.fill(0.0);
    for (column, &code) in columns.iter().zip(codes) {
        let (own, rest) = inputs.split_at_mut(column.width());
        column.expand(code, own);
        inputs = rest;
    }
}
