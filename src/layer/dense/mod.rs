//! Layers that are a matrix product, or a table of weights.

pub(super) mod constant;
pub(super) mod embedding;
pub(super) mod linear;
pub(super) mod lora;
pub(super) mod matmul;
