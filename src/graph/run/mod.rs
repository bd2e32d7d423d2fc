//! Running a plan: its memory, and the sweeps forward and backward.

pub(super) mod backward;
pub(super) mod executor;
pub(super) mod forward;
pub(super) mod inspect;
mod packed;
pub(super) mod packing;
pub(super) mod supply;
