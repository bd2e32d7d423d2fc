//! Reads numbers as people write them: `1,234.5`, `1.234,5`, `−3`, `(3)`, `$5`, `12 kg`.

const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
const MINUS_SIGNS: [char; 4] = ['-', '−', '–', '－'];
const LONGEST_UNIT: usize = 12;

/// Marks say what is known of a column's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marks {
    Point,
    Comma,
    /// Each cell must tell by itself, which `1.234` and `1,234` do not.
    Unsettled,
    /// Each cell must tell by itself, except that `1.234` has a decimal point.
    PointIfAlone,
}

/// A reading says whether a cell holds a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<'a> {
    /// The cell has a finite value and its unit, which may be empty.
    Number(f64, &'a str),
    /// The cell is one of two numbers, depending on the decimal mark.
    Ambiguous,
    Word,
}

pub fn read(cell: &str, marks: Marks) -> Reading<'_> {
    if marks == Marks::Point
        && let Some(value) = parse_finite(cell)
    {
        return Reading::Number(value, "");
    }
    let Some(Numeral { sign, digits, unit }) = Numeral::find(cell) else {
        return Reading::Word;
    };
    let value = match marks {
        Marks::Point => parse(digits, '.'),
        Marks::Comma => parse(digits, ','),
        Marks::PointIfAlone if !digits.contains(',') => parse(digits, '.'),
        Marks::Unsettled | Marks::PointIfAlone => match (parse(digits, '.'), parse(digits, ',')) {
            (Some(one), Some(other)) if one != other => return Reading::Ambiguous,
            (one, other) => one.or(other),
        },
    };
    value.map_or(Reading::Word, |value| Reading::Number(sign * value, unit))
}

/// Reads the number in a bound such as `<0.5`, `≥ 20 kg` or `3+`.
pub fn read_bound(cell: &str, marks: Marks) -> Option<Reading<'_>> {
    let number = match cell.strip_prefix(['<', '>', '≤', '≥']) {
        Some(rest) => rest.strip_prefix('=').unwrap_or(rest),
        None => cell.strip_suffix('+')?,
    };
    Some(read(number.trim(), marks)).filter(|reading| *reading != Reading::Word)
}

/// Tells whether a cell is a number without a unit, under either decimal mark.
pub fn is_number(cell: &str) -> bool {
    matches!(read(cell, Marks::Unsettled), Reading::Number(_, "") | Reading::Ambiguous)
}

/// Returns the decimal mark of a cell that is a number under one mark only.
pub fn sure_mark(cell: &str) -> Option<Marks> {
    let digits = Numeral::find(cell)?.digits;
    match (parse(digits, '.'), parse(digits, ',')) {
        (Some(_), None) => Some(Marks::Point),
        (None, Some(_)) => Some(Marks::Comma),
        _ => None,
    }
}

/// A numeral is a cell taken apart, before its digits are checked.
struct Numeral<'a> {
    sign: f64,
    digits: &'a str,
    unit: &'a str,
}

impl<'a> Numeral<'a> {
    fn find(cell: &'a str) -> Option<Self> {
        let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let mut minuses = usize::from(bracketed.is_some());
        let mut unsigned = |text: &'a str| match text.strip_prefix(MINUS_SIGNS) {
            Some(rest) => {
                minuses += 1;
                rest
            }
            None => text.strip_prefix('+').unwrap_or(text),
        };
        let mut rest = unsigned(bracketed.unwrap_or(cell));
        let mut unit = "";
        if let Some(amount) = rest.strip_prefix(CURRENCIES) {
            unit = &rest[..rest.len() - amount.len()];
            rest = unsigned(amount.trim_start());
        }
        if !rest.starts_with(|first| matches!(narrow(first), '0'..='9' | '.' | ',')) {
            return None;
        }
        let digits = rest.trim_end_matches(|last| !narrow(last).is_ascii_digit());
        match rest[digits.len()..].trim_start() {
            "" | "." => {}
            "-" => minuses += 1,
            suffix if unit.is_empty() && suffix.len() <= LONGEST_UNIT => unit = suffix,
            _ => return None,
        }
        let sign = if minuses == 0 { 1.0 } else { -1.0 };
        (minuses <= 1).then_some(Self { sign, digits, unit })
    }
}

/// Returns the ASCII form of a full-width character, a no-break space or a typographic sign.
/// Unicode's own normalisation would also turn `10²` into `102`.
fn narrow(character: char) -> char {
    match character {
        '！'..='～' => char::from((character as u32 - 0xfee0) as u8),
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '’' => '\'',
        '−' => '-',
        _ => character,
    }
}

fn parse_finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Parses unsigned digits with this decimal mark, and perhaps groups of thousands.
fn parse(digits: &str, mark: char) -> Option<f64> {
    if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' && mark == '.') {
        return parse_finite(digits);
    }
    let digits: String = digits.chars().map(narrow).collect();
    let (whole, fraction) = digits.split_once(mark).unzip();
    let mut plain = without_groups(whole.unwrap_or(&digits))?;
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    parse_finite(&plain)
}

fn without_groups(whole: &str) -> Option<String> {
    let Some(separator) = whole.chars().find(|c| matches!(c, ',' | '.' | ' ' | '\'')) else {
        return Some(whole.to_owned());
    };
    let is_group = |at: usize, group: &str| {
        let fits = match at {
            0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            _ => group.len() == 3,
        };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    let groups = whole.split(separator);
    groups.clone().enumerate().all(|(at, group)| is_group(at, group)).then(|| groups.collect())
}

#[cfg(test)]
mod tests {
    use super::Marks::{Comma, Point, PointIfAlone, Unsettled};
    use super::Reading::{Ambiguous, Number, Word};
    use super::read;

    #[test]
    fn spellings_read_as_their_values() {
        let cases = [
            ("-1.5e3", Point, Number(-1500.0, "")),
            ("-1,5E-1", Comma, Number(-0.15, "")),
            ("1,234,567.5", Point, Number(1_234_567.5, "")),
            ("1.234,5", Unsettled, Number(1234.5, "")),
            ("1\u{a0}234,5", Comma, Number(1234.5, "")),
            ("1’234.5", Point, Number(1234.5, "")),
            ("1.234", Comma, Number(1234.0, "")),
            ("1.234", PointIfAlone, Number(1.234, "")),
            ("0,234", Unsettled, Number(0.234, "")),
            ("1.234", Unsettled, Ambiguous),
            ("1,234", PointIfAlone, Ambiguous),
            ("−2", Point, Number(-2.0, "")),
            ("(2.5)", Point, Number(-2.5, "")),
            ("2.5-", Point, Number(-2.5, "")),
            ("１２．５", Point, Number(12.5, "")),
            ("-$1,200", Point, Number(-1200.0, "$")),
            ("12,5 kg", Comma, Number(12.5, "kg")),
            ("10²", Point, Number(10.0, "²")),
        ];
        for (cell, marks, expected) in cases {
            assert_eq!(read(cell, marks), expected, "{cell}");
        }
    }

    #[test]
    fn near_misses_are_words() {
        for cell in
            ["", ".", "-", "inf", "1e999", "1,5", "1,23,4", "--1", "(-1)", "1-2", "1 2", "<5"]
        {
            assert_eq!(read(cell, Point), Word, "{cell}");
        }
        assert_eq!(read("1.5", Comma), Word);
        assert_eq!(read("31.01.2024", Unsettled), Word);
    }
}
