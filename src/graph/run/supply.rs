//! The arrays that a caller lends to a sweep.

use crate::memory::Buffer;

/// The caller's arrays for the supplied nodes, which a plan reads where they lie.
pub(crate) trait Supply: Sync {
    fn values(&self, array: usize) -> &[f32];

    /// Returns one sequence's part of an array, if each sequence holds its own.
    fn kept(&self, _array: usize, _sequence: usize) -> Option<&[f32]> {
        None
    }
}

impl Supply for Buffer {
    fn values(&self, _array: usize) -> &[f32] {
        self.values()
    }
}
