//! Labelled texts, from a CSV file with a header and those two columns.

use std::path::Path;

use gemmnet::Result;
use gemmnet::table::Format;

pub struct Row {
    pub text: String,
    pub label: String,
}

/// Returns the rows in the order of their texts' checksums, which mixes the labels of a sorted file.
pub fn read(path: &Path) -> Result<Vec<Row>> {
    let table = Format::new().open(path)?;
    let [texts, labels] = table.columns() else {
        let problem = "expected a column of texts and one of labels";
        return Err(gemmnet::Error::other(format!("{}: {problem}", path.display())));
    };
    let cells = table.texts(texts)?.into_iter().zip(table.texts(labels)?);
    let mut rows: Vec<_> = cells.map(|(text, label)| Row { text, label }).collect();
    rows.sort_by_cached_key(|row| crc32fast::hash(row.text.as_bytes()));
    Ok(rows)
}
