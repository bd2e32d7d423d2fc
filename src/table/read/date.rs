//! Reads dates and times as people write them. `jiff` parses and checks them, in a format that is
//! chosen here from the shape of the cell.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use serde::{Deserialize, Serialize};

use crate::table::text::quoted;

const SECONDS_A_DAY: f64 = 86_400.0;
/// Days are counted from here.
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// A spreadsheet gives the epoch this number.
const SPREADSHEET_EPOCH: f64 = 25_569.0;
/// No date with its time has more bytes than this.
const LONGEST: usize = 64;
const CLOCKS: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H.%M.%S"];

pub const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A cycle is a stretch of time after which things tend to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cycle {
    Year,
    Week,
    Day,
}

impl Cycle {
    pub const ALL: [Self; 3] = [Self::Year, Self::Week, Self::Day];

    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Week => "week",
            Self::Day => "day",
        }
    }

    pub fn days(self) -> f64 {
        match self {
            Self::Year => 365.2425,
            Self::Week => 7.0,
            Self::Day => 1.0,
        }
    }

    /// Returns the share of the year or the day that has passed, or the index of the weekday.
    pub fn place(self, days: f64) -> f64 {
        match self {
            // The epoch was a Thursday.
            Self::Week => (days.floor() + 3.0).rem_euclid(7.0),
            Self::Year | Self::Day => (days / self.days()).rem_euclid(1.0),
        }
    }
}

/// An order says whether `01/02/2024` starts with the day or with the month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    #[default]
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    /// Returns the order of a cell that is a date in one order only.
    pub fn shown_by(cell: &str) -> Option<Self> {
        match in_both_orders(cell)? {
            [Some(_), None] => Some(Self::DayFirst),
            [None, Some(_)] => Some(Self::MonthFirst),
            _ => None,
        }
    }

    /// Tells whether a cell is another date in each order.
    fn matters_to(cell: &str) -> bool {
        matches!(in_both_orders(cell), Some([Some(one), Some(other)]) if one != other)
    }
}

fn in_both_orders(cell: &str) -> Option<[Option<f64>; 2]> {
    // Every cell of a file comes by here, so most must leave at once.
    let is_separator = |byte: &u8| matches!(byte, b'/' | b'.' | b'-' | b' ');
    let start = cell.as_bytes().get(..6).filter(|start| start[0].is_ascii_digit())?;
    let has_two_fields = start.iter().filter(|byte| is_separator(byte)).count() == 2;
    has_two_fields
        .then(|| [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| days(cell, order)))
}

/// Reads a date, perhaps with a time, as days since 1970 on the clock in which it is written.
pub fn days(cell: &str, order: DateOrder) -> Option<f64> {
    if cell.len() > LONGEST || !cell.is_ascii() {
        return None;
    }
    let (day, time) = split_off_time(cell);
    let time = if time.is_empty() { 0.0 } else { parse_time(time, true)? };
    let (fields, format) = fields_and_format(day, order)?;
    let day = strtime::parse(format, fields).ok()?.to_date().ok()?;
    // Codes such as `0042-11-03` and marks such as `9999-12-31` are nobody's dates.
    let is_plausible = (1500..2300).contains(&day.year());
    is_plausible.then(|| in_days(day.at(0, 0, 0, 0).duration_since(EPOCH)) + time)
}

/// Reads a cell of a column whose order may be unknown. Only a cell that is no date in either order
/// gives `None`.
pub fn days_in_column(cell: &str, order: Option<DateOrder>) -> Result<Option<f64>, String> {
    let cure = "the option `day_first` or `month_first`";
    match (days(cell, order.unwrap_or_default()), order) {
        (Some(_), None) if DateOrder::matters_to(cell) => Err(format!(
            "{} may start with the day or with the month; settle it with {cure}",
            quoted(cell)
        )),
        (None, _) if DateOrder::shown_by(cell).is_some() => Err(format!(
            "{} has the day and the month the other way round than the column; correct it, or use {cure}",
            quoted(cell)
        )),
        (days, _) => Ok(days),
    }
}

/// Returns how a date is read if its year has two digits, which leaves open both the century and
/// which field is the year.
pub fn with_full_year(cell: &str, order: DateOrder) -> Option<String> {
    let (fields, format) = fields_and_format(split_off_time(cell).0, order)?;
    let day = strtime::parse(format, fields).ok()?.to_date().ok()?;
    format.contains("%y").then(|| day.to_string())
}

/// Reads a number such as 20240131 or 20240131183000.
pub fn days_in_digits(number: f64) -> Option<f64> {
    let may_be_date = matches!(number, 1.8e7..2.2e7 | 1.8e13..2.2e13) && number.fract() == 0.0;
    may_be_date.then(|| days(&number.to_string(), DateOrder::default()))?
}

/// Reads a number that counts time: a spreadsheet's days, or Unix's seconds or milliseconds. Each
/// is known by its size, which covers at least the years from 1974 to 2095.
pub fn days_of_count(count: f64) -> Option<f64> {
    match count {
        2e4..7.2e4 => Some(count - SPREADSHEET_EPOCH),
        1e8..4e9 => Some(count / SECONDS_A_DAY),
        1e11..4e12 => Some(count / 1e3 / SECONDS_A_DAY),
        _ => None,
    }
}

/// Reads a time without a date, such as `18:30`, as a share of the day.
pub fn time_of_day(cell: &str) -> Option<f64> {
    // Scores such as `3:1` and versions such as `1.2.3` have fields of one digit.
    let mut fields = cell.split([':', '.']).skip(1).take(2).peekable();
    let is_padded = |field: &str| field.bytes().take_while(u8::is_ascii_digit).count() == 2;
    (fields.peek().is_some() && fields.all(is_padded)).then(|| parse_time(cell, false))?
}

fn in_days(duration: SignedDuration) -> f64 {
    duration.as_secs_f64() / SECONDS_A_DAY
}

fn parse_time(text: &str, has_date: bool) -> Option<f64> {
    let compact: &[_] = if has_date { &["%H%M%S%.f", "%H%M"] } else { &[] };
    let (time, length) = CLOCKS.iter().chain(compact).find_map(|format| {
        let (time, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((time.to_time().ok()?, length))
    })?;
    let rest = text[length..].trim_start();
    // Without a date, `09:00-17:00` is a span rather than a time with an offset.
    let is_offset = rest.starts_with(['+', '-']) && has_date;
    let is_zone = rest.len() <= 4 && rest.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_bad_hour = matches!(rest, "AM" | "PM");
    (is_offset || is_zone && !is_bad_hour).then(|| in_days(time.duration_since(Time::midnight())))
}

/// Cuts a cell before its time, which follows a `T` between digits, or is a word such as `18:30`
/// or `18.30.00`, or ends a run of 14 digits.
fn split_off_time(cell: &str) -> (&str, &str) {
    let bytes = cell.as_bytes();
    let starts_time = |&at: &usize| match bytes[at] {
        b'T' => bytes[at - 1].is_ascii_digit() && bytes.get(at + 1).is_some_and(u8::is_ascii_digit),
        b' ' => {
            let word = cell[at + 1..].split(' ').next().unwrap_or_default();
            word.contains(':') || at >= 6 && word.matches('.').count() == 2 && word.len() <= 8
        }
        _ => false,
    };
    match (1..bytes.len()).find(starts_time) {
        Some(at) => (&cell[..at], &cell[at + 1..]),
        None if bytes.len() == 14 && bytes.iter().all(u8::is_ascii_digit) => cell.split_at(8),
        None => (cell, ""),
    }
}

/// Returns the fields of a date with single spaces between them, and the format that fits them.
fn fields_and_format(text: &str, order: DateOrder) -> Option<(String, &'static str)> {
    let is = |format: &str, word: &str| word.len() >= 3 && strtime::parse(format, word).is_ok();
    let mut fields = String::new();
    let mut shape = String::new();
    for field in text.split([' ', '/', '.', '-', ',']).filter(|field| !field.is_empty()) {
        let digits = field.bytes().take_while(u8::is_ascii_digit).count();
        let (field, letter) = match (digits, &field[digits..]) {
            (1 | 2, "" | "st" | "nd" | "rd" | "th") => (&field[..digits], 'n'),
            (4, "") => (field, 'Y'),
            (8, "") => (field, 'C'),
            (0, word) if is("%b", word) || is("%B", word) || word == "Sept" => (&word[..3], 'b'),
            (0, word) if is("%a", word) || is("%A", word) => continue,
            _ => return None,
        };
        fields.extend([field, " "]);
        shape.push(letter);
    }
    // A year has at least two digits, which tells `1.2.03` from the version `1.2.3`.
    if matches!(shape.as_str(), "nnn" | "nbn" | "bnn") && fields.rsplit(' ').nth(1)?.len() < 2 {
        return None;
    }
    let format = match (shape.as_str(), order) {
        ("C", _) => "%Y%m%d ",
        ("Ynn", _) => "%Y %m %d ",
        ("Ybn", _) => "%Y %b %d ",
        ("nnY", DateOrder::DayFirst) => "%d %m %Y ",
        ("nnY", DateOrder::MonthFirst) => "%m %d %Y ",
        ("nnn", DateOrder::DayFirst) => "%d %m %y ",
        ("nnn", DateOrder::MonthFirst) => "%m %d %y ",
        ("nbY", _) => "%d %b %Y ",
        ("nbn", _) => "%d %b %y ",
        ("bnY", _) => "%b %d %Y ",
        ("bnn", _) => "%b %d %y ",
        ("Yn", _) if text.contains(['-', '/']) => "%Y %m %d",
        ("nY", _) if text.contains(['-', '/']) => "%m %Y %d",
        ("bY", _) => "%b %Y %d",
        ("Yb", _) => "%Y %b %d",
        _ => return None,
    };
    // A month stands for its first day.
    fields.extend((shape.len() == 2).then_some('1'));
    Some((fields, format))
}
