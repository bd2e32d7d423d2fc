//! This module leads from a CSV file to a served model.
//!
//! A [`Table`] is a file's rows. A [`Schema`] names the target. An [`Encoder`], fitted on the
//! training rows, turns rows into numbers. A [`TableModel`] is an encoder and a network in one file.
//!
//! ```
//! use gemmnet::table::{Schema, Table, TableModel};
//!
//! let (train, held_out) = Table::open("examples/tabular/penguins.csv")?.split(0.2, 7)?;
//! let model = TableModel::fit(&Schema::new("species"), &train, 7)?;
//! println!("{}\n{}", model.encoder().report(), model.evaluate(&held_out)?);
//! # Ok::<(), gemmnet::Error>(())
//! ```

mod binding;
mod bins;
mod cell;
mod census;
mod classes;
mod coded_rows;
mod date;
mod encoder;
mod fit;
mod importance;
mod kind;
mod leak;
mod learner;
mod markers;
mod missing;
mod model;
mod names;
mod network;
mod number;
#[cfg(feature = "plots")]
mod plot;
mod prediction;
mod read;
mod recipe;
mod report;
mod saved;
mod schema;
mod strange;
mod text;
mod texts;
mod variable;
mod vocabulary;

pub use classes::Classes;
pub use encoder::Encoder;
pub use model::TableModel;
pub use prediction::{Prediction, Score};
pub use read::{Format, Table};
pub use report::{Kind, Report};
pub use schema::{Schema, Task};
