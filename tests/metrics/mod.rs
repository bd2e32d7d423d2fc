//! The metrics, against scikit-learn's numbers and on bad input.

mod bad_input;
mod scikit_learn;
