//! The categories of a column, or the classes of a target.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::number::{Marks, Reading, read};
use super::text::category_key;

/// Names, each with its index.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Vocabulary {
    saved: Saved,
    by_name: HashMap<String, usize>,
    by_key: HashMap<String, usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Saved {
    names: Vec<String>,
    exact_spelling: bool,
}

/// A rarer spelling, and the name that it was read as.
pub type Merger = (String, String);

impl Vocabulary {
    /// Names each category by its commonest spelling. Numbers come first, in their order.
    pub fn fit<'a>(
        counts: impl Iterator<Item = (&'a str, usize)>,
        exact_spelling: bool,
    ) -> (Self, Vec<Merger>) {
        let mut spellings = BTreeMap::<String, BTreeMap<String, usize>>::new();
        for (text, count) in counts {
            let group = spellings.entry(key(text, exact_spelling)).or_default();
            *group.entry(text.nfc().collect()).or_default() += count;
        }
        let mut groups: Vec<_> = spellings.into_iter().collect();
        let value = |key: &str| match read(key, Marks::Point) {
            Reading::Number(value, "") => value,
            _ => f64::INFINITY,
        };
        groups.sort_by(|(one, _), (other, _)| value(one).total_cmp(&value(other)));
        let (mut names, mut mergers) = (Vec::new(), Vec::new());
        for (_, group) in groups {
            let mut group: Vec<_> = group.into_iter().collect();
            group.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let (name, _) = group.remove(0);
            mergers.extend(group.into_iter().map(|(rarer, _)| (rarer, name.clone())));
            names.push(name);
        }
        (Saved { names, exact_spelling }.into(), mergers)
    }

    pub fn names(&self) -> &[String] {
        &self.saved.names
    }

    pub fn len(&self) -> usize {
        self.saved.names.len()
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        let by_key = || self.by_key.get(&key(cell, self.saved.exact_spelling));
        self.by_name.get(cell).or_else(by_key).copied()
    }
}

fn key(text: &str, exact_spelling: bool) -> String {
    if exact_spelling { text.nfc().collect() } else { category_key(text) }
}

impl From<Saved> for Vocabulary {
    fn from(saved: Saved) -> Self {
        let keys = saved.names.iter().map(|name| key(name, saved.exact_spelling));
        let by_key = keys.zip(0..).collect();
        Self { by_name: saved.names.iter().cloned().zip(0..).collect(), by_key, saved }
    }
}

impl From<Vocabulary> for Saved {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.saved
    }
}
