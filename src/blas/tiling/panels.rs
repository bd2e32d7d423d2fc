//! Tiles for a weight in panels. No call may read from two panels.

use super::Kernels;
use super::small_matrix::{KERNEL_ROWS, MAX_WORK, even_part};
use crate::blas::panels::PANEL_WIDTH;

/// One call reads about this many inputs of a panel, which then stay in the L2 cache for the next rows.
const INPUTS_PER_CALL: usize = 384;
/// Kernels that pack copy the panel again for each band of this many rows.
const PACKED_ROWS: usize = 256;

/// Returns the sizes of a call that gives the outputs of one panel.
pub(super) fn forward_call(kernels: Kernels, m: usize, k: usize) -> [usize; 3] {
    let depth = even_part(k, INPUTS_PER_CALL);
    let rows = match kernels {
        Kernels::Packing => PACKED_ROWS,
        Kernels::SmallMatrix => MAX_WORK / (PANEL_WIDTH * depth) / KERNEL_ROWS * KERNEL_ROWS,
    };
    [m.min(rows), PANEL_WIDTH, depth]
}

/// Returns the sizes of a call that adds one panel's share to the gradient of the inputs.
pub(super) fn backward_call(m: usize, n: usize) -> [usize; 3] {
    [m.min(PACKED_ROWS), even_part(n, INPUTS_PER_CALL), PANEL_WIDTH]
}
