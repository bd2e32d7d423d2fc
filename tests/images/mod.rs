//! Convolution, pooling, the other image layers, and image data.

mod augmentation;
mod files;
mod geometry;
mod loops;
mod networks;
mod pitfalls;
mod pixels;
mod plans;
mod pytorch;
mod refusals;
mod training;

/// The largest error of one operation, as a share of its largest value.
const TOLERANCE: f64 = 1e-5;
