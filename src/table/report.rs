//! How each column was read.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::{name_key, printable};

/// What became of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// One standardised input.
    Numeric,
    /// One input for each category.
    Categorical,
    /// What the model predicts.
    Target,
    /// Not used.
    LeftOut,
}

/// Keeps serde out of the public interface.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind", rename_all = "snake_case")]
enum SavedKind {
    Numeric,
    Categorical,
    Target,
    LeftOut,
}

/// How each column was read, and what deserves a second look. Print it.
#[derive(Clone, Debug)]
pub struct Report(pub(super) Findings);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub rows: usize,
    pub columns: Vec<Entry>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub name: String,
    #[serde(with = "SavedKind")]
    pub kind: Kind,
    pub detail: String,
}

impl Report {
    /// What became of a column of the training table.
    pub fn kind(&self, column: &str) -> Option<Kind> {
        let mut entries = self.0.columns.iter();
        let exact = entries.clone().find(|entry| entry.name == column);
        let key = name_key(column);
        exact.or_else(|| entries.find(|entry| name_key(&entry.name) == key)).map(|entry| entry.kind)
    }

    /// Every guess that the user may want to overrule, with the option that does so.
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
                Kind::Target => "target",
                Kind::LeftOut => "left out",
            };
            write!(f, "\n  {:width$}  {kind:11}  {detail}", printable(name))?;
        }
        notices.iter().try_for_each(|notice| write!(f, "\nnotice: {notice}"))
    }
}

/// A number with four decimals, or with four digits if it is smaller than they can show.
pub(super) fn rounded(value: f64) -> String {
    match value == 0.0 || (0.01..1e12).contains(&value.abs()) {
        true => format!("{value:.4}"),
        false if (1e-9..1.0).contains(&value.abs()) => {
            format!("{value:.*}", (3.0 - value.abs().log10().floor()) as usize)
        }
        false => format!("{value:.3e}"),
    }
}
