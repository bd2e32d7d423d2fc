//! Starting the backward pass from the gradient of a loss.

use crate::kernels::math::flush;
use crate::kernels::{ELEMENT_WORK, each};
use crate::memory::Sink;
use crate::threads::Threads;

/// Writes a loss's gradient, times `scale`, to the gradient of a node.
pub(super) fn seed(threads: Threads, sink: Sink<'_>, slope: &[f32], scale: f32) {
    threads.for_rows(slope.len(), ELEMENT_WORK, sink, |span, sink| {
        // A confident network's gradients would turn subnormal, and slow every product.
        let slope = &slope[span];
        each!(sink, [slope] => flush(slope * scale));
    });
}
