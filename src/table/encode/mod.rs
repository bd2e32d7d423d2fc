//! Fits scales and categories on the training rows, and turns rows into numbers with them.

mod accumulator;
pub mod binding;
pub mod bins;
pub mod categories;
pub mod classes;
pub mod coded_rows;
mod describe;
pub mod encoder;
mod fit;
mod fitter;
mod leak;
mod saved;
pub mod variable;
mod vocabulary;
