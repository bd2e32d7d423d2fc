//! Finding columns by name.

use std::collections::HashMap;

use super::text::{listed, name_key, quoted};

/// The columns of a file or a record.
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

    /// The columns with exactly this name or, if there are none, with another spelling of it.
    pub fn all(&self, name: &str) -> Result<Vec<usize>, String> {
        let Some(alike) = self.by_key.get(&name_key(name)) else {
            let known = listed(self.names, 30);
            return Err(format!("there is no column named {}; there are: {known}", quoted(name)));
        };
        let exact: Vec<_> = alike.iter().copied().filter(|&at| self.names[at] == name).collect();
        Ok(if exact.is_empty() { alike.clone() } else { exact })
    }

    pub fn one(&self, name: &str) -> Result<usize, String> {
        let columns = self.all(name)?;
        match columns[..] {
            [first, second, ..] => Err(format!(
                "columns {} and {} are both named {}; rename one",
                first + 1,
                second + 1,
                quoted(name)
            )),
            _ => Ok(columns[0]),
        }
    }

    /// A column of its own for each name, so that `x` cannot stand in for `X` as well.
    pub fn each<'n>(&self, names: impl Iterator<Item = &'n str>) -> Result<Vec<usize>, String> {
        let mut takers = HashMap::new();
        let find = |name| {
            let column = self.one(name)?;
            match takers.insert(column, name) {
                Some(other) => Err(format!(
                    "{} and {} need a column each, and only {} matches them",
                    quoted(other),
                    quoted(name),
                    quoted(&self.names[column])
                )),
                None => Ok(column),
            }
        };
        names.map(find).collect()
    }
}
