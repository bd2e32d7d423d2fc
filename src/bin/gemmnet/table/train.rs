//! Trains a model on a CSV file, and predicts with it.
//!
//! ```text
//! cargo run --release --example tabular
//! cargo run --release --example tabular -- train FILE --target COLUMN --save MODEL
//! cargo run --release --example tabular -- predict MODEL FILE
//! ```

mod flags;
mod outputs;
mod report;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use gemmnet::table::{Format, Schema, Table, TableModel, Task};
use gemmnet::{Error, Result};

use flags::{Reading, Spelling};

/// These are the Palmer penguins, by Horst, Hill and Gorman (CC0).
const PENGUINS: &str = include_str!("penguins.csv");
const HELD_OUT: f64 = 0.2;

/// Trains a model on a CSV file and predicts with it. With no command, trains on the Palmer penguins.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Trains on 80% of the rows and scores the model on the rest
    Train(Box<Train>),
    /// Writes a prediction for each row to standard output, as CSV
    Predict(Predict),
}

#[derive(Args, Default)]
struct Train {
    /// The table [default: the Palmer penguins]
    #[arg(requires = "target")]
    file: Option<PathBuf>,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: Option<String>,
    /// Where to write the model
    #[arg(long, value_name = "MODEL")]
    save: Option<PathBuf>,
    /// Chooses the rows held out, the first weights and the order of the batches
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Holds out the latest rows by this column of dates or numbers, instead of random ones
    #[arg(long, value_name = "COLUMN")]
    split_by_time: Option<String>,
    /// Cross-validates in K folds; a model that is saved then trains on all rows
    #[arg(long, value_name = "K", conflicts_with = "split_by_time")]
    folds: Option<usize>,
    /// Averages N networks of different seeds in one model
    #[arg(long, value_name = "N")]
    ensemble: Option<usize>,
    /// Draws predicted against true amounts, or the confusion matrix, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// [default: found from the target's values]
    #[arg(long)]
    task: Option<TaskName>,
    /// Leaves a column out
    #[arg(long, value_name = "COLUMN")]
    drop: Vec<String>,
    /// Reads a column as numbers
    #[arg(long, value_name = "COLUMN")]
    numeric: Vec<String>,
    /// Reads a column as categories
    #[arg(long, value_name = "COLUMN")]
    categorical: Vec<String>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
struct Predict {
    /// A model that `train --save` wrote
    model: PathBuf,
    /// The table
    file: PathBuf,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, ValueEnum)]
enum TaskName {
    Classify,
    Regress,
}

impl Train {
    fn schema(&self) -> Schema {
        let mut schema = Schema::new(self.target.as_deref().unwrap_or("species"));
        schema = self.numeric.iter().fold(schema, Schema::numeric);
        schema = self.categorical.iter().fold(schema, Schema::categorical);
        schema = self.drop.iter().fold(schema, Schema::drop);
        schema = self.spelling.applied_to(schema);
        match self.task {
            Some(TaskName::Classify) => schema.task(Task::Classify),
            Some(TaskName::Regress) => schema.task(Task::Regress),
            None => schema,
        }
    }

    fn run(&self, mut out: impl Write) -> Result<()> {
        if self.plot.is_some() && !cfg!(feature = "plots") {
            return Err(Error::other("--plot needs the feature `plots`"));
        }
        outputs::check(self.file.as_deref(), self.save.as_deref(), self.plot.as_deref())?;
        let format = self.reading.applied_to(Format::new());
        let table = match &self.file {
            Some(path) => format.open(path)?,
            None => format.parse(PENGUINS)?,
        };
        let text = match self.folds {
            Some(folds) => self.cross_validate(&table, folds)?,
            None => self.validate(&table)?,
        };
        writeln!(out, "{text}").map_err(Error::other)
    }

    fn fit(&self, rows: &Table) -> Result<TableModel> {
        TableModel::fit_ensemble(&self.schema(), rows, self.ensemble.unwrap_or(1), self.seed)
    }

    fn validate(&self, table: &Table) -> Result<String> {
        let (train, held_out) = match &self.split_by_time {
            Some(column) => table.split_by_time(column, HELD_OUT)?,
            None => table.split(HELD_OUT, self.seed)?,
        };
        let model = self.fit(&train)?;
        let score = model.evaluate(&held_out)?;
        if let Some(path) = &self.save {
            model.save(path)?;
        }
        Ok(format!("{}\nvalidation {score}", self.describe(&model, &held_out)?))
    }

    fn cross_validate(&self, table: &Table, folds: usize) -> Result<String> {
        let mut lines = Vec::new();
        let mut scores = Vec::new();
        for (fold, (train, held_out)) in (1..).zip(table.folds(folds, self.seed)?) {
            let model = self.fit(&train)?;
            let score = model.evaluate(&held_out)?;
            if fold == 1 {
                lines.push(format!(
                    "the first of {folds} folds: {}",
                    self.describe(&model, &held_out)?
                ));
            }
            lines.push(format!("fold {fold} {score}"));
            scores.push(score);
        }
        if let Some(path) = &self.save {
            self.fit(table)?.save(path)?;
            lines.push(format!("the saved model is trained on all {} rows", table.rows()));
        }
        lines.push(format!("validation {}", report::mean_and_deviation(&scores)));
        Ok(lines.join("\n"))
    }

    /// Returns how the model reads its columns and which of them matter, and draws the plot.
    fn describe(&self, model: &TableModel, held_out: &Table) -> Result<String> {
        #[cfg(feature = "plots")]
        if let Some(path) = &self.plot {
            let written = std::fs::write(path, model.plot(held_out)?);
            written.map_err(|cause| outputs::refusal(path, cause))?;
        }
        Ok(format!(
            "{}\n{}",
            model.encoder().report(),
            report::importance(model, held_out, self.seed)
        ))
    }
}

impl Predict {
    fn run(&self, out: impl Write) -> Result<()> {
        let model = TableModel::load(&self.model)?;
        let table = self.reading.applied_to(model.encoder().format()).open(&self.file)?;
        let predictions = model.predict(&table)?;
        for notice in table.notices() {
            eprintln!("notice: {notice}");
        }
        let lines = || predictions.iter().filter_map(|prediction| prediction.line());
        if let Some((line, _)) = lines().zip(lines().skip(1)).find(|(line, next)| line + 1 < *next)
        {
            eprintln!("notice: line {} starts no row, so it has no line in the output", line + 1);
        }
        for notice in report::strange_values(&predictions) {
            eprintln!("notice: {notice}");
        }
        model.write_csv(&predictions, out)
    }
}

impl Cli {
    fn run(self, out: impl Write) -> Result<()> {
        match self.command {
            None => Train::default().run(out),
            Some(Command::Train(train)) => train.run(out),
            Some(Command::Predict(predict)) => predict.run(out),
        }
    }
}

fn main() -> ExitCode {
    match Cli::parse().run(io::stdout().lock()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
