//! Tools for changing a network by hand: the gradient checker, rewrites, subnetworks and own layers.

#[path = "../common/mod.rs"]
mod common;
mod contexts;
mod gradient_check;
mod low_rank;
mod own_layers;
mod registry;
mod rewrites;
mod scopes;
mod subnetworks;
mod tables_and_statistics;

use gemmnet::ndarray::{ArrayD, IxDyn};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

fn random(shape: &[usize], seed: u64) -> ArrayD<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    ArrayD::from_shape_simple_fn(IxDyn(shape), || rng.random_range(-1.5..1.5))
}
