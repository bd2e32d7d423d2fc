//! Tells which cells stand for a missing value.
//!
//! This type is part of the saved form of an encoder.

use serde::{Deserialize, Serialize};

use super::cell::Cell;
use super::date::DateOrder;
use super::number::{Marks, Reading, read};
use crate::table::text::trim;

const USUAL_MARKERS: [&str; 6] = ["NA", "N/A", "#N/A", "NaN", "null", "?"];

/// These words and numbers stand for a missing value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Missing {
    words: Vec<String>,
    numbers: Vec<f64>,
    /// The user has made these markers ordinary text. Among measurements they are still missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    freed: Vec<String>,
    /// The user has named these words as markers, which only training needs to know.
    #[serde(skip)]
    declared: Vec<String>,
}

impl Missing {
    pub fn usual() -> Self {
        let words = USUAL_MARKERS.map(String::from).to_vec();
        Self { words, numbers: Vec::new(), freed: Vec::new(), declared: Vec::new() }
    }

    pub fn add(&mut self, marker: &str) {
        let marker = trim(marker);
        match read(marker, Marks::PointIfAlone) {
            Reading::Number(value, "") => self.numbers.push(value),
            _ => {
                self.words.push(marker.to_owned());
                self.declared.push(marker.to_owned());
            }
        }
    }

    pub fn remove(&mut self, marker: &str) {
        self.freed.extend(self.words.extract_if(.., |word| word.eq_ignore_ascii_case(marker)));
    }

    /// Reads a cell, unless its value is missing.
    pub fn read<'a>(
        &self,
        text: &'a str,
        marks: Marks,
        date_order: Option<DateOrder>,
    ) -> Option<Cell<'a>> {
        let reading = read(text, marks);
        let is_missing = match reading {
            Reading::Number(value, "") => self.numbers.contains(&value),
            _ => text.is_empty() || is_among(text, &self.words),
        };
        (!is_missing).then_some(Cell { text, reading, marks, date_order })
    }

    /// Tells whether a text is a marker only by custom, and not by the user's word.
    pub fn is_assumed(&self, text: &str) -> bool {
        is_among(text, &self.words) && !is_among(text, &self.declared)
    }

    /// Tells whether a word lacks a value if it stands among numbers in these units, as `kg`,
    /// `nan kg` and `$` do.
    pub fn lacks_number<'u>(&self, word: &str, units: impl IntoIterator<Item = &'u str>) -> bool {
        let is_no_number = |text: &str| {
            text.is_empty() || is_among(text, &self.words) || is_among(text, &self.freed)
        };
        let without_unit = |unit| word.strip_suffix(unit).or_else(|| word.strip_prefix(unit));
        is_no_number(word) || units.into_iter().filter_map(without_unit).map(trim).any(is_no_number)
    }
}

fn is_among(text: &str, words: &[String]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
