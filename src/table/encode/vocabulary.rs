//! A vocabulary holds the categories of a column, or the classes of a target.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::table::read::number::{Marks, Reading, read};
use crate::table::text::{category_key, truth};

/// A vocabulary finds the index of a name, however it is spelled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Saved", into = "Saved")]
pub struct Vocabulary {
    saved: Saved,
    by_name: HashMap<String, usize>,
    by_key: HashMap<String, usize>,
    /// A value that several names have, as `7` and `007` do, leads to none of them.
    by_value: HashMap<u64, Option<usize>>,
    is_boolean: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Saved {
    names: Vec<String>,
    exact_spelling: bool,
    /// With `finds_values`, `2134` finds `02134`, and `1` finds `True`. Models of release 0.1.0 lack it,
    /// and so keep their predictions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    finds_values: bool,
}

/// An alias is a rarer spelling of a category, which is read as the category's name.
pub struct Alias {
    pub spelling: String,
    pub name: String,
}

impl Vocabulary {
    /// Names each category by its commonest spelling. Numbers come first, in their order.
    pub fn fit<'a>(
        counts: impl Iterator<Item = (&'a str, usize)> + Clone,
        exact_spelling: bool,
    ) -> (Self, Vec<Alias>) {
        let mut spellings = BTreeMap::<String, BTreeMap<String, usize>>::new();
        let are_truths = !exact_spelling
            && counts.clone().all(|(text, _)| truth(&category_key(text), false).is_some());
        for (text, count) in counts {
            let key = key(text, exact_spelling);
            let key =
                truth(&key, false).filter(|_| are_truths).map_or(key, |truth| truth.to_string());
            let group = spellings.entry(key).or_default();
            *group.entry(text.nfc().collect()).or_default() += count;
        }
        let value = |key: &str| match read(key, Marks::Point) {
            Reading::Number(value, "") => value,
            _ => f64::INFINITY,
        };
        let mut groups: Vec<_> =
            spellings.into_iter().map(|(key, group)| (value(&key), group)).collect();
        groups.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        let mut names = Vec::new();
        let mut aliases = Vec::new();
        for (_, group) in groups {
            let mut group: Vec<_> = group.into_iter().collect();
            group.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            let (name, _) = group.remove(0);
            aliases.extend(
                group.into_iter().map(|(spelling, _)| Alias { spelling, name: name.clone() }),
            );
            names.push(name);
        }
        (Saved { names, exact_spelling, finds_values: !exact_spelling }.into(), aliases)
    }

    pub fn names(&self) -> &[String] {
        &self.saved.names
    }

    pub fn len(&self) -> usize {
        self.saved.names.len()
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        let by_key = || self.by_key.get(&key(cell, self.saved.exact_spelling));
        let by_value = || self.by_value.get(&value_bits(cell, self.is_boolean)?)?.as_ref();
        self.by_name.get(cell).or_else(by_key).or_else(by_value).copied()
    }
}

fn key(text: &str, exact_spelling: bool) -> String {
    if exact_spelling { text.nfc().collect() } else { category_key(text) }
}

/// Returns the bits of the number that a text spells, where true is 1. `F` may as well be a sex, so
/// initials count only in a column of truths.
fn value_bits(text: &str, is_boolean: bool) -> Option<u64> {
    let value = match read(text, Marks::Unsettled) {
        // Longer codes would be rounded.
        Reading::Number(value, "") if value.abs() < 1e15 => value,
        _ => truth(text, is_boolean)?.into(),
    };
    Some(value.to_bits())
}

impl From<Saved> for Vocabulary {
    fn from(saved: Saved) -> Self {
        let keys = saved.names.iter().map(|name| key(name, saved.exact_spelling));
        let by_key = keys.zip(0..).collect();
        let is_boolean = saved.names.iter().all(|name| truth(name, true).is_some());
        let mut by_value = HashMap::new();
        for (index, name) in saved.names.iter().enumerate().filter(|_| saved.finds_values) {
            if let Some(bits) = value_bits(name, is_boolean) {
                by_value.entry(bits).and_modify(|shared| *shared = None).or_insert(Some(index));
            }
        }
        let by_name = saved.names.iter().cloned().zip(0..).collect();
        Self { by_name, by_key, by_value, is_boolean, saved }
    }
}

impl From<Vocabulary> for Saved {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.saved
    }
}
