//! Each stated limit is tried from both sides.

use gemmnet::table::{Kind, Schema, Table, TableModel};

use crate::tables::{assert_fails, assert_notice, fit, fit_with, lines};

fn categories(count: usize) -> String {
    lines("c,x,y", 3 * count, |row| format!("c{},{},{}", row % count, row % 7, row % 2))
}

#[test]
fn over_a_thousand_categories_must_be_asked_for() {
    assert_eq!(fit(&categories(1000)).unwrap().inputs(), 1001);
    let encoder = fit(&categories(1001)).unwrap();
    assert_eq!(encoder.report().kind("c"), Some(Kind::LeftOut));
    assert_notice(&encoder, &["1000", "`categorical`"]);
}

#[test]
fn over_ten_thousand_categories_are_refused() {
    let schema = Schema::new("y").categorical("c");
    assert_eq!(fit_with(&schema, &categories(10_000)).unwrap().inputs(), 10_001);
    for text in [categories(10_001), categories(10_001).replace("\nc", "\n")] {
        assert_fails(fit_with(&schema, &text), &["`c`", "10000"]);
    }
}

/// Returns the target and so many columns named `c0`, `c1` and so on, which hold the row's number.
fn wide(columns: usize, rows: usize) -> String {
    let header: String = (0..columns).map(|column| format!(",c{column}")).collect();
    lines(&format!("y{header}"), rows, |row| {
        format!("{}{}", row % 2, format!(",{row}").repeat(columns))
    })
}

#[test]
fn columns_are_limited() {
    assert_eq!(fit(&wide(99_999, 2)).unwrap().inputs(), 99_999);
    assert_fails(Table::parse(wide(100_000, 2)), &["100001 columns", "limit"]);
}

#[test]
fn inputs_are_limited() {
    let schema =
        (0..21).map(|column| format!("c{column}")).fold(Schema::new("y"), Schema::categorical);
    assert_fails(fit_with(&schema, &wide(21, 10_000)), &["210000 inputs", "limit"]);
}

#[test]
fn the_length_of_a_row_is_limited() {
    assert_fails(Table::parse("x".repeat(17 << 20)), &["line 1", "16 MiB"]);
}

#[test]
fn an_embedding_has_at_most_a_hundred_thousand_categories() {
    let text = lines("c,y", 100_001, |row| format!("c{row},{}", row % 2));
    let schema = Schema::new("y").categorical("c");
    let table = Table::parse(text).unwrap();
    assert_fails(TableModel::fit(&schema, &table, 0), &["`c`", "100000"]);
}

#[test]
fn importance_ranks_at_most_a_thousand_columns() {
    let rank = |columns| {
        let encoder = fit(&wide(columns, 2))?;
        let network = gemmnet::Network::mlp(&[encoder.inputs(), encoder.outputs()]).build()?;
        TableModel::new(encoder, network)?.importance(&Table::parse(wide(columns, 2))?, 0)
    };
    assert_eq!(rank(1000).unwrap().len(), 1000);
    assert_fails(rank(1001), &["at most 1000"]);
}
