//! Layers that reduce an axis to one value.

pub(super) mod cumsum;
pub(super) mod last;
pub(super) mod max;
pub(super) mod mean;
