//! A schema holds what the user says about a table's columns.

use super::read::missing::Missing;

/// A task says what a model predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// The model predicts one of the classes that the training rows hold.
    Classify,
    /// The model predicts a number.
    Regress,
}

/// A schema names the target column, and whatever else should not be left to the data.
///
/// Names match in any letter case, with or without spaces and underscores. Where two calls name
/// one column, the later one counts.
///
/// ```
/// use gemmnet::table::{Schema, Task};
///
/// let schema = Schema::new("price").task(Task::Regress).drop("agent").categorical("zip").missing("-200");
/// ```
#[derive(Clone, Debug)]
pub struct Schema {
    pub(super) target: String,
    pub(super) task: Option<Task>,
    pub(super) orders: Vec<(String, Order)>,
    pub(super) missing: Missing,
    pub(super) exact_spelling: bool,
}

/// An order says how the user wants a column read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Drop,
    Numeric,
    Categorical,
}

impl Schema {
    /// Predicts the column `target` from all the others that are of use.
    pub fn new(target: impl Into<String>) -> Self {
        let target = target.into();
        let missing = Missing::usual();
        Self { target, task: None, orders: Vec::new(), missing, exact_spelling: false }
    }

    /// Sets the task. Otherwise the target holds classes if it is text, two whole numbers, or up to
    /// 32 whole numbers that count up from 0 or 1 or stand in a column named as a class or label.
    pub fn task(self, task: Task) -> Self {
        Self { task: Some(task), ..self }
    }

    /// Leaves a column out.
    pub fn drop(self, column: impl Into<String>) -> Self {
        self.order(column.into(), Order::Drop)
    }

    /// Reads a column as numbers, even if it looks like identifiers or dates.
    pub fn numeric(self, column: impl Into<String>) -> Self {
        self.order(column.into(), Order::Numeric)
    }

    /// Reads a column as categories, even if it holds numbers or many different values.
    pub fn categorical(self, column: impl Into<String>) -> Self {
        self.order(column.into(), Order::Categorical)
    }

    /// Adds a word or number that stands for a missing value, in any column. An empty cell,
    /// `NA`, `N/A`, `#N/A`, `NaN`, `null` and `?` already do, in any letter case.
    ///
    /// Where one of those looks like the target's classes, training asks for this call or for
    /// [`not_missing`](Self::not_missing).
    pub fn missing(mut self, marker: &str) -> Self {
        self.missing.add(marker);
        self
    }

    /// Makes one of the usual markers an ordinary value, such as `NA` for North America. In a
    /// column of measurements it still stands for a missing value.
    pub fn not_missing(mut self, marker: &str) -> Self {
        self.missing.remove(marker);
        self
    }

    /// Keeps apart categories and classes that differ only in spelling, such as `a` and `A`.
    pub fn exact_spelling(self) -> Self {
        Self { exact_spelling: true, ..self }
    }

    fn order(mut self, column: String, order: Order) -> Self {
        self.orders.push((column, order));
        self
    }
}
