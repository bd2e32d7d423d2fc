//! The rules that tell, from its profile, what a column is.

use super::profile::{Numbers, Profile};
use super::schema::Task;
use super::text::{is_date_or_time, mentions};

/// The most categories that a column gets without being asked.
pub const AUTOMATIC_CATEGORIES: usize = 1_000;
/// The most different numbers that are taken for labels without being asked.
pub const AUTOMATIC_LABELS: usize = 32;

const IDENTIFIERS: &str = "looks like identifiers";
const DATES: &str = "looks like dates or times";

/// Whether a column is meant to hold numbers, so that a word in it is a mistake.
pub fn is_numeric(profile: &Profile) -> bool {
    let (filled, plain) = (profile.filled, profile.plain_count());
    let has_few_words = profile.words.len() <= 3;
    if profile.first_ambiguous.is_some() && has_few_words {
        return true;
    }
    // Ticket numbers and the like: digits in most rows, but letters too often for slips.
    let are_codes = profile.words.len() > 20 && 10 * (filled - plain) > filled;
    let is_mostly_plain = 2 * plain >= filled && !are_codes;
    // `3rd` may be the commonest of `1st`, `2nd` and `3rd`, so a unit has to be nearly everywhere.
    let is_nearly_all = profile.main_numbers().is_some_and(|main| 10 * main.count >= 9 * filled);
    // Many different numbers beside a marker such as `-`, however often that occurs.
    let is_sparse = profile.numerals.len() > 20 && has_few_words;
    is_mostly_plain || is_nearly_all || is_sparse
}

/// Why a column of numbers is of no use, if so.
pub fn fault_of_numbers(name: &str, profile: &Profile, numbers: &Numbers) -> Option<&'static str> {
    if !numbers.are_whole || !numbers.unit.is_empty() {
        return None;
    }
    let counts_rows =
        numbers.are_rising && numbers.highest - numbers.lowest < 2.0 * numbers.count as f64;
    let is_named_so =
        mentions(name, &["id", "unnamed"]) && profile.texts().all(|(_, count)| count == 1);
    if numbers.count >= 10 && (counts_rows || is_named_so) {
        return Some(IDENTIFIERS);
    }
    // A spreadsheet's days since 1900, or digits such as 20240131.
    let lie_within = |(low, high)| low <= numbers.lowest && numbers.highest <= high;
    let are_days = [(2e4, 7e4), (1.9e7, 2.2e7)].into_iter().any(lie_within);
    (are_days && mentions(name, &["date"])).then_some(DATES)
}

/// Why a column of text is of no use, if so.
pub fn fault_of_text(profile: &Profile) -> Option<&'static str> {
    let distinct = profile.distinct();
    let count = |test: &dyn Fn(&str, usize) -> bool| {
        profile.texts().filter(|&(text, count)| test(text, count)).count()
    };
    if 10 * count(&|text, _| is_date_or_time(text)) >= 9 * distinct {
        return Some(DATES);
    }
    let sentences = count(&|text, _| text.split_whitespace().count() >= 5);
    let singles = count(&|_, count| count == 1);
    if distinct >= 5 && 2 * sentences > distinct && 4 * singles >= distinct {
        Some("looks like free text")
    } else if distinct >= 10 && 2 * distinct > profile.filled {
        Some(IDENTIFIERS)
    } else if profile.words.overflowed {
        Some("has over 1000 different values, as identifiers or free text do")
    } else {
        profile.numerals.overflowed.then_some("mixes words with many different numbers")
    }
}

/// The first in order of the numbers that are padded with zeros, as postal codes are.
pub fn padded_number(profile: &Profile) -> Option<&str> {
    let is_padded = |text: &&str| {
        text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
    };
    profile.numerals.iter().map(|(text, _)| text).filter(is_padded).min()
}

/// A low value such as −999 that stands, again and again, far below all the others.
pub fn likely_marker(numbers: &Numbers) -> Option<f64> {
    let Numbers { lowest, second_lowest, highest, .. } = *numbers;
    let stands_apart = lowest <= -9.0 && second_lowest > lowest / 2.0 && second_lowest < highest;
    (stands_apart && lowest.fract() == 0.0 && numbers.lowest_count >= 3).then_some(lowest)
}

/// The task for a target of numbers.
pub fn task_of_numbers(name: &str, profile: &Profile, numbers: &Numbers) -> Task {
    let distinct = profile.distinct();
    let are_few = distinct <= AUTOMATIC_LABELS && 2 * distinct <= profile.filled;
    let count_up =
        matches!(numbers.lowest, 0.0 | 1.0) && numbers.highest - numbers.lowest < distinct as f64;
    let are_labels = distinct == 2 || count_up || mentions(name, &["class", "label"]);
    match numbers.are_whole && numbers.unit.is_empty() && are_few && are_labels {
        true => Task::Classify,
        false => Task::Regress,
    }
}
