//! These tests train, score and predict.

use std::collections::HashMap;
use std::sync::LazyLock;

use approx::assert_abs_diff_eq;
use gemmnet::loss::{BinaryCrossEntropy, Mse};
use gemmnet::optim::Adam;
use gemmnet::table::{Encoder, Format, Schema, Score, Table, TableModel};
use gemmnet::{Network, Trainer};

use crate::tables::{PENGUINS, assert_fails, fit, lines};

static TRAINED: LazyLock<(TableModel, Table)> = LazyLock::new(|| {
    let (train, held_out) = Table::parse(PENGUINS).unwrap().split(0.2, 1).unwrap();
    (TableModel::fit(&Schema::new("species"), &train, 1).unwrap(), held_out)
});

fn first_penguin() -> HashMap<&'static str, &'static str> {
    let mut lines = PENGUINS.lines().map(|line| line.split(','));
    lines.next().unwrap().zip(lines.next().unwrap()).collect()
}

/// Returns a model with first weights, which is enough where only the plumbing matters.
fn untrained(encoder: Encoder) -> TableModel {
    let network = Network::mlp(&[encoder.inputs(), encoder.outputs()]).build().unwrap();
    TableModel::new(encoder, network).unwrap()
}

#[test]
fn penguins_are_told_apart_and_the_score_counts_the_right_answers() {
    let (model, held_out) = &*TRAINED;
    let file: Vec<_> = PENGUINS.lines().collect();
    let predictions = model.predict(held_out).unwrap();
    let right = predictions.iter().filter(|prediction| {
        file[prediction.line().unwrap() as usize - 1].starts_with(prediction.class().unwrap())
    });
    let accuracy = right.count() as f64 / 69.0;
    assert!(accuracy > 0.95, "{accuracy}");
    assert_eq!(model.evaluate(held_out).unwrap(), Score::Accuracy(accuracy));
}

#[test]
fn a_record_gets_the_answer_of_its_row() {
    let model = &TRAINED.0;
    let rows = model.predict(&Table::parse(PENGUINS).unwrap()).unwrap();
    let record = model.predict_record(first_penguin()).unwrap();
    assert_eq!((rows.len(), record.class(), record.value()), (344, Some("Adelie"), None));
    assert_abs_diff_eq!(record.probabilities(), rows[0].probabilities(), epsilon = 1e-6);
    assert_abs_diff_eq!(record.probabilities().iter().sum::<f32>(), 1.0, epsilon = 1e-6);
}

#[test]
fn a_record_may_hold_a_new_category_but_not_lack_a_column() {
    let model = &TRAINED.0;
    let mut record = first_penguin();
    record.extend([("island", "Atlantis"), ("year", ""), ("colour", "black")]);
    let prediction = model.predict_record(&record).unwrap();
    assert_eq!(prediction.class(), Some("Adelie"));
    assert_eq!(prediction.unseen(), ["island", "year"]);
    record.insert("year", "1e300");
    assert_fails(model.predict_record(&record), &["column `year`", "too far"]);
    record.remove("year");
    assert_fails(model.predict_record(&record), &["no column named `year`"]);
}

#[test]
fn amounts_come_back_in_the_targets_unit() {
    let price = |row: usize| 1e9 + 1000.0 * (row % 20) as f64;
    let table =
        Table::parse(lines("x,y", 100, |row| format!("{},{}", row % 20, price(row)))).unwrap();
    let model = TableModel::fit(&Schema::new("y"), &table, 0).unwrap();
    let predictions = model.predict(&table).unwrap();
    let squares =
        predictions.iter().enumerate().map(|(row, p)| (p.value().unwrap() - price(row)).powi(2));
    let rmse = (squares.sum::<f64>() / 100.0).sqrt();
    assert!(rmse < 500.0, "{rmse}, where the targets' deviation is 5766");
    assert_abs_diff_eq!(model.evaluate(&table).unwrap().value(), rmse, epsilon = 1e-6);
    let again = TableModel::fit(&Schema::new("y"), &table, 0).unwrap();
    assert_eq!(again.predict(&table).unwrap(), predictions);
}

#[test]
fn a_user_brings_a_network_and_a_trainer() {
    let table =
        Table::parse(lines("x,y", 40, |row| ["left,no", "right,yes"][row % 2].into())).unwrap();
    let encoder = Encoder::fit(&Schema::new("y"), &table).unwrap();
    let data = encoder.dataset(&table).unwrap();
    let build = |outputs| Network::mlp(&[encoder.inputs(), outputs]).build().unwrap();

    let mut network = build(1);
    let mut trainer =
        Trainer::new(BinaryCrossEntropy::new(), Adam::new(0.1)).epochs(30).standardize();
    trainer.fit(&mut network, &data).unwrap();
    let model = TableModel::new(encoder.clone(), network).unwrap();
    assert_eq!(model.predict_record([("x", "right")]).unwrap().to_string(), "yes");
    // A class that training never saw counts as wrong, and a row without one does not count.
    let new = Table::parse("x,y\nleft,no\nleft,maybe\nright,\n").unwrap();
    assert_eq!(model.evaluate(&new).unwrap().to_string(), "accuracy: 50.00%");
    assert_fails(encoder.dataset(&new), &["line 3", "`maybe`"]);

    assert_fails(TableModel::new(encoder.clone(), build(3)), &["expected 2, found 3"]);
    let mut regressor = build(1);
    Trainer::new(Mse::new(), Adam::new(0.1)).fit(&mut regressor, &data).unwrap();
    assert_fails(TableModel::new(encoder, regressor), &["loss"]);
}

#[test]
fn without_a_header_the_target_may_be_there_or_not() {
    let train = Format::new().no_header().parse("a,1,10,\nb,3,30,\n").unwrap();
    let encoder = Encoder::fit(&Schema::new("1"), &train).unwrap();
    let transform = |text: &str| encoder.transform(&encoder.format().parse(text)?);
    for text in ["a,3,10", ",3,10", "3,10", "b,3,10,,"] {
        assert_eq!(transform(text).unwrap().as_slice().unwrap(), [1.0, -1.0], "{text}");
    }
    assert_fails(transform("3,10,"), &["may or may not"]);
    assert_fails(transform("a,3,10,4"), &["3 columns", "has 4"]);
    assert_fails(encoder.dataset(&encoder.format().parse("3,10").unwrap()), &["target"]);
}

#[test]
fn formulas_are_written_as_text_and_numbers_as_numbers() {
    let table = Table::parse("x,@y\n1,=1+1\n2,\"-2+3,4\"\n3,-1\n").unwrap();
    let encoder = Encoder::fit(&Schema::new("@y").categorical("x"), &table).unwrap();
    let mut network = untrained(encoder.clone()).network().clone();
    let mut trainer = Trainer::new(gemmnet::loss::CrossEntropy::new(), Adam::new(10.0)).epochs(5);
    trainer.fit(&mut network, &encoder.dataset(&table).unwrap()).unwrap();
    let model = TableModel::new(encoder, network).unwrap();
    let mut csv = Vec::new();
    model.write_csv(&model.predict(&table).unwrap(), &mut csv).unwrap();
    let expected = "'@y,probability\n'=1+1,1.0000\n\"'-2+3,4\",1.0000\n-1,1.0000\n";
    assert_eq!(String::from_utf8(csv).unwrap(), expected);
}

#[test]
fn a_table_without_rows_has_no_predictions_and_no_score() {
    let model = untrained(fit("x,y\n1,a\n2,b\n").unwrap());
    let empty = Table::parse("x,y\n").unwrap();
    assert_eq!(model.predict(&empty).unwrap(), []);
    assert_fails(model.evaluate(&empty), &["no row"]);
}

#[test]
fn a_small_error_keeps_its_digits() {
    let shown = [0.62134, 0.000_012_346].map(|error| Score::Rmse(error).to_string());
    assert_eq!(shown, ["RMSE: 0.6213", "RMSE: 0.00001235"]);
}

#[test]
fn a_table_large_enough_to_validate_on_may_have_a_class_of_one_row() {
    let row = |row: usize| match row {
        0 => "left,rare".to_owned(),
        _ => ["left,no", "right,yes"][row % 2].to_owned(),
    };
    let table = Table::parse(lines("x,y", 2000, row)).unwrap();
    let model = TableModel::fit(&Schema::new("y"), &table, 0).unwrap();
    assert_eq!(model.evaluate(&table).unwrap(), Score::Accuracy(1999.0 / 2000.0));
}
