//! Finds columns that give the target away on their own.
//!
//! The rows are sorted by one variable. If neighbours then differ far less in their targets than
//! any two rows do, that variable all but fixes the target, whatever the shape of the relation.

use std::collections::HashMap;

use super::binding::{Binding, Codebook, Truth};
use crate::error::Result;
use crate::random::Key;
use crate::table::read::{Table, shuffled};
use crate::table::text::quoted;

const SAMPLE_ROWS: usize = 2_000;
/// Chance must be expected to part this many pairs of neighbours, or the test says nothing.
const ENOUGH_PAIRS: f64 = 20.0;
/// A column is reported if it leaves less than this share of the differences between targets.
const UNEXPLAINED: f64 = 0.02;

pub fn notices(codebook: &Codebook, table: &Table) -> Result<Vec<String>> {
    let (codes, truths) = Binding::with_target(codebook, table)?.sample(SAMPLE_ROWS)?;
    let (by_chance, classes) = difference_by_chance(&truths);
    // Without this, ties would stay in the file's order, which may be that of the target.
    let in_random_order = shuffled(truths.len(), Key::default());
    let mut notices = Vec::new();
    for (at, feature) in codebook.features.iter().enumerate() {
        let code = |row: usize| codes[row * codebook.features.len() + at];
        let mut rows: Vec<_> =
            in_random_order.iter().map(|&row| (code(row), truths[row])).collect();
        rows.sort_by(|one, other| one.0.total_cmp(&other.0));
        let is_ordered = feature.categories().is_none();
        let pairs = rows.windows(2).filter(|pair| is_ordered || pair[0].0 == pair[1].0);
        let differences: Vec<_> = pairs.map(|pair| difference(pair[0].1, pair[1].1)).collect();
        // Even a perfect order has a jump from each class to the next.
        let jumps = if is_ordered { classes.saturating_sub(1) } else { 0 };
        let expected = by_chance * differences.len() as f64;
        let parted = if classes > 0 { expected } else { differences.len() as f64 };
        if parted >= ENOUGH_PAIRS + 2.0 * jumps as f64
            && 2 * differences.len() >= rows.len()
            && differences.iter().sum::<f64>() - (jumps as f64) < UNEXPLAINED * expected
        {
            notices.push(format!(
                "column {}: alone it gives the target away; if it will not be known when you \
                 predict, use the option `drop`",
                quoted(&feature.name)
            ));
        }
    }
    notices.dedup();
    Ok(notices)
}

fn difference(one: Truth, other: Truth) -> f64 {
    match (one, other) {
        (Truth::Amount(one), Truth::Amount(other)) => (one - other).powi(2),
        _ => f64::from(one != other),
    }
}

/// Returns the mean difference between any two targets, and the number of classes among them.
fn difference_by_chance(truths: &[Truth]) -> (f64, usize) {
    let mut amounts = Vec::new();
    let mut class_sizes = HashMap::<_, usize>::new();
    for &truth in truths {
        match truth {
            Truth::Amount(amount) => amounts.push(amount),
            Truth::Class(class) => *class_sizes.entry(class).or_default() += 1,
            Truth::UnseenClass => {}
        }
    }
    let rows = truths.len() as f64;
    if amounts.is_empty() {
        let equal_pairs: usize = class_sizes.values().map(|size| size * size).sum();
        return (1.0 - equal_pairs as f64 / (rows * rows), class_sizes.len());
    }
    let mean = amounts.iter().sum::<f64>() / rows;
    (2.0 * amounts.iter().map(|amount| (amount - mean).powi(2)).sum::<f64>() / rows, 0)
}
