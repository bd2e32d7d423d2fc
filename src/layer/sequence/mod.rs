//! Layers that relate the steps of a sequence to each other.

pub(super) mod attention;
pub(super) mod mask;
pub(super) mod position_ids;
pub(super) mod positions;
pub(super) mod recurrent;
pub(super) mod relative_bias;
