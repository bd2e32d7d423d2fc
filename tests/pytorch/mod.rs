//! Our numbers against those that PyTorch computed in f64 for `make_fixtures.py`.

mod layers;
mod losses;
mod networks;
mod optimizers;
mod schedules;

/// The relative error allowed to one operation.
const OPERATION: f64 = 1e-5;
/// The relative error allowed to a run of steps.
const RUN: f64 = 1e-4;
