//! `gemmnet table train`: a model of a CSV file, and how good it is.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gemmnet::Result;
use gemmnet::io::check_writable;
use gemmnet::table::{Fitting, Format, Schema, Table, TableModel, Task};

use super::flags::{Reading, Spelling};
use super::report::Outcome;
use crate::Global;
use crate::io::stdout::Stdout;
use crate::io::{STDIN, outputs};

const HELD_OUT: f64 = 0.2;

#[derive(Args)]
pub struct Options {
    /// The table; - is standard input
    #[arg(default_value = STDIN)]
    file: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// Where to write the model
    #[arg(long, visible_alias = "output", value_name = "MODEL")]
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
    /// Whether the target holds classes or amounts [default: found from its values]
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

#[derive(Clone, Copy, ValueEnum)]
enum TaskName {
    Classify,
    Regress,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    options.check_outputs()?;
    let table = super::open(&options.reading.applied_to(Format::new()), &options.file)?;
    let fitting = Fitting::new().ensemble(options.ensemble.unwrap_or(1)).seed(options.seed);
    let fitting = global.limit(fitting, Fitting::threads);
    let outcome = match options.folds {
        Some(folds) => options.cross_validate(&fitting, &table, folds)?,
        None => options.validate(&fitting, &table)?,
    };
    let mut out = Stdout::new();
    match global.json {
        true => out.json(&outcome.to_json())?,
        false => out.report(&outcome)?,
    }
    out.show()
}

impl Options {
    /// Refuses a model or a plot that cannot be written, or that would replace the data or each other.
    fn check_outputs(&self) -> Result<()> {
        if let Some(model) = &self.save {
            outputs::check_apart(model, &self.file, "--save names the data")?;
            check_writable(model)?;
        }
        let Some(plot) = &self.plot else { return Ok(()) };
        outputs::check_apart(plot, &self.file, "--plot names the data")?;
        if let Some(model) = &self.save {
            outputs::check_apart(plot, model, "--save and --plot name the same file")?;
        }
        outputs::check(plot)
    }

    fn schema(&self) -> Schema {
        let mut schema = Schema::new(&self.target);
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

    fn validate(&self, fitting: &Fitting, table: &Table) -> Result<Outcome> {
        let (train, held_out) = match &self.split_by_time {
            Some(column) => table.split_by_time(column, HELD_OUT)?,
            None => table.split(HELD_OUT, self.seed)?,
        };
        let model = fitting.fit(&self.schema(), &train)?;
        let outcome = Outcome::of(&model, &held_out, self.seed)?;
        if let Some(path) = &self.save {
            model.save(path)?;
        }
        self.draw(&model, &held_out)?;
        Ok(outcome)
    }

    fn cross_validate(&self, fitting: &Fitting, table: &Table, count: usize) -> Result<Outcome> {
        let schema = self.schema();
        let mut folds = table.folds(count, self.seed)?;
        let (train, held_out) = folds.next().expect("there are at least two folds");
        let first = fitting.fit(&schema, &train)?;
        let mut outcome = Outcome::of(&first, &held_out, self.seed)?;
        self.draw(&first, &held_out)?;
        for (train, held_out) in folds {
            outcome.scores.push(fitting.fit(&schema, &train)?.evaluate(&held_out)?);
        }
        if let Some(path) = &self.save {
            fitting.fit(&schema, table)?.save(path)?;
            outcome.rows_of_saved_model = Some(table.rows());
        }
        Ok(outcome)
    }

    fn draw(&self, model: &TableModel, held_out: &Table) -> Result<()> {
        self.plot.iter().try_for_each(|path| outputs::write(path, model.plot(held_out)?.as_bytes()))
    }
}
