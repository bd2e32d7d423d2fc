//! Layers that move, pick or repeat values, and compute none.

pub(super) mod broadcast;
pub(super) mod concat;
pub(super) mod dynamic_reshape;
pub(super) mod dynamic_slice;
pub(super) mod expand;
pub(super) mod extent;
pub(super) mod flatten;
pub(super) mod permute;
pub(super) mod reshape;
pub(super) mod slice;
