//! A report tells how each column was read.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::{name_key, printable, quoted};

/// A kind says what became of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The column holds numbers, which are standardised.
    Numeric,
    /// The column holds categories, which are one-hot encoded or embedded.
    Categorical,
    /// The column is what the model predicts.
    Target,
    /// The column is not used.
    LeftOut,
    /// The column holds dates or times, which give a trend and places in the year, week and day.
    Date,
}

/// This copy of [`Kind`] keeps serde out of the public interface.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind", rename_all = "snake_case")]
enum SavedKind {
    Numeric,
    Categorical,
    Target,
    LeftOut,
    Date,
}

/// A report tells how each column was read, and what deserves a second look. Print it.
#[derive(Clone, Debug)]
pub struct Report(pub(super) Findings);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub rows: usize,
    pub columns: Vec<Entry>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    #[serde(with = "SavedKind")]
    pub kind: Kind,
    pub detail: String,
}

impl Report {
    /// Returns what became of a column of the training table.
    pub fn kind(&self, column: &str) -> Option<Kind> {
        let mut entries = self.0.columns.iter();
        let exact = entries.clone().find(|entry| entry.name == column);
        let key = name_key(column);
        exact.or_else(|| entries.find(|entry| name_key(&entry.name) == key)).map(|entry| entry.kind)
    }

    /// Returns every guess that the user may want to overrule, with the option that does so.
    pub fn notices(&self) -> &[String] {
        &self.0.notices
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Findings { rows, columns, notices } = &self.0;
        let longest = columns.iter().map(|entry| entry.name.chars().count()).max();
        let width = longest.unwrap_or(0).min(40);
        write!(f, "{} columns, fitted on {rows} rows", columns.len())?;
        for Entry { name, kind, detail } in columns {
            let kind = match kind {
                Kind::Numeric => "numeric",
                Kind::Categorical => "categorical",
                Kind::Date => "date",
                Kind::Target => "target",
                Kind::LeftOut => "left out",
            };
            write!(f, "\n  {:width$}  {kind:11}  {detail}", printable(name))?;
        }
        notices.iter().try_for_each(|notice| write!(f, "\nnotice: {notice}"))
    }
}

pub fn in_unit(unit: &str) -> String {
    if unit.is_empty() { "without a unit".to_owned() } else { format!("in {}", quoted(unit)) }
}
