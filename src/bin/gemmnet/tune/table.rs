//! Reads labelled texts from tables, as the `tabular` example reads its files.

use std::collections::BTreeSet;
use std::path::Path;

use clap::Args;
use gemmnet::table::{Classes, Format, Schema, Table};
use gemmnet::tasks::Labelled;
use gemmnet::{Error, Result};

use super::flags::{Reading, Spelling};

#[derive(Args)]
pub struct TextFlags {
    /// The column of texts [default: the wordier of two columns, or `text`]
    #[arg(long, value_name = "COLUMN")]
    text: Option<String>,
    /// The column of labels [default: the other of two columns, or `label`]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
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
    /// Returns the layout of the training file, and its examples.
    pub fn read(&self, path: &Path) -> Result<(Layout, Labelled)> {
        let format = self.reading.applied_to(Format::new());
        let mut table = format.open(path)?;
        let mut layout = self.layout(&table, format.clone())?;
        if self.takes_data_for_header(&layout) {
            let label = &layout.label_column;
            notify(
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
            notify(path, notice);
        }
        let examples = layout.examples(&table)?;
        Ok((layout, examples))
    }

    /// Nothing but the labels can show that a file lacks a header, if the user names no column.
    fn takes_data_for_header(&self, layout: &Layout) -> bool {
        let is_told = self.reading.no_header || self.text.is_some() || self.label.is_some();
        !is_told && layout.classes.find(&layout.label_column).is_some()
    }

    fn layout(&self, table: &Table, format: Format) -> Result<Layout> {
        let (text_column, label_column) = self.columns(table)?;
        let schema = self.spelling.applied_to(Schema::new(&label_column));
        // Looking the column up first adds this example's flags to the error.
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
        table.notices().iter().for_each(|notice| notify(path, notice));
        let found = self.examples(&table)?;
        if let skipped @ 1.. = table.rows() - found.count() {
            notify(path, &format!("{skipped} of the rows have no label and are skipped"));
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

fn notify(path: &Path, notice: &str) {
    eprintln!("notice: {}: {notice}", path.display());
}
