//! These tests check what the default model can learn, and what it tells about itself.

use approx::assert_abs_diff_eq;
use gemmnet::table::{Schema, Table, TableModel};

use crate::tables::{assert_fails, lines, noise};

/// Returns a model of the target `y` and the rows that it has not seen.
fn train(text: String) -> (TableModel, Table) {
    let (train, held_out) = Table::parse(text).unwrap().split(0.2, 0).unwrap();
    (TableModel::fit(&Schema::new("y"), &train, 0).unwrap(), held_out)
}

fn values(model: &TableModel, table: &Table) -> Vec<f64> {
    model.predict(table).unwrap().iter().map(|prediction| prediction.value().unwrap()).collect()
}

fn reloaded(model: &TableModel) -> TableModel {
    TableModel::from_bytes(&model.network().to_bytes().unwrap()).unwrap()
}

/// The target is `3 · strong + weak`, where each column is uniform between −1 and 1.
fn linear() -> String {
    lines("idle,strong,weak,y", 200, |row| {
        let [idle, strong, weak] = [0, 1, 2].map(|column| noise(3 * row + column));
        format!("{idle},{strong},{weak},{}", 3.0 * strong + weak)
    })
}

#[test]
fn a_weekly_pattern_and_a_trend_carry_over_into_the_future() {
    // The year 2024 began on a Monday.
    let days = [31, 29, 31, 30, 31]
        .into_iter()
        .zip(1..)
        .flat_map(|(days, month)| (1..=days).map(move |day| (month, day)));
    let days: Vec<_> = days.collect();
    let text = lines("date,y", days.len(), |row| {
        let (month, day) = days[row];
        let weekend = if row % 7 >= 5 { 80.0 } else { 0.0 };
        format!("{month}/{day}/2024,{}", weekend + 0.2 * row as f64 + noise(row))
    });
    let (past, future) = Table::parse(text).unwrap().split_by_time("date", 0.2).unwrap();
    let model = TableModel::fit(&Schema::new("y"), &past, 0).unwrap();
    let error = model.evaluate(&future).unwrap().value();
    assert!(error < 3.0, "{error}, where ignoring the trend alone would cost 15");
    assert_eq!(values(&reloaded(&model), &future), values(&model, &future));
}

#[test]
fn many_categories_get_an_embedding() {
    let (model, held_out) =
        train(lines("shop,y", 7_700, |row| format!("shop {},{}", row % 1100, noise(row % 1100))));
    assert_eq!(model.encoder().inputs(), 1);
    let error = model.evaluate(&held_out).unwrap().value();
    assert!(error < 0.1, "{error}, where the targets' deviation is 0.58");
    assert_eq!(values(&reloaded(&model), &held_out), values(&model, &held_out));
    let unseen = model.predict_record([("shop", "new")]).unwrap();
    assert_eq!(unseen.unseen(), ["shop"]);
    assert!(unseen.value().unwrap().abs() < 0.2, "{unseen}");
}

#[test]
fn bins_find_narrow_bands_in_a_large_table() {
    let text = lines("x,y", 3_000, |row| {
        let x = (500.0 * (1.0 + noise(row))) as usize;
        format!("{x},{}", ["out", "in"][usize::from(x % 200 < 20)])
    });
    let (model, held_out) = train(text);
    let accuracy = model.evaluate(&held_out).unwrap().value();
    assert!(accuracy > 0.99, "{accuracy}, where always saying `out` gets 0.9");
    assert_eq!(reloaded(&model).predict(&held_out).unwrap(), model.predict(&held_out).unwrap());
    let inputs = model.encoder().transform(&held_out).unwrap();
    assert_eq!(inputs.ncols(), model.encoder().input_names().len());
    assert_eq!(model.network().predict(&inputs).unwrap().dim(), (600, 2));
}

#[test]
fn an_ensemble_is_the_mean_of_its_seeds() {
    let table = Table::parse(linear()).unwrap();
    let schema = Schema::new("y");
    let ensemble = reloaded(&TableModel::fit_ensemble(&schema, &table, 2, 7).unwrap());
    let [one, other] =
        [7, 8].map(|seed| values(&TableModel::fit(&schema, &table, seed).unwrap(), &table));
    assert_ne!(one, other);
    let mean: Vec<_> = one.iter().zip(other).map(|(one, other)| (one + other) / 2.0).collect();
    assert_abs_diff_eq!(values(&ensemble, &table)[..], mean[..], epsilon = 1e-5);
    for members in [0, 101] {
        assert_fails(TableModel::fit_ensemble(&schema, &table, members, 0), &["from 1 to 100"]);
    }
}

#[test]
fn importance_is_the_error_that_shuffling_a_column_adds() {
    let (model, _) = train(linear());
    let ranked = model.importance(&Table::parse(linear()).unwrap(), 0).unwrap();
    let (names, rises): (Vec<_>, Vec<_>) = ranked.into_iter().unzip();
    assert_eq!(names, ["strong", "weak", "idle"]);
    // Two uniform values differ by √(2/3) in the root mean square.
    let apart = (2.0_f64 / 3.0).sqrt();
    assert_abs_diff_eq!(rises[..], [3.0 * apart, apart, 0.0], epsilon = 0.15);
}

#[test]
fn a_value_far_outside_the_training_range_is_named() {
    let (model, held_out) = train(linear());
    assert!(model.predict(&held_out).unwrap().iter().all(|row| row.out_of_range().is_empty()));
    let record = [("idle", 1.5), ("strong", 2.5), ("weak", -999.0)];
    assert_eq!(model.predict_record(record).unwrap().out_of_range(), ["strong", "weak"]);
}

#[cfg(feature = "plots")]
#[test]
fn a_plot_has_a_dot_for_each_amount_or_counts_the_classes() {
    let (model, held_out) = train(linear());
    assert_eq!(model.plot(&held_out).unwrap().matches("<circle").count(), 40);

    let (model, _) = train(lines("x,y", 40, |row| ["left,<b>&", "right,no"][row % 2].into()));
    let rows = "left,<b>&\n".repeat(11) + &"left,no\n".repeat(12) + &"right,new\n".repeat(13);
    let svg = model.plot(&Table::parse(format!("x,y\n{rows}")).unwrap()).unwrap();
    let texts: Vec<_> = svg.lines().filter(|line| !line.starts_with('<')).skip(1).collect();
    let [tag, no, others] = ["&lt;b&gt;&amp;", "no", "(others)"];
    assert_eq!(texts, [tag, tag, "11", no, no, "12", others, others, "13", "true", "predicted"]);
}
