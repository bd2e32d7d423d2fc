//! Finds columns by name.

use std::collections::HashMap;

use crate::table::text::{listed, name_key, quoted};

/// These are the names of the columns of a file or a record.
pub struct Names<'a> {
    names: &'a [String],
    by_key: HashMap<String, Vec<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for (column, name) in names.iter().enumerate() {
            by_key.entry(name_key(name)).or_default().push(column);
        }
        Self { names, by_key }
    }

    /// Returns the columns with exactly this name or, if there are none, with another spelling.
    pub fn all(&self, name: &str) -> Vec<usize> {
        let alike = self.by_key.get(&name_key(name)).cloned().unwrap_or_default();
        let exact: Vec<_> = alike.iter().copied().filter(|&at| self.names[at] == name).collect();
        if exact.is_empty() { alike } else { exact }
    }

    /// Fails with all of these names that no column has.
    pub fn require<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<(), String> {
        let mut lacking: Vec<_> =
            names.filter(|name| !self.by_key.contains_key(&name_key(name))).collect();
        lacking.dedup();
        if lacking.is_empty() { Ok(()) } else { Err(self.lack(&lacking)) }
    }

    fn lack(&self, lacking: &[&str]) -> String {
        format!(
            "there is no column named {}; there are: {}",
            listed(lacking, 30),
            listed(self.names, 30)
        )
    }

    pub fn one(&self, name: &str) -> Result<usize, String> {
        let columns = self.all(name);
        match columns[..] {
            [first, second, ..] => Err(format!(
                "columns {} and {} are both named {}; rename one",
                first + 1,
                second + 1,
                quoted(name)
            )),
            [column] => Ok(column),
            [] => Err(self.lack(&[name])),
        }
    }

    /// Finds a column of its own for each name, so that `x` cannot stand in for `X` as well.
    pub fn each<'n>(
        &self,
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> Result<Vec<usize>, String> {
        self.require(names.clone())?;
        let mut takers = HashMap::new();
        let find = |name| {
            let column = self.one(name)?;
            match takers.insert(column, name) {
                Some(other) if other != name => Err(format!(
                    "{} and {} need a column each, and only {} matches them",
                    quoted(other),
                    quoted(name),
                    quoted(&self.names[column])
                )),
                _ => Ok(column),
            }
        };
        names.map(find).collect()
    }
}
