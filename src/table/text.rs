//! Comparing and recognising the text of cells.

use unicode_normalization::UnicodeNormalization;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

fn is_blank(character: char) -> bool {
    character.is_whitespace()
        || character.is_control()
        || matches!(character, '\u{200b}' | '\u{feff}')
}

pub fn trim(cell: &str) -> &str {
    cell.trim_matches(is_blank)
}

/// Users' text for a report: on one line, and with no codes that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// Users' text for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}…`", printable(&text[..end])),
        None => format!("`{}`", printable(text)),
    }
}

/// `1 row` or `2 rows`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of many names, for a message.
pub fn listed(names: &[impl AsRef<str>], most: usize) -> String {
    let mut shown: Vec<_> = names.iter().take(most).map(|name| quoted(name.as_ref())).collect();
    if names.len() > most {
        shown.push(format!("and {} more", names.len() - most));
    }
    shown.join(", ")
}

/// What all spellings of a column's name share: `Body Mass`, `body_mass` and `bodyMass`.
pub fn name_key(name: &str) -> String {
    name.nfkc().filter(|&c| !is_blank(c) && c != '_').flat_map(char::to_lowercase).collect()
}

/// What all spellings of a category share: `New  York` and `new york.`, or `1` and `1.0`.
///
/// Saved models depend on this: two texts that have one key must always have one key.
pub fn category_key(cell: &str) -> String {
    let lower = match cell.is_ascii() {
        true => cell.to_ascii_lowercase(),
        false => cell.nfkc().flat_map(char::to_lowercase).collect(),
    };
    let words: Vec<_> = lower.split(is_blank).filter(|word| !word.is_empty()).collect();
    let key = words.join(" ");
    let key = key.strip_suffix('.').unwrap_or(&key);
    match key.split_once(['.', ',']) {
        Some((whole, "0" | "00")) if whole.parse::<i64>().is_ok() => whole.to_owned(),
        Some((whole, part)) if whole.parse::<i64>().is_ok() => format!("{whole}.{part}"),
        _ => key.to_owned(),
    }
}

/// Orders `pixel2` before `pixel10`.
pub fn natural_order(key: &str) -> (String, usize, String) {
    let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.to_owned(), key.len(), key.to_owned())
}

/// Whether one of the words of a name such as `PassengerId` or `start_date` is among `words`.
pub fn mentions(name: &str, words: &[&str]) -> bool {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for character in name.chars() {
        if character.is_uppercase() && after_lowercase {
            spaced.push(' ');
        }
        after_lowercase = character.is_lowercase();
        spaced.extend(character.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

/// Whether a cell looks like `2024-01-31`, `31.1.24`, `2024-01`, `31 Jan 2024` or `18:30`.
pub fn is_date_or_time(cell: &str) -> bool {
    let lower = cell.to_lowercase();
    let is_month =
        |word: &str| word.len() >= 3 && MONTHS.iter().any(|month| month.starts_with(word));
    if lower.split(|c: char| !c.is_alphabetic()).any(is_month) {
        return lower.contains(|c: char| c.is_ascii_digit());
    }
    let first = lower.split([' ', 't']).next().unwrap_or_default();
    ['-', '/', '.', ':'].into_iter().any(|separator| {
        let digits =
            |part: &str| if part.bytes().all(|b| b.is_ascii_digit()) { part.len() } else { 0 };
        let lengths: Vec<_> = first.split(separator).map(digits).collect();
        matches!(
            (separator, &lengths[..]),
            (':', [1 | 2, 2, ..])
                | ('-' | '/', [4, 2])
                | (_, [4, 1 | 2, 1 | 2] | [1 | 2, 1 | 2, 2 | 4])
        )
    })
}
