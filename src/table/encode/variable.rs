//! A variable turns a cell into one `f32`, and that into inputs for the network.
//!
//! These types are the saved form of an encoder. Changing a field changes the file format.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::vocabulary::Vocabulary;
use crate::table::read::cell::{Cell, Clock, Scale};
use crate::table::read::date::{Cycle, WEEKDAYS};
use crate::table::text::quoted;

/// A code is a cell in four bytes: a standardised number, the index of a category, the place in a
/// cycle, [`MISSING`] or [`UNSEEN`].
pub type Code = f32;
pub const MISSING: Code = f32::INFINITY;
/// This code stands for a category that training never saw, or for text among dates.
pub const UNSEEN: Code = f32::NEG_INFINITY;

/// A variable is one thing that is read from a column. Most columns have one, but dates have one
/// for the trend and one for each cycle, and numbers have one for each unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// This is the name of the column.
    pub name: String,
    /// This is the column's place in the training file, from 0.
    pub position: usize,
    pub coding: Coding,
    /// A variable that flags missing values has one more input, which is 1 for them.
    pub flags_missing: bool,
    /// This is set if no training row lacked a value in the column. Models of releases up to 0.2.0
    /// do not have it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_always_filled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bins: Option<Bins>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coding {
    Numeric(Scale),
    /// Each category has an input of its own.
    Categorical(Vocabulary),
    /// One input holds the category's row in an embedding, where row 0 stands for none.
    Embedded(Vocabulary),
    Trend(Clock, Scale),
    Cycle(Clock, Cycle),
}

impl Variable {
    /// Counts the inputs that the variable becomes.
    pub fn width(&self) -> usize {
        self.own_width() + self.bins.as_ref().map_or(0, Bins::len) + usize::from(self.flags_missing)
    }

    fn own_width(&self) -> usize {
        match &self.coding {
            Coding::Categorical(vocabulary) => vocabulary.len(),
            Coding::Cycle(_, Cycle::Week) => WEEKDAYS.len(),
            Coding::Cycle(..) => 2,
            _ => 1,
        }
    }

    /// Tells whether the network has learnt what a missing value in the column means.
    pub fn knows_missing(&self) -> bool {
        // A number in one of several units is flagged as missing whenever it has another unit.
        self.flags_missing && !self.was_always_filled
    }

    pub fn categories(&self) -> Option<&[String]> {
        match &self.coding {
            Coding::Categorical(vocabulary) | Coding::Embedded(vocabulary) => {
                Some(vocabulary.names())
            }
            _ => None,
        }
    }

    pub fn scale(&self) -> Option<&Scale> {
        match &self.coding {
            Coding::Numeric(scale) | Coding::Trend(_, scale) => Some(scale),
            _ => None,
        }
    }

    pub fn input_names(&self) -> Vec<String> {
        let name = match &self.coding {
            Coding::Numeric(scale) if !scale.other_units.is_empty() && !scale.unit.is_empty() => {
                format!("{} in {}", self.name, scale.unit)
            }
            Coding::Cycle(_, cycle) => format!("{} in the {}", self.name, cycle.name()),
            _ => self.name.clone(),
        };
        let equal_to = |value: &str| format!("{}={value}", self.name);
        let mut names = match &self.coding {
            Coding::Categorical(values) => {
                values.names().iter().map(|value| equal_to(value)).collect()
            }
            Coding::Cycle(_, Cycle::Week) => WEEKDAYS.map(equal_to).to_vec(),
            Coding::Cycle(..) => vec![format!("{name}, sine"), format!("{name}, cosine")],
            _ => vec![name.clone()],
        };
        let bins = self.bins.as_ref().map_or(0, Bins::len);
        names.extend((1..=bins).map(|bin| format!("{name}, bin {bin}")));
        names.extend(self.flags_missing.then(|| format!("{name} is missing")));
        names
    }

    /// Returns the code of a cell, which is `None` if its value is missing.
    pub fn code(&self, cell: Option<&Cell<'_>>) -> Result<Code, String> {
        let Some(cell) = cell else { return Ok(MISSING) };
        let standardise = |scale: &Scale, value| match scale.standardise(value) {
            code if code.is_finite() => Ok(code),
            _ => Err(format!("{} is too far from the training values", quoted(cell.text))),
        };
        match &self.coding {
            Coding::Categorical(vocabulary) | Coding::Embedded(vocabulary) => {
                Ok(vocabulary.find(cell.text).map_or(UNSEEN, |at| at as Code))
            }
            Coding::Numeric(scale) => {
                scale.value(cell)?.map_or(Ok(MISSING), |value| standardise(scale, value))
            }
            Coding::Trend(clock, scale) => {
                clock.days(cell)?.map_or(Ok(UNSEEN), |days| standardise(scale, days))
            }
            Coding::Cycle(clock, cycle) => {
                Ok(clock.days(cell)?.map_or(UNSEEN, |days| cycle.place(days) as Code))
            }
        }
    }

    /// Sets the variable's inputs, which start as zeros: the mean of a number, and no category.
    fn expand(&self, code: Code, inputs: &mut [f32]) {
        match self.coding {
            _ if code == MISSING && self.flags_missing => return inputs[inputs.len() - 1] = 1.0,
            _ if code == MISSING || code == UNSEEN => return,
            Coding::Numeric(_) | Coding::Trend(..) => inputs[0] = code,
            Coding::Categorical(_) | Coding::Cycle(_, Cycle::Week) => inputs[code as usize] = 1.0,
            Coding::Embedded(_) => inputs[0] = code + 1.0,
            Coding::Cycle(..) => {
                // Rounding from f64 hides the last bit, in which the platforms' sines differ.
                let (sine, cosine) = (TAU * f64::from(code)).sin_cos();
                (inputs[0], inputs[1]) = (sine as f32, cosine as f32);
            }
        }
        if let Some(bins) = &self.bins {
            bins.fill(code, &mut inputs[self.own_width()..]);
        }
    }
}

/// Turns the codes of one row into its inputs.
pub fn expand_row(variables: &[Variable], codes: &[Code], mut inputs: &mut [f32]) {
    inputs.fill(0.0);
    for (variable, &code) in variables.iter().zip(codes) {
        let (own, rest) = inputs.split_at_mut(variable.width());
        variable.expand(code, own);
        inputs = rest;
    }
}
