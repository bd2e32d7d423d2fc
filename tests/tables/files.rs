//! These tests keep tables and models on disk.

use std::fs;

use gemmnet::Network;
use gemmnet::table::{Format, Schema, Table, TableModel};
use tempfile::tempdir;

use crate::tables::{assert_fails, fit, lines};

#[test]
fn a_saved_model_reads_rows_as_it_did_in_training() {
    let text = lines("size;town;y", 60, |row| {
        let size = if row % 7 == 0 { "-200".to_owned() } else { format!("{},1 kg", row % 9) };
        format!("{size};{};{}", ["Paris", "Malmö", "NA"][row % 3], 1e6 + (row % 9) as f64)
    });
    let table = Table::parse(text).unwrap();
    let schema = Schema::new("y").missing("-200").not_missing("NA");
    let model = TableModel::fit(&schema, &table, 0).unwrap();
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    model.save(&path).unwrap();
    for loaded in [TableModel::load(&path), TableModel::from_bytes(&fs::read(&path).unwrap())] {
        let loaded = loaded.unwrap();
        assert_eq!(loaded.predict(&table).unwrap(), model.predict(&table).unwrap());
        assert_eq!(loaded.encoder().report().to_string(), model.encoder().report().to_string());
    }
}

#[test]
fn a_bare_network_is_not_taken_for_a_table_model() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("bare.safetensors");
    Network::mlp(&[2, 2]).build().unwrap().save(&path).unwrap();
    assert_fails(TableModel::load(&path), &["bare.safetensors", "no table encoder"]);
}

#[test]
fn a_file_that_is_absent_or_has_changed_is_named() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("sales.csv");
    assert_fails(Table::open(&path), &["sales.csv"]);
    fs::write(&path, "x\n1\n").unwrap();
    let table = Format::new().open(&path).unwrap();
    fs::write(&path, "x\n1\n2\n").unwrap();
    assert_fails(fit("x,y\n1,a\n2,b\n").unwrap().transform(&table), &["sales.csv", "changed"]);
}

#[test]
fn a_model_of_the_first_release_keeps_its_columns_and_predictions() {
    let model =
        TableModel::from_bytes(include_bytes!("fixtures/release-0.1.0/model.safetensors")).unwrap();
    let names =
        ["garden=False", "garden=True", "size", "size is missing", "zip=02134", "zip=94110"];
    assert_eq!(model.encoder().input_names(), names);
    let table = Table::parse(include_str!("fixtures/release-0.1.0/rows.csv")).unwrap();
    let predictions = model.predict(&table).unwrap();
    let expected: Vec<_> =
        include_str!("fixtures/release-0.1.0/predictions.csv").lines().skip(1).collect();
    assert_eq!(predictions.len(), expected.len());
    for (prediction, expected) in predictions.iter().zip(expected) {
        let expected: f64 = expected.parse().unwrap();
        approx::assert_relative_eq!(prediction.value().unwrap(), expected, max_relative = 1e-5);
    }
    assert_eq!(predictions[3].unseen(), ["garden", "zip"]);
    assert_eq!(predictions[4].out_of_range(), ["size"]);
}
