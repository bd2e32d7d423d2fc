//! What `table train` has found, in words and as JSON.

use std::fmt;

use gemmnet::Result;
use gemmnet::table::{Report, Score, Table, TableModel};
use serde_json::{Value, json};

const MOST_RANKED: usize = 15;
const LONGEST_BAR: f64 = 30.0;

/// The results of one split, or of several folds. The columns are described as in the first.
pub struct Outcome {
    columns: Report,
    /// A model of very many columns has none, which is no reason to lose the rest.
    importances: Result<Vec<(String, f64)>>,
    pub scores: Vec<Score>,
    /// After folds, the model that is saved has trained on so many rows.
    pub rows_of_saved_model: Option<usize>,
}

impl Outcome {
    pub fn of(model: &TableModel, held_out: &Table, seed: u64) -> Result<Self> {
        Ok(Self {
            scores: vec![model.evaluate(held_out)?],
            columns: model.encoder().report().clone(),
            importances: model.importance(held_out, seed),
            rows_of_saved_model: None,
        })
    }

    pub fn to_json(&self) -> Value {
        let importances = self.importances.iter().flatten();
        let importances = importances.map(|(name, value)| json!({"column": name, "value": value}));
        let mut notices = self.columns.notices().to_vec();
        notices.extend(self.importances.as_ref().err().map(ToString::to_string));
        json!({
            "metric": if self.has_classes() { "accuracy" } else { "rmse" },
            "score": self.mean(),
            "deviation": (self.scores.len() > 1).then(|| self.deviation()),
            "scores": Value::from_iter(self.scores.iter().map(|score| score.value())),
            "importances": Value::from_iter(importances),
            "notices": notices,
        })
    }

    fn has_classes(&self) -> bool {
        matches!(self.scores[0], Score::Accuracy(_))
    }

    fn mean(&self) -> f64 {
        self.scores.iter().map(|score| score.value()).sum::<f64>() / self.scores.len() as f64
    }

    /// Returns the sample deviation of the scores.
    fn deviation(&self) -> f64 {
        let mean = self.mean();
        let squares: f64 = self.scores.iter().map(|score| (score.value() - mean).powi(2)).sum();
        (squares / (self.scores.len() - 1) as f64).sqrt()
    }

    /// Returns a text such as `accuracy: 85.20% ± 0.46`.
    fn mean_and_deviation(&self) -> String {
        let mean = self.mean();
        let deviation = self.deviation();
        match self.has_classes() {
            true => format!("{} ± {:.2}", Score::Accuracy(mean), 100.0 * deviation),
            false => format!("{} ± {deviation:.*}", Score::Rmse(mean), decimals_for(mean).max(4)),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranking = match &self.importances {
            Ok(ranked) => ranking(ranked, self.has_classes()),
            Err(error) => format!("notice: {error}"),
        };
        if let [score] = self.scores[..] {
            return write!(f, "{}\n{ranking}\nvalidation {score}", self.columns);
        }
        writeln!(f, "the first of {} folds: {}\n{ranking}", self.scores.len(), self.columns)?;
        for (fold, score) in (1..).zip(&self.scores) {
            writeln!(f, "fold {fold} {score}")?;
        }
        if let Some(rows) = self.rows_of_saved_model {
            writeln!(f, "the saved model is trained on all {rows} rows")?;
        }
        write!(f, "validation {}", self.mean_and_deviation())
    }
}

/// Lists the columns that matter most, each with a bar.
fn ranking(ranked: &[(String, f64)], has_classes: bool) -> String {
    let (change, factor) = match has_classes {
        true => ("the accuracy falls, in points,", 100.0),
        false => ("the RMSE rises", 1.0),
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

/// Returns how many decimals show four digits of a number.
fn decimals_for(value: f64) -> usize {
    if value > 0.0 { (3.0 - value.log10().floor()).clamp(0.0, 12.0) as usize } else { 2 }
}
