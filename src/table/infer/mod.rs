//! Infers from the whole file whether each column holds numbers, categories or times.

pub mod column;
pub mod columns;
mod decide;
pub mod kind;
mod markers;
pub mod profile;
mod scan;
