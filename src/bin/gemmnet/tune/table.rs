//! Reads labelled texts and pairs from tables, as `table train` reads its files.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;
use gemmnet::table::{Classes, Format, Schema, Table};
use gemmnet::tasks::Labelled;
use gemmnet::{Error, Result};

use super::data::{NEGATIVES_UNUSED, Pair};
use crate::io::stderr::notify_about;
use crate::io::wrong;
use crate::table::flags::{Reading, Spelling};

/// sentence-transformers' data sets give these names to the two texts of a pair.
const PAIR_COLUMNS: [&str; 2] = ["anchor", "positive"];

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Options for a CSV file")]
pub struct TextFlags {
    /// The column of texts [default: the wordier of two columns, or `text`]
    #[arg(long, value_name = "COLUMN")]
    text: Option<String>,
    /// The column of labels [default: the other of two columns, or `label`]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Reads two columns as texts that belong together [default: if they are `anchor` and `positive`]
    #[arg(long, conflicts_with_all = ["text", "label"])]
    pairs: bool,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reading: Reading,
}

/// A layout is what the training file shows about every file of texts in a run.
pub struct Layout {
    format: Format,
    pub text_column: String,
    pub label_column: String,
    classes: Classes,
}

impl TextFlags {
    pub fn open(&self, path: &Path) -> Result<Table> {
        self.format().open(path)
    }

    /// Returns the pairs of the training file, if it holds pairs.
    pub fn pairs(&self, path: &Path, table: &Table) -> Result<Option<Vec<Pair>>> {
        let has = |name: &str| table.columns().iter().any(|own| own.eq_ignore_ascii_case(name));
        let names_columns = self.text.is_some() || self.label.is_some();
        let columns = match table.columns() {
            _ if PAIR_COLUMNS.into_iter().all(has) && !names_columns => PAIR_COLUMNS,
            _ if !self.pairs => return Ok(None),
            [first, second] => [&**first, &**second],
            _ => return Err(wrong(path, "--pairs needs two columns, or `anchor` and `positive`")),
        };
        table.notices().iter().for_each(|notice| notify_about(path, notice));
        if has("negative") {
            notify_about(path, NEGATIVES_UNUSED);
        }
        let rows = table.texts(columns[0])?.into_iter().zip(table.texts(columns[1])?);
        let pairs: Vec<_> =
            rows.filter(|(first, second)| !first.is_empty() && !second.is_empty()).collect();
        if let skipped @ 1.. = table.rows() - pairs.len() {
            notify_about(path, &format!("{skipped} of the rows lack a text and are skipped"));
        }
        Ok(Some(pairs))
    }

    /// Returns the layout of the training file, and its examples.
    pub fn labelled(&self, path: &Path, mut table: Table) -> Result<(Layout, Labelled)> {
        let format = self.format();
        let mut layout = self.layout(&table, format.clone())?;
        if self.takes_data_for_header(&layout) {
            let label = &layout.label_column;
            notify_about(
                path,
                &format!(
                    "the first row has the class {label:?} and is read as data; \
                 with --label {label:?} it is the header"
                ),
            );
            let format = format.no_header();
            table = format.open(path)?;
            layout = self.layout(&table, format)?;
        }
        for notice in table.notices().iter().chain(layout.classes.notices()) {
            notify_about(path, notice);
        }
        let examples = layout.examples(&table)?;
        if examples.labels().len() == examples.count() {
            let column = &layout.label_column;
            let problem =
                format!("no label in `{column}` comes twice; for pairs of texts, add --pairs");
            return Err(wrong(path, problem));
        }
        Ok((layout, examples))
    }

    fn format(&self) -> Format {
        self.reading.applied_to(Format::new())
    }

    /// Nothing but the labels can show that a file lacks a header, if the user names no column.
    fn takes_data_for_header(&self, layout: &Layout) -> bool {
        let is_told = self.reading.no_header || self.text.is_some() || self.label.is_some();
        !is_told && layout.classes.find(&layout.label_column).is_some()
    }

    fn layout(&self, table: &Table, format: Format) -> Result<Layout> {
        let (text_column, label_column) = self.columns(table)?;
        let schema = self.spelling.applied_to(Schema::new(&label_column));
        // Looking the column up first adds the flags to the error.
        cells(table, &label_column)?;
        let classes = Classes::fit(&schema, table)?;
        Ok(Layout { format, text_column, label_column, classes })
    }

    /// Returns the names of the columns of texts and of labels. Unless the user names them, the
    /// wordier of just two holds the texts, and among more they are called `text` and `label`.
    fn columns(&self, table: &Table) -> Result<(String, String)> {
        let (text, label) = match table.columns() {
            [first, second] if self.has_text_first(table, first, second)? => (&**first, &**second),
            [first, second] => (&**second, &**first),
            _ => ("text", "label"),
        };
        let text = self.text.as_deref().unwrap_or(text);
        let label = self.label.as_deref().unwrap_or(label);
        Ok((text.to_owned(), label.to_owned()))
    }

    fn has_text_first(&self, table: &Table, first: &str, second: &str) -> Result<bool> {
        // Labels repeat, so each counts once.
        let size = |name| -> Result<usize> {
            Ok(BTreeSet::from_iter(table.texts(name)?).iter().map(String::len).sum())
        };
        Ok(match (&self.text, &self.label) {
            (Some(text), _) => text.eq_ignore_ascii_case(first),
            (_, Some(label)) => !label.eq_ignore_ascii_case(first),
            _ => size(first)? >= size(second)?,
        })
    }
}

impl Layout {
    /// Reads another file like the training file.
    pub fn read(&self, path: &Path) -> Result<Labelled> {
        let table = self.format.open(path)?;
        table.notices().iter().for_each(|notice| notify_about(path, notice));
        let found = self.examples(&table)?;
        if let skipped @ 1.. = table.rows() - found.count() {
            notify_about(path, &format!("{skipped} of the rows have no label and are skipped"));
        }
        Ok(found)
    }

    /// Returns the rows that have a label.
    fn examples(&self, table: &Table) -> Result<Labelled> {
        let texts = cells(table, &self.text_column)?;
        let rows = texts.into_iter().zip(self.classes.labels(table)?);
        let (texts, labels): (Vec<_>, Vec<_>) =
            rows.filter_map(|(text, label)| Some((text, label?))).unzip();
        Labelled::texts(&texts, &labels)
    }
}

fn cells(table: &Table, column: &str) -> Result<Vec<String>> {
    let cure = |error| Error::other(format!("{error}; choose with --text and --label"));
    table.texts(column).map_err(cure)
}
