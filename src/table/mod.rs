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

mod encode;
mod infer;
mod model;
mod read;
mod report;
mod schema;
mod text;

pub use encode::classes::Classes;
pub use encode::encoder::Encoder;
pub use model::{Fitting, Prediction, Score, TableModel};
pub use read::{Format, Table};
pub use report::{Kind, Report};
pub use schema::{Schema, Task};
