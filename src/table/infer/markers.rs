//! A marker such as `NA` in a target of classes may be a gap, or it may be sodium.

use super::kind::Objection;
use super::profile::{ColumnProfile, Occurrence};
use crate::table::text::{quoted, truth};

/// Words in capitals of these lengths look like codes, as `EU` and `LATAM` do.
const CODE_LENGTHS: std::ops::RangeInclusive<usize> = 2..=5;

/// These are the markers in a target column, each with its first cell.
#[derive(Default)]
pub struct TargetMarkers(Vec<Occurrence>);

impl TargetMarkers {
    pub fn add(&mut self, line: u64, text: &str) {
        if self.0.iter().all(|known| known.text != text) {
            self.0.push(Occurrence { line, text: text.to_owned() });
        }
    }

    /// Objects to the first marker that may well be one of the classes in this profile.
    pub fn check(&self, profile: &ColumnProfile) -> Result<(), Objection> {
        let tallied = profile.other_texts.iter().chain(profile.numerals.iter());
        let classes: Vec<_> = tallied.map(|(class, _)| class).collect();
        let Some(marker) = self.0.iter().find(|marker| may_be_class(&marker.text, &classes)) else {
            return Ok(());
        };
        let problem = format!(
            "{} may be a class or may stand for a missing value; settle it with the option \
             `not_missing` or `missing` for this text",
            quoted(&marker.text)
        );
        Err((marker.line, problem))
    }

    /// Returns the end of a notice on skipped rows, which says how to keep them.
    pub fn advice(&self) -> Option<String> {
        let marker = quoted(&self.0.first()?.text);
        Some(format!("; if {marker} is a class, use the option `not_missing`"))
    }
}

fn may_be_class(marker: &str, classes: &[&str]) -> bool {
    // One class alone is nothing to predict.
    if classes.len() < 2 {
        return classes.len() == 1;
    }
    let are_truths = classes.iter().all(|class| truth(class, true).is_some());
    let are_codes = is_code(marker) && classes.iter().all(|class| is_code(class));
    let has_twin = classes.iter().any(|class| pattern(class).eq(pattern(marker)));
    !are_truths && (are_codes || has_twin)
}

fn is_code(text: &str) -> bool {
    CODE_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Keeps only the sort of each character, so that `Na` and `Cl` are both `Aa`.
fn pattern(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|character| match character {
        'A'..='Z' => 'A',
        'a'..='z' => 'a',
        _ if character.is_ascii_punctuation() => '?',
        _ => character,
    })
}
