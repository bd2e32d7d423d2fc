//! What one pass over the training rows learns about a column, in bounded memory.

use std::collections::HashMap;

use super::number::Reading;
use super::read::Record;

/// So many different units are told apart in a column; numbers with others count as words.
const MAX_UNITS: usize = 8;

/// A cell to show in a message.
#[derive(Clone, Debug)]
pub struct Witness {
    pub line: u64,
    pub text: String,
}

/// How often each text occurs, for the first `limit` different texts.
pub struct Tally {
    counts: HashMap<String, usize>,
    limit: usize,
    pub overflowed: bool,
}

impl Tally {
    fn new(limit: usize) -> Self {
        Self { counts: HashMap::new(), limit, overflowed: false }
    }

    fn add(&mut self, text: &str) {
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

    pub fn iter(&self) -> impl Iterator<Item = (&str, usize)> {
        self.counts.iter().map(|(text, &count)| (text.as_str(), count))
    }
}

/// The numbers of a column that share a unit.
pub struct Numbers {
    pub unit: String,
    pub first: Witness,
    pub count: usize,
    pub mean: f64,
    squares: f64,
    pub lowest: f64,
    pub lowest_count: usize,
    pub second_lowest: f64,
    pub highest: f64,
    pub are_whole: bool,
    pub are_rising: bool,
}

impl Numbers {
    fn new(unit: &str, first: Witness) -> Self {
        Self {
            unit: unit.to_owned(),
            first,
            count: 0,
            mean: 0.0,
            squares: 0.0,
            lowest: f64::INFINITY,
            lowest_count: 0,
            second_lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
            are_whole: true,
            are_rising: true,
        }
    }

    fn add(&mut self, value: f64) {
        // Welford's update, which does not cancel when the mean dwarfs the spread.
        self.count += 1;
        let step = value - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (value - self.mean);

        self.are_whole &= value.fract() == 0.0;
        self.are_rising &= value > self.highest;
        self.highest = self.highest.max(value);
        if value < self.lowest {
            (self.second_lowest, self.lowest, self.lowest_count) = (self.lowest, value, 1);
        } else if value == self.lowest {
            self.lowest_count += 1;
        } else {
            self.second_lowest = self.second_lowest.min(value);
        }
    }

    pub fn deviation(&self) -> f64 {
        (self.squares / self.count as f64).sqrt()
    }
}

/// A summary of a column's cells.
pub struct Profile {
    pub filled: usize,
    pub missing: usize,
    pub numbers: Vec<Numbers>,
    /// The texts of the cells that are numbers.
    pub numerals: Tally,
    pub words: Tally,
    pub first_word: Option<Witness>,
    pub first_ambiguous: Option<Witness>,
}

impl Profile {
    pub fn new(most_numerals: usize, most_words: usize) -> Self {
        Self {
            filled: 0,
            missing: 0,
            numbers: Vec::new(),
            numerals: Tally::new(most_numerals),
            words: Tally::new(most_words),
            first_word: None,
            first_ambiguous: None,
        }
    }

    pub fn add(&mut self, record: &Record, cell: &str, reading: Option<Reading<'_>>) {
        let witness = || Witness { line: record.line(), text: cell.to_owned() };
        let Some(reading) = reading else {
            self.missing += 1;
            return;
        };
        self.filled += 1;
        match reading {
            Reading::Number(value, unit) => {
                let known = self.numbers.iter().position(|numbers| numbers.unit == unit);
                let at = known.unwrap_or(self.numbers.len());
                if known.is_none() && (at < MAX_UNITS || unit.is_empty()) {
                    self.numbers.push(Numbers::new(unit, witness()));
                }
                match self.numbers.get_mut(at) {
                    Some(numbers) => numbers.add(value),
                    None => _ = self.first_word.get_or_insert_with(witness),
                }
                if unit.is_empty() { self.numerals.add(cell) } else { self.words.add(cell) }
            }
            Reading::Ambiguous => {
                self.first_ambiguous.get_or_insert_with(witness);
                self.numerals.add(cell);
            }
            Reading::Word => {
                self.first_word.get_or_insert_with(witness);
                self.words.add(cell);
            }
        }
    }

    /// The numbers that have the commonest unit.
    pub fn main_numbers(&self) -> Option<&Numbers> {
        self.numbers.iter().max_by_key(|numbers| (numbers.count, numbers.unit.is_empty()))
    }

    /// The number of cells that are numbers without a unit.
    pub fn plain_count(&self) -> usize {
        self.numbers.iter().find(|numbers| numbers.unit.is_empty()).map_or(0, |plain| plain.count)
    }

    /// The first cell that is not a number with this unit.
    pub fn first_stray(&self, unit: &str) -> Option<&Witness> {
        let others = self.numbers.iter().filter(|numbers| numbers.unit != unit);
        others.map(|numbers| &numbers.first).chain(&self.first_word).min_by_key(|cell| cell.line)
    }

    pub fn texts(&self) -> impl Iterator<Item = (&str, usize)> {
        self.numerals.iter().chain(self.words.iter())
    }

    pub fn distinct(&self) -> usize {
        self.numerals.len() + self.words.len()
    }

    pub fn overflowed(&self) -> bool {
        self.numerals.overflowed || self.words.overflowed
    }
}
