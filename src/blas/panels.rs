//! A weight in panels.
//!
//! A panel holds the weights of a few outputs as one small (in, outputs) matrix. A kernel that does
//! not pack its operands then reads it in the order of memory.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::matrix::Matrix;
use crate::error::Result;
use crate::memory::aligned;

/// The outputs of one panel fill four AVX-512 vectors.
pub(super) const PANEL_WIDTH: usize = 64;

/// The values of an (out, in) weight, after [`Param::store_in_panels`](crate::layer::Param::store_in_panels).
#[derive(Debug)]
pub struct Panels {
    dim: (usize, usize),
    /// Each panel lies below the one before. The last is filled up with zeros.
    values: Array2<f32>,
}

impl Panels {
    pub(crate) fn of(weight: ArrayView2<'_, f32>) -> Result<Self> {
        let (outputs, inputs) = weight.dim();
        let mut values = aligned::zeros((outputs.div_ceil(PANEL_WIDTH) * inputs, PANEL_WIDTH))?;
        let panels = values.axis_chunks_iter_mut(Axis(0), inputs);
        for (mut panel, rows) in panels.zip(weight.axis_chunks_iter(Axis(0), PANEL_WIDTH)) {
            panel.slice_mut(s![.., ..rows.nrows()]).assign(&rows.t());
        }
        Ok(Self { dim: weight.dim(), values })
    }

    pub(crate) fn dim(&self) -> (usize, usize) {
        self.dim
    }

    /// Writes the weight to an (out, in) matrix.
    pub(crate) fn copy_to(&self, mut weight: ArrayViewMut2<'_, f32>) {
        for (index, mut rows) in weight.axis_chunks_iter_mut(Axis(0), PANEL_WIDTH).enumerate() {
            let outputs = rows.nrows();
            rows.assign(&self.panel(index).slice(s![.., ..outputs]).t());
        }
    }

    /// Writes the weights of one output.
    pub(crate) fn copy_row(&self, row: usize, to: &mut [f32]) {
        let panel = self.panel(row / PANEL_WIDTH);
        to.iter_mut().zip(panel.column(row % PANEL_WIDTH)).for_each(|(to, &value)| *to = value);
    }

    fn panel(&self, index: usize) -> ArrayView2<'_, f32> {
        let inputs = self.dim.1;
        self.values.slice(s![index * inputs..(index + 1) * inputs, ..])
    }

    /// Returns some inputs of some outputs, which must lie in one panel, as an (in, out) matrix.
    #[inline(never)]
    pub(super) fn part(&self, inputs: Range<usize>, outputs: Range<usize>) -> Matrix<'_> {
        let all = self.values.as_slice().expect("panels are row-major");
        let panel_len = self.dim.1 * PANEL_WIDTH;
        let panel = &all[outputs.start / PANEL_WIDTH * panel_len..];
        let first = outputs.start % PANEL_WIDTH;
        Matrix::new(panel, (self.dim.1, PANEL_WIDTH)).part(inputs, first..first + outputs.len())
    }
}

impl Clone for Panels {
    fn clone(&self) -> Self {
        // A plain clone would lose the alignment.
        let values = aligned::copy(self.values.view()).unwrap_or_else(|_| self.values.clone());
        Self { dim: self.dim, values }
    }
}
