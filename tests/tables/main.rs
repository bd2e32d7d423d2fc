//! Tables, from a file as people save it to a served model.
#![cfg(feature = "tables")]

mod columns;
mod dialects;
mod files;
mod limits;
mod models;
mod refusals;

use std::fmt::Debug;

use gemmnet::Result;
use gemmnet::table::{Encoder, Schema, Table};

const PENGUINS: &str = include_str!("../../examples/tabular/penguins.csv");

/// Fits an encoder for the target `y`.
fn fit(text: &str) -> Result<Encoder> {
    fit_with(&Schema::new("y"), text)
}

fn fit_with(schema: &Schema, text: &str) -> Result<Encoder> {
    Encoder::fit(schema, &Table::parse(text)?)
}

/// A header, and a line made from each number below `rows`.
fn lines(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    (0..rows).map(line).fold(format!("{header}\n"), |text, line| text + &line + "\n")
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, parts: &[&str]) {
    let message = outcome.expect_err("it should be refused").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}

#[track_caller]
fn assert_notice(encoder: &Encoder, parts: &[&str]) {
    let notices = encoder.report().notices();
    let has_all = |notice: &String| parts.iter().all(|part| notice.contains(part));
    assert!(notices.iter().any(has_all), "{parts:?} are not in any of {notices:?}");
}
