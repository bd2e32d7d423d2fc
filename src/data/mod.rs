//! Examples to train on, and the files that they come from.

pub mod idx;
