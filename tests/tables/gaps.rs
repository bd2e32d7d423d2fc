//! These tests tell cells that lack a value from cells that only look so.

use gemmnet::Network;
use gemmnet::table::{Encoder, Kind, Schema, Table, TableModel};

use crate::tables::{assert_fails, assert_notice, column, fit, fit_with, inputs_of, lines};

/// Returns a model with first weights, after it has been saved and loaded.
fn reloaded(encoder: Encoder) -> TableModel {
    let network = Network::mlp(&[encoder.inputs(), encoder.outputs()]).build().unwrap();
    let model = TableModel::new(encoder, network).unwrap();
    TableModel::from_bytes(&model.network().to_bytes().unwrap()).unwrap()
}

/// Returns the columns that a model names in a record whose column `x` has this cell.
fn unseen(model: &TableModel, cell: &str) -> Vec<String> {
    model.predict_record([("x", cell)]).unwrap().unseen().to_vec()
}

/// Returns a table whose target `y` runs through these classes.
fn with_classes(classes: &[&str]) -> String {
    lines("x,y", 60, |row| format!("{},{}", row % 7, classes[row % classes.len()]))
}

#[test]
fn an_empty_cell_is_named_only_where_training_saw_none() {
    let sorts: [fn(usize) -> String; 4] = [
        |row| format!("{}.5", row % 17),
        |row| ["red", "green", "blue"][row % 3].to_owned(),
        |row| format!("2024-{:02}-{:02}", 1 + row % 12, 1 + row % 28),
        |row| format!("{} {}", 1 + row, ["kg", "lb"][row % 2]),
    ];
    for cell in sorts {
        let always_filled = reloaded(fit(&column(60, cell)).unwrap());
        let with_gap = |row| if row == 7 { String::new() } else { cell(row) };
        let once_empty = reloaded(fit(&column(60, with_gap)).unwrap());
        for gap in ["", "NA"] {
            assert_eq!(unseen(&always_filled, gap), ["x"], "{}", cell(0));
            assert_eq!(unseen(&once_empty, gap), [""; 0], "{}", cell(0));
        }
        let rows = Table::parse(format!("x,z\n{},0\n,0\n{},0\n", cell(0), cell(1))).unwrap();
        let predictions = always_filled.predict(&rows).unwrap();
        let named: Vec<_> = predictions.iter().map(|row| row.unseen().len()).collect();
        assert_eq!(named, [0, 1, 0], "{}", cell(0));
    }
}

#[test]
fn a_marker_that_is_spelled_like_the_classes_needs_a_decision() {
    for classes in [
        &["NA", "CA", "CL", "MG"][..],
        &["Na", "K", "Ca"],
        &["NA", "EMEA", "APAC"],
        &["nan", "eng", "fra"],
        &["?", ".", "!"],
    ] {
        let text = with_classes(classes);
        let marker = classes[0];
        let parts = ["line 2, column `y`", marker, "`not_missing`", "`missing`"];
        assert_fails(fit(&text), &parts);
        assert_fails(fit_with(&Schema::new("y").categorical("y"), &text), &parts);

        let as_class = fit_with(&Schema::new("y").not_missing(marker), &text).unwrap();
        assert_eq!(as_class.outputs(), classes.len());
        let as_gap = fit_with(&Schema::new("y").missing(marker), &text).unwrap();
        assert_eq!(as_gap.outputs(), classes.len() - 1);
    }
}

#[test]
fn a_marker_that_is_unlike_the_classes_skips_its_rows_and_is_named() {
    for classes in [
        ["NA", "MALE", "FEMALE"],
        ["NA", "M", "F"],
        ["NA", "YES", "NO"],
        ["NA", "10", "20"],
        ["?", "a", "b"],
    ] {
        let encoder = fit(&with_classes(&classes)).unwrap();
        assert_eq!(encoder.outputs(), 2);
        assert_notice(&encoder, &["skips 20 rows", classes[0], "`not_missing`"]);
    }
    assert_fails(fit(&with_classes(&["Na", "K"])), &["`Na`", "`not_missing`"]);
}

#[test]
fn a_marker_that_is_a_class_is_still_a_gap_among_measurements() {
    let size = |row: usize| if row == 3 { "NA".to_owned() } else { format!("{row}.5") };
    let text = lines("x,y", 60, |row| format!("{},{}", size(row), ["NA", "EU"][row % 2]));
    let model = reloaded(fit_with(&Schema::new("y").not_missing("NA"), &text).unwrap());
    assert_eq!(model.encoder().classes().unwrap(), ["EU", "NA"]);
    assert_eq!(inputs_of(model.encoder(), "NA").unwrap(), [0.0, 1.0]);
}

#[test]
fn a_unit_without_a_number_is_a_missing_value() {
    let spellings: [fn(&str) -> String; 4] = [
        |number| format!("{number} kg"),
        |number| format!("{number}cm"),
        |number| format!("{number}%"),
        |number| format!("${number}"),
    ];
    for spell in spellings {
        for (gap, period) in [("", 50), ("", 3), ("nan", 50)] {
            let table = |gap: &str| {
                column(100, |row| match row % period {
                    0 => gap.to_owned(),
                    _ => spell(&(20 + row * 37 % 61).to_string()),
                })
            };
            let encoder = fit(&table(&spell(gap))).unwrap();
            let expected = fit(&table("")).unwrap();
            assert_eq!(encoder.report().to_string(), expected.report().to_string());
            assert_eq!(inputs_of(&encoder, &spell(gap)).unwrap(), [0.0, 1.0]);
        }
    }
}

#[test]
fn a_unit_without_a_number_is_missing_in_a_target_and_in_new_rows() {
    let mass = |row: usize| if row == 5 { "kg".to_owned() } else { format!("{} kg", 1 + row % 4) };
    let text = lines("x,y", 40, |row| format!("{row}.5 m,{}", mass(row)));
    let encoder = fit(&text).unwrap();
    assert_eq!(encoder.classes(), None);
    assert_notice(&encoder, &["skips 1 row"]);
    assert_eq!(encoder.dataset(&Table::parse(text).unwrap()).unwrap().rows(), 39);

    let model = reloaded(encoder);
    assert_eq!(unseen(&model, "m"), ["x"]);
    assert_fails(model.predict_record([("x", "ft")]), &["`ft`", "in `m`"]);
}

#[test]
fn a_unit_without_a_number_hides_no_slip_and_no_category() {
    let with_slip = column(100, |row| match row {
        2 => "kg".to_owned(),
        9 => "heavy".to_owned(),
        _ => format!("{row} kg"),
    });
    assert_fails(fit(&with_slip), &["line 11", "`heavy`"]);

    for sizes in [&["XL", "2XL", "3XL"][..], &["XL", "2XL", "S", "M"]] {
        let encoder = fit(&column(60, |row| sizes[row % sizes.len()].to_owned())).unwrap();
        assert_eq!(encoder.report().kind("x"), Some(Kind::Categorical));
        assert_eq!(encoder.inputs(), sizes.len());
    }
}
