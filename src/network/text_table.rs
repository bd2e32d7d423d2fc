//! Aligned columns of text.

use std::fmt;

/// Writes the first `left` columns flush left and the others flush right.
pub(super) fn write<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    left: usize,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    for row in &rows {
        let cell = |(column, (text, width)): (usize, (&String, usize))| match column < left {
            true => format!("{text:<width$}"),
            false => format!("{text:>width$}"),
        };
        let cells: Vec<_> = row.iter().zip(widths).enumerate().map(cell).collect();
        writeln!(f, "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// Such as `235,146`.
pub(super) fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
