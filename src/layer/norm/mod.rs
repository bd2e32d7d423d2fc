//! Layers that normalise rows, channels or batches.

pub(super) mod batch_norm;
pub(super) mod group_norm;
pub(super) mod l2_normalize;
pub(super) mod layer_norm;
mod rowwise;
pub(super) mod softmax;
