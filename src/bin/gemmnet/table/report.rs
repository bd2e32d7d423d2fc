//! Puts importances, the scores of folds and strange values into words.

use std::collections::BTreeMap;

use gemmnet::table::{Prediction, Score, Table, TableModel, Task};

const MOST_RANKED: usize = 15;
const LONGEST_BAR: f64 = 30.0;

/// Ranks the columns that matter most, or says why that cannot be done.
pub fn importance(model: &TableModel, held_out: &Table, seed: u64) -> String {
    let ranked = match model.importance(held_out, seed) {
        Ok(ranked) => ranked,
        Err(error) => return format!("notice: {error}"),
    };
    let (change, factor) = match model.encoder().task() {
        Task::Classify => ("the accuracy falls, in points,", 100.0),
        _ => ("the RMSE rises", 1.0),
    };
    let shown = &ranked[..ranked.len().min(MOST_RANKED)];
    let width = shown.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(40);
    let largest = shown[0].1.max(f64::MIN_POSITIVE);
    let decimals = decimals_for(factor * shown[0].1);
    let mut text = format!("importance: how far {change} when a column is shuffled");
    for (name, importance) in shown {
        let name = name.replace(char::is_control, " ");
        let bar = "#".repeat((LONGEST_BAR * importance / largest).round() as usize);
        let is_zero = (factor * importance).abs() < 0.5 * 0.1_f64.powi(decimals as i32);
        let value = if is_zero { 0.0 } else { factor * importance };
        let line = format!("\n  {name:width$}  {value:10.decimals$}  {bar}");
        text += line.trim_end();
    }
    if ranked.len() > shown.len() {
        text += &format!("\n  and {} more, which matter less", ranked.len() - shown.len());
    }
    text
}

/// Returns a line such as `accuracy: 85.20% ± 0.46`, with the sample deviation of the scores.
pub fn mean_and_deviation(scores: &[Score]) -> String {
    let count = scores.len() as f64;
    let mean = scores.iter().map(|score| score.value()).sum::<f64>() / count;
    let squares: f64 = scores.iter().map(|score| (score.value() - mean).powi(2)).sum();
    let deviation = (squares / (count - 1.0)).sqrt();
    match scores[0] {
        Score::Accuracy(_) => format!("{} ± {:.2}", Score::Accuracy(mean), 100.0 * deviation),
        _ => format!("{} ± {deviation:.*}", Score::Rmse(mean), decimals_for(mean).max(4)),
    }
}

/// Returns a notice for each column and each way in which it is unlike the training rows.
pub fn strange_values(predictions: &[Prediction]) -> Vec<String> {
    let mut found = BTreeMap::new();
    for prediction in predictions {
        let unseen = prediction.unseen().iter().map(|column| {
            (column, "a category, a text or a missing value that training never saw")
        });
        let far = prediction
            .out_of_range()
            .iter()
            .map(|column| (column, "a value far outside the training range"));
        for key in unseen.chain(far) {
            found.entry(key).or_insert((0, prediction.line().unwrap_or(0))).0 += 1;
        }
    }
    let notice = |((column, value), (rows, line)): ((&String, &str), (usize, u64))| {
        format!("column {column:?} has {value}, in {rows} of the rows, first on line {line}")
    };
    found.into_iter().map(notice).collect()
}

/// Returns how many decimals show four digits of a number.
fn decimals_for(value: f64) -> usize {
    if value > 0.0 { (3.0 - value.log10().floor()).clamp(0.0, 12.0) as usize } else { 2 }
}
