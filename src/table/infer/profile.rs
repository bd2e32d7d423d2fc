//! A profile counts, in bounded memory, the sorts of cells that a column has in the whole file.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::table::read::cell::Cell;
use crate::table::read::date;
use crate::table::read::number::{Reading, read_bound};

/// This many endings of numbers are told apart. Numbers with further ones count as words.
const TALLIED_UNITS: usize = 8;
/// This many different words are enough to tell what a column holds.
const TALLIED_TEXTS: usize = 64;

/// An occurrence is a cell and its line, to show in a message.
#[derive(Clone, Debug)]
pub struct Occurrence {
    pub line: u64,
    pub text: String,
}

/// A group counts the cells of one sort, and keeps the first of them.
#[derive(Default)]
pub struct Group {
    pub count: usize,
    pub first: Option<Occurrence>,
}

impl Group {
    pub fn add(&mut self, line: u64, text: &str) {
        self.count += 1;
        self.first.get_or_insert_with(|| Occurrence { line, text: text.to_owned() });
    }
}

/// A tally counts how often each text occurs, until there are more than `limit` different ones.
pub struct Tally {
    counts: HashMap<String, usize>,
    limit: usize,
    pub overflowed: bool,
}

impl Tally {
    pub fn new(limit: usize) -> Self {
        Self { counts: HashMap::new(), limit, overflowed: false }
    }

    pub fn add(&mut self, text: &str) {
        if self.overflowed {
            return;
        }
        if let Some(count) = self.counts.get_mut(text) {
            *count += 1;
        } else if self.counts.len() < self.limit {
            self.counts.insert(text.to_owned(), 1);
        } else {
            self.overflowed = true;
        }
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    /// Counts the cells that were tallied.
    pub fn cells(&self) -> usize {
        self.counts.values().sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, usize)> + Clone {
        self.counts.iter().map(|(text, &count)| (text.as_str(), count))
    }
}

pub struct ColumnProfile {
    pub filled: usize,
    /// These are the numbers by their unit, which may be empty. A bare zero fits any unit, so it is
    /// counted apart.
    units: Vec<(String, Group)>,
    pub bare_zeros: usize,
    /// Bounds such as `<5` are counted here, and among the numbers as well.
    pub bounds: Group,
    pub ambiguous_numbers: Group,
    /// These numbers start with a zero, as postal codes do.
    pub padded: Group,
    pub words: Group,
    /// This many cells have both letters and digits.
    pub alphanumeric: usize,
    pub dates: Group,
    pub times_of_day: usize,
    /// These dates depend on an order that the column does not show, or contradict its order.
    pub doubtful_dates: Group,
    /// This tallies the numbers that have nothing beside their digits.
    pub numerals: Tally,
    pub other_texts: Tally,
    pub lowest: f64,
    pub highest: f64,
    pub are_whole: bool,
    pub are_rising: bool,
}

impl ColumnProfile {
    pub fn new(most_numerals: usize) -> Self {
        Self {
            filled: 0,
            units: Vec::new(),
            bare_zeros: 0,
            bounds: Group::default(),
            ambiguous_numbers: Group::default(),
            padded: Group::default(),
            words: Group::default(),
            alphanumeric: 0,
            dates: Group::default(),
            times_of_day: 0,
            doubtful_dates: Group::default(),
            numerals: Tally::new(most_numerals),
            other_texts: Tally::new(TALLIED_TEXTS),
            lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
            are_whole: true,
            are_rising: true,
        }
    }

    pub fn add(&mut self, line: u64, cell: &Cell<'_>) {
        let text = cell.text;
        let mut reading = cell.reading;
        self.filled += 1;
        if matches!(reading, Reading::Number(_, "") | Reading::Ambiguous) {
            self.numerals.add(text);
            if text.len() > 1
                && text.starts_with('0')
                && text.bytes().all(|byte| byte.is_ascii_digit())
            {
                self.padded.add(line, text);
            }
        } else {
            self.other_texts.add(text);
            self.alphanumeric += usize::from(is_alphanumeric(text));
            if let Some(bound) = read_bound(text, cell.marks) {
                self.bounds.add(line, text);
                reading = bound;
            }
        }
        match reading {
            Reading::Number(value, unit) => self.add_number(line, text, value, unit),
            Reading::Ambiguous => self.ambiguous_numbers.add(line, text),
            Reading::Word => self.words.add(line, text),
        }
        // Parsing is slow, so it ends once the column clearly holds something else.
        if self.filled <= 100 + 2 * self.dates.count.max(self.times_of_day) {
            self.add_time(line, cell);
        }
    }

    fn add_number(&mut self, line: u64, text: &str, value: f64, unit: &str) {
        self.are_whole &= value.fract() == 0.0;
        self.are_rising &= value > self.highest;
        self.lowest = self.lowest.min(value);
        self.highest = self.highest.max(value);
        if value == 0.0 && unit.is_empty() {
            return self.bare_zeros += 1;
        }
        let known = self.units.iter().position(|(known, _)| known == unit);
        let at = known.unwrap_or(self.units.len());
        if known.is_none() && (at < TALLIED_UNITS || unit.is_empty()) {
            self.units.push((unit.to_owned(), Group::default()));
        }
        self.units.get_mut(at).map_or(&mut self.words, |(_, numbers)| numbers).add(line, text);
    }

    fn add_time(&mut self, line: u64, cell: &Cell<'_>) {
        let text = cell.text;
        if let Reading::Number(number, "") = cell.reading {
            date::days_in_digits(number).inspect(|_| self.dates.add(line, text));
            return;
        }
        let days = date::days_in_column(text, cell.date_order);
        if days.is_err() {
            self.doubtful_dates.add(line, text);
        }
        if days != Ok(None) {
            self.dates.add(line, text);
        }
        self.times_of_day += usize::from(date::time_of_day(text).is_some());
    }

    /// Returns the numbers by their unit, the commonest first.
    pub fn units(&self) -> Vec<(&str, &Group)> {
        let mut units: Vec<_> =
            self.units.iter().map(|(unit, group)| (unit.as_str(), group)).collect();
        units.sort_by_key(|&(unit, numbers)| (Reverse(numbers.count), unit));
        units
    }

    /// Counts the cells that are numbers in this unit. Bare zeros are among them.
    pub fn count_in(&self, unit: &str) -> usize {
        let numbers = self.units.iter().find(|(known, _)| known == unit);
        self.bare_zeros + numbers.map_or(0, |(_, numbers)| numbers.count)
    }
}

/// Tells whether a text has both letters and digits, as a code or a mistyped number does.
pub fn is_alphanumeric(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.contains(|c: char| c.is_ascii_digit())
}
