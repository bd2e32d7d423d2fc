//! Joins an encoder to a network, and trains, scores and explains the pair.

mod fitting;
mod importance;
mod network;
#[cfg(feature = "plots")]
mod plot;
mod prediction;
mod recipe;
mod strange;
mod table_model;

pub use fitting::Fitting;
pub use prediction::{Prediction, Score};
pub use table_model::TableModel;
