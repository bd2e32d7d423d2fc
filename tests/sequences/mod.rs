//! Attention, recurrent layers, sparse tables and generation.

mod bias;
mod decoding;
mod generation;
mod language;
mod layers;
mod networks;
mod packing;
mod pytorch;
mod refusals;
mod tables;
mod training;

/// The largest error of one operation, as a share of its largest value.
const TOLERANCE: f64 = 1e-5;
