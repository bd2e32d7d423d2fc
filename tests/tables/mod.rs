//! These tests follow tables from a file as people save it to a served model.
#![cfg(feature = "tables")]

mod columns;
mod dates;
mod dialects;
mod files;
mod gaps;
mod limits;
mod mixed;
mod models;
mod quotes;
mod recipe;
mod refusals;
mod splits;

use std::fmt::Debug;

use gemmnet::Result;
use gemmnet::table::{Encoder, Schema, Table};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const PENGUINS: &str = include_str!("../../examples/tabular/penguins.csv");

/// Fits an encoder for the target `y`.
fn fit(text: &str) -> Result<Encoder> {
    fit_with(&Schema::new("y"), text)
}

fn fit_with(schema: &Schema, text: &str) -> Result<Encoder> {
    Encoder::fit(schema, &Table::parse(text)?)
}

/// Returns a header, and a line made from each number below `rows`.
fn lines(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    (0..rows).map(line).fold(format!("{header}\n"), |text, line| text + &line + "\n")
}

/// Returns a table whose column `x` has these cells, beside two classes `y`.
fn column(rows: usize, cell: impl Fn(usize) -> String) -> String {
    lines("x,y", rows, |row| {
        format!("\"{}\",{}", cell(row), ["a", "b"][(noise(row) > 0.0) as usize])
    })
}

/// Returns the inputs that one cell of the column `x` becomes.
fn inputs_of(encoder: &Encoder, cell: &str) -> Result<Vec<f32>> {
    let table = Table::parse(format!("x,other\n\"{cell}\",0\n"))?;
    Ok(encoder.transform(&table)?.into_raw_vec_and_offset().0)
}

/// Returns a number between −1 and 1 that depends only on `seed`.
fn noise(seed: usize) -> f64 {
    Xoshiro256PlusPlus::seed_from_u64(seed as u64).random_range(-1.0..1.0)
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
