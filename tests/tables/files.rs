//! Tables and models on disk.

use std::fs;

use gemmnet::Network;
use gemmnet::table::{Format, Schema, Table, TableModel};
use tempfile::tempdir;

use crate::{assert_fails, fit, lines};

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
