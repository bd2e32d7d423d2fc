//! `gemmnet table predict`: an answer for each row of a CSV file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use gemmnet::Result;
use gemmnet::table::{Prediction, TableModel};

use super::answer::RecordAnswer;
use super::flags::Reading;
use crate::Global;
use crate::io::STDIN;
use crate::io::stderr::notify;
use crate::io::stdout::Stdout;

#[derive(Args)]
pub struct Options {
    /// A model that `table train --save` wrote
    model: PathBuf,
    /// The table; - is standard input
    #[arg(default_value = STDIN)]
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let model = global.limit(TableModel::load(&options.model)?, TableModel::threads);
    let table = super::open(&options.reading.applied_to(model.encoder().format()), &options.file)?;
    let predictions = model.predict(&table)?;
    table.notices().iter().for_each(|notice| notify(notice));
    let lines = || predictions.iter().filter_map(Prediction::line);
    if let Some((line, _)) = lines().zip(lines().skip(1)).find(|(line, next)| line + 1 < *next) {
        notify(&format!("line {} starts no row, so it has no line in the output", line + 1));
    }
    strange_values(&predictions).iter().for_each(|notice| notify(notice));

    let mut out = Stdout::new();
    if global.json {
        let classes = model.encoder().classes().unwrap_or_default();
        predictions.iter().try_for_each(|row| out.json(&RecordAnswer::new(row, classes)))?;
    } else {
        model.write_csv(&predictions, out.writer())?;
    }
    out.show()
}

/// Returns a notice for each column and each way in which it is unlike the training rows.
fn strange_values(predictions: &[Prediction]) -> Vec<String> {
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
