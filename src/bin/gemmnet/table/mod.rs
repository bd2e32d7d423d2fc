//! `gemmnet table`: models of CSV files.

pub mod answer;
pub mod flags;
mod predict;
mod report;
mod train;

use std::io::{self, Read};
use std::path::Path;

use clap::Subcommand;
use gemmnet::Result;
use gemmnet::table::{Format, Table};

use crate::Global;
use crate::io::{is_stdin, wrong};

#[derive(Subcommand)]
pub enum Command {
    /// Trains on 80% of the rows and scores the model on the rest
    Train(Box<train::Options>),
    /// Prints a prediction for each row, as CSV
    Predict(predict::Options),
}

pub fn run(command: &Command, global: &Global) -> Result<()> {
    match command {
        Command::Train(options) => train::run(options, global),
        Command::Predict(options) => predict::run(options, global),
    }
}

fn open(format: &Format, path: &Path) -> Result<Table> {
    if !is_stdin(path) {
        return format.open(path);
    }
    // A table is read several times, and a pipe only once.
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|cause| wrong(path, cause))?;
    format.parse(bytes)
}
