//! These rules tell what a column holds.

use super::profile::{ColumnProfile, Occurrence, Tally, is_alphanumeric};
use crate::table::read::cell::{Clock, ambiguous, stray};
use crate::table::read::date::{DateOrder, days_in_column, days_of_count, with_full_year};
use crate::table::read::missing::Missing;
use crate::table::schema::Task;
use crate::table::text::{mentions, name_key, quoted};

/// Fewer cells than this do not show that a column has identifiers or bounds.
const ENOUGH_CELLS: usize = 10;
/// Up to this many different numbers may be the levels of a category.
const MOST_LEVELS: usize = 12;
/// More endings than this, as in the seats `12A` to `12F`, are no units.
const MOST_UNITS: usize = 4;
/// Up to this many different numbers in a target may be labels.
const MOST_LABELS: usize = 32;
/// More different words than this among numbers are no slips of the finger.
const MOST_SLIPS: usize = 20;
/// This many different numbers are enough to tell whether they repeat.
const TALLIED_IDENTIFIERS: usize = 100_000;

const IDENTIFIERS: &str = "looks like identifiers";
/// These words in a name mean an identifier.
const ID_WORDS: [&str; 3] = ["id", "uid", "rowid"];
/// Spreadsheets, pandas and R give these names to the numbers of rows.
const ID_NAMES: [&str; 5] = ["index", "idx", "level0", "unnamed1", "unnamed:0"];
/// These words may name a measurement too, so the values must count the rows as well.
const COUNTER_WORDS: [&str; 17] = [
    "index", "idx", "unnamed", "row", "rownames", "no", "nr", "num", "number", "sr", "serial",
    "key", "obs", "record", "case", "sample", "instant",
];

/// The content of a column decides which variables it gets.
pub enum Content {
    Numbers { units: Vec<String>, has_bounds: bool },
    Text,
    Times(Clock),
}

/// An objection is a cell about which the user must decide, and the reason.
pub type Objection = (u64, String);

/// Tells what a column holds, and adds a notice for each guess.
pub fn content(
    profile: &ColumnProfile,
    name: &str,
    is_target: bool,
    notices: &mut Vec<String>,
) -> Result<Content, Objection> {
    let as_numbers = numbers(profile, is_target);
    let is_text = match &as_numbers {
        _ if profile.other_texts.len() == 0 => false,
        Ok(Content::Numbers { units, has_bounds: false }) if units.len() == 1 => false,
        Ok(_) => are_levels(profile),
        Err(_) => are_levels(profile) || are_codes(profile, name) || !is_meant_for_numbers(profile),
    };
    if !is_text {
        return as_numbers;
    }
    if profile.numerals.len() > 0
        || 2 * (profile.words.count + profile.bounds.count) < profile.filled
    {
        notices.push("holds numbers among other text, and all are read as categories".to_owned());
    }
    Ok(Content::Text)
}

/// Reads a column as numbers, or objects to the first cell that is none.
pub fn numbers(profile: &ColumnProfile, is_target: bool) -> Result<Content, Objection> {
    if let Some(Occurrence { line, text }) = &profile.ambiguous_numbers.first {
        return Err((*line, ambiguous(text)));
    }
    let mut units = Vec::new();
    let mut strays = vec![&profile.words];
    for (unit, numbers) in profile.units() {
        match units.is_empty() || !is_target && is_further_unit(&units, unit, numbers.count) {
            true => units.push(unit.to_owned()),
            false => strays.push(numbers),
        }
    }
    if units.is_empty() {
        units.push(String::new());
    }
    if profile.filled < ENOUGH_CELLS {
        strays.push(&profile.bounds);
    }
    match strays.iter().filter_map(|group| group.first.as_ref()).min_by_key(|cell| cell.line) {
        Some(Occurrence { line, text }) => Err((*line, stray(text, &units[0], is_target))),
        None => Ok(Content::Numbers { units, has_bounds: profile.bounds.count > 0 }),
    }
}

/// Returns the units of a column whose first word may be a number that was left out, as `kg` is.
pub fn units_of_gaps(profile: &ColumnProfile, missing: &Missing) -> Option<Vec<String>> {
    let word = &profile.words.first.as_ref()?.text;
    let units = profile.units();
    // Among a few values such as `2XL` and `3XL`, the word `XL` is one more.
    let is_one_word = |cell: &Occurrence| cell.text.chars().all(char::is_alphanumeric);
    let first_number = units.first()?.1.first.as_ref()?;
    if is_one_word(first_number) && are_levels(profile) {
        return None;
    }
    let units = units.into_iter().map(|(unit, _)| unit);
    missing.lacks_number(word, units.clone()).then(|| units.map(str::to_owned).collect())
}

/// Tells whether a column that has these units has one more.
fn is_further_unit(units: &[String], unit: &str, count: usize) -> bool {
    // One letter beside bare numbers, as in `12o`, is a slip or makes them codes.
    let is_letter = |unit: &str| unit.len() == 1 && unit.contains(char::is_alphabetic);
    let clashes =
        |known: &String| is_letter(unit) && known.is_empty() || is_letter(known) && unit.is_empty();
    // One `3 kg` among bare numbers is a slip, and so is one `3 kgg` among those in `kg`.
    let is_slip_of = |known: &String| count == 1 && (unit.contains(known) || known.contains(unit));
    units.len() < MOST_UNITS && !units.iter().any(|known| clashes(known) || is_slip_of(known))
}

/// Tells whether a few values repeat, as `2`, `3+` and `rotary` do. A text with digits that occurs
/// only once is rather a mistyped number, unless it is a bound.
fn are_levels(profile: &ColumnProfile) -> bool {
    let has_digits = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    let with_digits = || profile.other_texts.iter().filter(|&(text, _)| has_digits(text));
    let levels = profile.numerals.len() + with_digits().count();
    let lone = with_digits().filter(|&(_, count)| count == 1).count();
    levels <= MOST_LEVELS
        && 2 * (profile.numerals.len() + profile.other_texts.len()) <= profile.filled
        && lone <= profile.bounds.count
}

/// Tells whether the cells that mix letters and digits are too regular to be slips, as in ticket
/// numbers and article codes.
fn are_codes(profile: &ColumnProfile, name: &str) -> bool {
    let mixed = || profile.other_texts.iter().filter(|&(text, _)| is_alphanumeric(text));
    let are_serial = profile.lowest >= 1e4 && profile.highest < 2.0 * profile.lowest;
    let are_common =
        20 * profile.alphanumeric >= profile.filled || mixed().any(|(_, count)| count > 1);
    let are_announced = profile.padded.count > 0
        || mentions(name, &ID_WORDS)
        || mentions(name, &["code", "zip", "postcode", "sku"]);
    let has_unit = profile.units().first().is_some_and(|(unit, _)| unit.chars().count() > 1);
    let may_be_codes = profile.are_whole && profile.alphanumeric > 0;
    let are_regular = are_announced || profile.alphanumeric >= 3 && (are_common || are_serial);
    !has_unit && (mixed().count() > MOST_SLIPS || may_be_codes && are_regular)
}

/// Tells whether a column is meant to hold numbers, so that a word in it is a mistake.
fn is_meant_for_numbers(profile: &ColumnProfile) -> bool {
    let filled = profile.filled;
    let bare = profile.count_in("") + profile.ambiguous_numbers.count;
    let are_words_common = profile.other_texts.len() > MOST_SLIPS && 10 * (filled - bare) > filled;
    // `3rd` may be the commonest of `1st`, `2nd` and `3rd`, so units have to be nearly everywhere.
    let in_two_units: usize =
        profile.units().iter().take(2).map(|(_, numbers)| numbers.count).sum();
    // Many different numbers may stand beside a marker such as `-`, however often that occurs.
    let is_sparse = profile.numerals.len() > MOST_SLIPS && profile.other_texts.len() <= 3;
    2 * bare >= filled && !are_words_common
        || 10 * (in_two_units + profile.bare_zeros) >= 9 * filled
        || is_sparse
}

/// Returns the clock for a column in which nine cells of ten are dates or times.
pub fn clock(profile: &ColumnProfile, name: &str, order: Option<DateOrder>) -> Option<Clock> {
    let is_nearly_all = |count: usize| 10 * count >= 9 * profile.filled;
    let counts_time = profile.count_in("") == profile.filled
        && days_of_count(profile.lowest).and(days_of_count(profile.highest)).is_some()
        && mentions(name, &["date", "datetime", "timestamp"]);
    // `10.05.12` is both, and dates are the likelier.
    if counts_time
        || is_nearly_all(profile.dates.count) && profile.dates.count >= profile.times_of_day
    {
        return Some(Clock::Dates(order));
    }
    is_nearly_all(profile.times_of_day).then_some(Clock::TimesOfDay)
}

/// Settles the order of a column's dates, with a notice if it is only the `usual` one.
pub fn settle_dates(
    profile: &ColumnProfile,
    shown: Option<DateOrder>,
    usual: DateOrder,
    notices: &mut Vec<String>,
) -> Result<Clock, Objection> {
    let mut order = shown;
    if let Some(Occurrence { line, text }) = &profile.doubtful_dates.first {
        days_in_column(text, Some(*order.get_or_insert(usual)))
            .map_err(|problem| (*line, problem))?;
        let (first, option) = match usual {
            DateOrder::DayFirst => ("day", "month_first"),
            DateOrder::MonthFirst => ("month", "day_first"),
        };
        notices.push(format!(
            "{} is read with the {first} first; the option `{option}` changes that",
            quoted(text)
        ));
    }
    if let Some(Occurrence { text, .. }) = &profile.dates.first
        && let Some(day) = with_full_year(text, order.unwrap_or(usual))
    {
        notices.push(format!(
            "{} is read as {day}; if that is wrong, write years with four digits",
            quoted(text)
        ));
    }
    Ok(Clock::Dates(order))
}

/// Returns how many different numbers a column's profile must tell apart.
pub fn numerals_to_tally(name: &str, is_target: bool) -> usize {
    if is_target {
        2 * MOST_LABELS
    } else if is_id_name(name) || mentions(name, &COUNTER_WORDS) {
        TALLIED_IDENTIFIERS
    } else {
        MOST_SLIPS + 1
    }
}

fn is_id_name(name: &str) -> bool {
    mentions(name, &ID_WORDS) || ID_NAMES.contains(&name_key(name).as_str())
}

/// Returns why a column of numbers is of no use, if so, or adds notices of what else it may be.
///
/// By its values a sorted measurement looks just like the numbers of the rows, so the name decides.
pub fn fault_of_numbers(
    profile: &ColumnProfile,
    name: &str,
    notices: &mut Vec<String>,
) -> Option<&'static str> {
    if profile.are_whole && profile.count_in("") == profile.filled && profile.filled >= ENOUGH_CELLS
    {
        let distinct_share = profile.numerals.len() as f64 / profile.numerals.cells() as f64;
        let is_dense = profile.highest - profile.lowest < 2.0 * profile.filled as f64;
        let is_nameless = !name.contains(char::is_alphabetic);
        let counts_rows = is_dense && profile.are_rising;
        if is_id_name(name) && distinct_share >= 0.5
            || mentions(name, &COUNTER_WORDS) && is_dense && distinct_share >= 0.9
            || is_nameless && counts_rows
        {
            return Some(IDENTIFIERS);
        }
        if counts_rows {
            notices.push(
                "rises from row to row; if it only numbers them, use the option `drop`".to_owned(),
            );
        }
    }
    let id = || profile.numerals.iter().map(|(text, _)| text).min();
    let id = (profile.are_whole && mentions(name, &ID_WORDS)).then(id).flatten();
    if let Some(code) =
        profile.padded.first.as_ref().map(|cell| cell.text.as_str()).or(id).map(quoted)
    {
        notices.push(format!(
            "{code} is read as a number; if it is a code, use the option `categorical`"
        ));
    }
    None
}

/// Returns why a column of text is of no use, if so.
pub fn fault_of_text(texts: &Tally) -> Option<&'static str> {
    let distinct = texts.len();
    let sentences = texts.iter().filter(|(text, _)| text.split_whitespace().count() >= 5).count();
    let singles = texts.iter().filter(|&(_, count)| count == 1).count();
    if distinct >= 5 && 2 * sentences > distinct && 4 * singles >= distinct {
        return Some("looks like free text");
    }
    (!texts.overflowed && distinct >= ENOUGH_CELLS && 2 * distinct > texts.cells())
        .then_some(IDENTIFIERS)
}

/// Chooses the task for a target of numbers, with a notice if the other one is likely too.
pub fn task_of_numbers(profile: &ColumnProfile, name: &str, notices: &mut Vec<String>) -> Task {
    let distinct = profile.numerals.len();
    let are_few = distinct <= MOST_LABELS && 2 * distinct <= profile.filled;
    let count_up =
        matches!(profile.lowest, 0.0 | 1.0) && profile.highest - profile.lowest < distinct as f64;
    let are_labels = distinct == 2 || count_up || mentions(name, &["class", "label"]);
    let are_whole = profile.are_whole && profile.count_in("") == profile.filled;
    let (task, taken) = match are_whole && are_few && are_labels {
        true => (Task::Classify, "classes"),
        false => (Task::Regress, "amounts"),
    };
    if are_whole && distinct > 2 && !profile.numerals.overflowed {
        notices
            .push(format!("its whole numbers are read as {taken}; the option `task` changes that"));
    }
    task
}
