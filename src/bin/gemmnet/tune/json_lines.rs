//! Reads examples from JSON Lines. The keys of the first line say what all lines hold.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use gemmnet::Result;
use gemmnet::tasks::{Conversations, Labelled};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::data::{Data, NEGATIVES_UNUSED};
use crate::io::lines::Lines;
use crate::io::{stderr, wrong};

const EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];
const KEYS: &str = "an object on each line, with `text` and one of `label`, `labels` and `entities`, \
                    or with `anchor` and `positive`, or with `messages`";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    OneLabel,
    SeveralLabels,
    Entities,
    Pairs { has_negatives: bool },
    Conversations,
}

#[derive(Deserialize)]
struct OneLabel {
    text: String,
    label: Name,
}

#[derive(Deserialize)]
struct SeveralLabels {
    text: String,
    labels: Vec<Name>,
}

#[derive(Deserialize)]
struct Entities {
    text: String,
    #[serde(alias = "spans")]
    entities: Vec<Span>,
}

/// An entity whose ends count characters. It may also be written `[start, end, label]`.
#[derive(Deserialize)]
struct Span {
    start: usize,
    end: usize,
    label: String,
}

#[derive(Deserialize)]
struct Pair {
    anchor: String,
    positive: String,
}

/// A label, which data sets also write as a number or a boolean.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Name(String);

/// Tells whether a file is meant as JSON Lines, by its name or its first line.
pub fn is_in(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|own| extension.eq_ignore_ascii_case(own)) || {
        let first = Lines::open(path).and_then(|mut lines| next_filled(&mut lines));
        first.is_ok_and(|line| line.is_some_and(|line| line.trim_start().starts_with('{')))
    }
}

pub fn read(path: &Path, test_path: Option<&Path>) -> Result<Data> {
    let form = Form::of(path)?;
    let read_labelled = match form {
        Form::OneLabel => one_label,
        Form::SeveralLabels => several_labels,
        Form::Entities => entities,
        Form::Pairs { has_negatives } => {
            if has_negatives {
                stderr::notify_about(path, NEGATIVES_UNUSED);
            }
            return Ok(Data::Pairs(rows(path, |row: Pair| Ok((row.anchor, row.positive)))?));
        }
        Form::Conversations => return Ok(Data::Conversations(Conversations::read(path)?)),
    };
    let examples = read_labelled(path)?;
    notify_of_lookalikes(path, examples.labels());
    Ok(Data::Labelled { examples, test: test_path.map(read_labelled).transpose()? })
}

/// Labels are taken as they are spelled, so a slip would make a class of its own.
fn notify_of_lookalikes(path: &Path, labels: &[String]) {
    let mut spellings = HashMap::new();
    for label in labels {
        let key: String = label.trim().to_lowercase().nfc().collect();
        if let Some(other) = spellings.insert(key, label) {
            stderr::notify_about(path, &format!("{other:?} and {label:?} count as two labels"));
        }
    }
}

impl Form {
    fn of(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let line = next_filled(&mut lines)?.ok_or_else(|| wrong(path, "it is empty"))?;
        let keys: Map<String, Value> =
            parse(&line).map_err(|cause| lines.wrong(format_args!("{cause}: expected {KEYS}")))?;
        let has = |key| keys.contains_key(key);
        if has("messages") {
            Ok(Self::Conversations)
        } else if has("anchor") {
            Ok(Self::Pairs { has_negatives: has("negative") })
        } else if has("entities") || has("spans") {
            Ok(Self::Entities)
        } else if has("labels") {
            Ok(Self::SeveralLabels)
        } else if has("label") {
            Ok(Self::OneLabel)
        } else {
            Err(lines.wrong(format_args!("expected {KEYS}")))
        }
    }
}

fn one_label(path: &Path) -> Result<Labelled> {
    let rows = rows(path, |row: OneLabel| Ok((row.text, row.label)))?;
    let (texts, labels): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    Labelled::texts(&texts, &labels)
}

fn several_labels(path: &Path) -> Result<Labelled> {
    let rows = rows(path, |row: SeveralLabels| Ok((row.text, row.labels)))?;
    let (texts, labels): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    Labelled::texts_with_several_labels(&texts, &labels)
}

fn entities(path: &Path) -> Result<Labelled> {
    let rows = rows(path, |Entities { text, entities }| {
        let spans = in_bytes(&text, entities)?;
        Ok((text, spans))
    })?;
    let (texts, spans): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    Labelled::spans(&texts, &spans)
}

/// Checks the spans here, where an error can give the line and count as the user does.
fn in_bytes(text: &str, mut spans: Vec<Span>) -> Result<Vec<(Range<usize>, String)>, String> {
    let borders: Vec<_> = text.char_indices().map(|(byte, _)| byte).chain([text.len()]).collect();
    let characters = borders.len() - 1;
    spans.sort_by_key(|span| span.start);
    let mut free_from = 0;
    let convert = |Span { start, end, label }| {
        if start >= end || end > characters {
            return Err(format!("{start} to {end} is no span of its {characters} characters"));
        }
        if start < std::mem::replace(&mut free_from, end) {
            return Err(format!("the span from {start} to {end} overlaps another"));
        }
        Ok((borders[start]..borders[end], label))
    };
    spans.into_iter().map(convert).collect()
}

/// Parses and converts each line that is not blank.
fn rows<R: DeserializeOwned, T>(
    path: &Path,
    convert: impl Fn(R) -> Result<T, String>,
) -> Result<Vec<T>> {
    let mut lines = Lines::open(path)?;
    let mut rows = Vec::new();
    while let Some(line) = next_filled(&mut lines)? {
        rows.push(parse(&line).and_then(&convert).map_err(|problem| lines.wrong(problem))?);
    }
    if rows.is_empty() { Err(wrong(path, "it is empty")) } else { Ok(rows) }
}

fn next_filled(lines: &mut Lines) -> Result<Option<String>> {
    lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim().is_empty())).transpose()
}

fn parse<R: DeserializeOwned>(line: &str) -> Result<R, String> {
    // The parser has seen one line, and calls that its first.
    serde_json::from_str(line)
        .map_err(|cause| cause.to_string().replace(" at line 1 column ", " at byte "))
}

impl TryFrom<Value> for Name {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(name) if !name.trim().is_empty() => Ok(Self(name)),
            Value::Number(number) if !number.is_f64() => Ok(Self(number.to_string())),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            _ => Err("a label must be a name, a whole number or a boolean"),
        }
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}
