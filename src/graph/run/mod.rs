//! Running a plan: its memory, and the sweeps forward and backward.

pub(super) mod backward;
pub(super) mod executor;
pub(super) mod forward;
pub(super) mod inspect;
pub(super) mod interruption;
mod packed;
pub(super) mod packing;
pub(super) mod supply;
