//! The prefixes and the numbers in the names of a builder's layers.

use std::collections::{HashMap, HashSet};

/// The scope that a builder is in, and what each scope holds so far.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    /// What the names of new layers start with. It is empty, or ends in a dot.
    prefix: String,
    /// The names of the layers and the scopes directly within the scope of each prefix.
    children: HashMap<String, HashSet<String>>,
}

impl Scopes {
    /// Opens a scope within the present one, and returns what [`leave`](Self::leave) takes.
    pub fn enter(&mut self, name: &str) -> String {
        let full_name = self.full_name(name);
        self.note(&full_name);
        std::mem::replace(&mut self.prefix, full_name + ".")
    }

    pub fn leave(&mut self, outer: String) {
        self.prefix = outer;
    }

    pub fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Counts the layer or the scope of this full name towards the present scope, if there is one.
    pub fn note(&mut self, full_name: &str) {
        let Some(name) = full_name.strip_prefix(&self.prefix).filter(|_| self.is_open()) else {
            return;
        };
        let child = name.split_once('.').map_or(name, |(first, _)| first);
        self.children.entry(self.prefix.clone()).or_default().insert(child.to_owned());
    }

    /// Returns the number of the present scope's next layer, unless no scope is open.
    pub fn next_number(&self) -> Option<usize> {
        let Some(children) = self.children.get(&self.prefix) else {
            return self.is_open().then_some(0);
        };
        (children.len()..).find(|number| !children.contains(&number.to_string()))
    }

    fn is_open(&self) -> bool {
        !self.prefix.is_empty()
    }
}
