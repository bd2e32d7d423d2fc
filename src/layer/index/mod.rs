//! Layers that move or add up values by an input of indices.

pub(super) mod gather;
mod indexing;
pub(super) mod scatter;
