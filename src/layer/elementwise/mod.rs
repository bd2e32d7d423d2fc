//! Layers that treat each value alone.

pub(super) mod activation;
pub(super) mod arithmetic;
pub(super) mod dropout;
pub(super) mod exponential;
pub(super) mod noise;
pub(super) mod pairwise;
pub(super) mod prelu;
pub(super) mod scale;
pub(super) mod stop_gradient;
