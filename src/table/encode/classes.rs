//! A column's classes without an encoder, for models that read their inputs in another way.

use super::categories::ManyCategories;
use super::fitter::Fitter;
use super::variable::{Coding, Variable};
use super::vocabulary::Vocabulary;
use crate::error::Result;
use crate::table::infer::columns::Columns;
use crate::table::read::Table;
use crate::table::read::missing::Missing;
use crate::table::schema::{Schema, Task};

/// The classes of one column, read as a [`TableModel`](crate::table::TableModel) reads its target. Use them
/// to label texts or pictures.
///
/// ```
/// use gemmnet::table::{Classes, Schema, Table};
///
/// let table = Table::parse("text,mood\nfine,good\nlovely,Good\nnice,good\ncold,bad\nso so,\n")?;
/// let classes = Classes::fit(&Schema::new("mood"), &table)?;
/// assert_eq!(classes.names(), ["bad", "good"]);
/// let labels = classes.labels(&table)?;
/// assert_eq!(labels[1].as_deref(), Some("good"));
/// assert_eq!(labels[4], None);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classes {
    column: String,
    vocabulary: Vocabulary,
    missing: Missing,
    notices: Vec<String>,
}

impl Classes {
    /// Finds the classes of the schema's target in the rows of `train`. Other columns play no part.
    pub fn fit(schema: &Schema, train: &Table) -> Result<Self> {
        let schema = schema.clone().task(Task::Classify);
        let mut columns = Columns::new(&schema, train)?;
        columns.drop_all_but_target();
        let target = columns.target;
        let mut fitter = Fitter::new(columns, ManyCategories::OneHot)?;
        let variable = fitter.variables(target).pop();
        // The table has its own notices, which the report lists first.
        let notices = fitter.findings()?.notices.split_off(train.notices().len());
        let Some(Variable { name, coding: Coding::Categorical(vocabulary), .. }) = variable else {
            unreachable!("a target of classes without a problem has categories");
        };
        Ok(Self { column: name, vocabulary, missing: schema.missing, notices })
    }

    /// Returns each class under its commonest spelling.
    pub fn names(&self) -> &[String] {
        self.vocabulary.names()
    }

    /// Returns the guesses made in reading the column, each with the option that overrules it.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Returns the place among the [`names`](Self::names) of the class that a text spells.
    pub fn find(&self, text: &str) -> Option<usize> {
        self.vocabulary.find(text)
    }

    /// Returns the name of each row's class, or `None` for a missing value. A class that no training
    /// row had keeps its spelling.
    pub fn labels(&self, table: &Table) -> Result<Vec<Option<String>>> {
        let column = table.column_named(&self.column)?;
        let mut labels = Vec::with_capacity(table.rows());
        table.scan(|record| {
            let cell = table.cell(record, column, &self.missing);
            labels.push(cell.map(|cell| self.name_of(cell.text).to_owned()));
            Ok(())
        })?;
        Ok(labels)
    }

    fn name_of<'a>(&'a self, text: &'a str) -> &'a str {
        self.find(text).map_or(text, |class| &self.names()[class])
    }
}
