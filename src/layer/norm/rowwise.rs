//! The loops of layers that keep their input's shape and treat each row of the last axis alone.

use crate::layer::{Backward, Forward};
use crate::memory::Sink;

impl Forward<'_> {
    /// Calls `formula(y, x)` on each row of the output and the input, on several threads. One value
    /// takes about as long as `work` multiplications.
    pub(super) fn for_each_row(
        &mut self,
        work: usize,
        formula: impl Fn(&mut [f32], &[f32]) + Sync,
    ) {
        let x = self.node.input(0).values;
        let (rows, width) = self.shape.matrix();
        self.parallel().for_rows(rows, width * work, &mut *self.output, |rows, y| {
            let x = x[rows.start * width..].chunks_exact(width);
            y.chunks_exact_mut(width).zip(x).for_each(|(y, x)| formula(y, x));
        });
    }
}

impl Backward<'_> {
    /// Calls `formula(dx, [dy, y, x])` on each row, on several threads, if `dx` is wanted. One value
    /// takes about as long as `work` multiplications.
    pub(super) fn for_each_row(
        &mut self,
        work: usize,
        formula: impl Fn(Sink<'_>, [&[f32]; 3]) + Sync,
    ) {
        let known = [self.output_gradient, self.output.values, self.node.input(0).values];
        let parallel = self.parallel();
        let (rows, width) = self.output.shape.matrix();
        let Some(dx) = self.sinks.input(0) else { return };
        parallel.for_rows(rows, width * work, dx, |rows, dx| {
            for (row, dx) in rows.zip(dx.rows(width)) {
                formula(dx, known.map(|all| &all[row * width..][..width]));
            }
        });
    }
}
