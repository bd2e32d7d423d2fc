//! Running totals along one axis.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, simd};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Parallel, Properties, Record, Sink, Stepping,
    ValueEffect, basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// The totals of this many columns fit on the stack.
const COLUMNS: usize = 64;

/// Replaces each value by the sum of those up to it along one axis, as `torch.cumsum`.
///
/// ```
/// use gemmnet::layer::{CumSum, Layer};
/// use gemmnet::ndarray::array;
///
/// assert_eq!(CumSum::new(1).apply(&[&array![[1, 2, 4]]])?, array![[1.0, 3.0, 7.0]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct CumSum {
    axis: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forwards,
    Backwards,
}

impl CumSum {
    /// Makes a layer that adds along `axis`. Axis 0 is the batch.
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }

    /// Gives `to` the running totals of `from`, which are kept in `f64`.
    fn add_up(
        &self,
        parallel: Parallel<'_>,
        shape: &Shape,
        direction: Direction,
        from: &[f32],
        to: Sink<'_>,
    ) {
        let places = shape[self.axis];
        let width: usize = shape[self.axis + 1..].iter().product();
        let group_len = places * width;
        let groups = shape[..self.axis].iter().product();
        parallel.for_rows(groups, group_len * ELEMENT_WORK, to, |groups, to| {
            let mut totals = [0.0; COLUMNS];
            simd!(for (group, to) in groups.zip(to.rows(group_len)) {
                let from = &from[group * group_len..];
                for first_column in (0..width).step_by(COLUMNS) {
                    let totals = &mut totals[..COLUMNS.min(width - first_column)];
                    totals.fill(0.0);
                    for nth in 0..places {
                        let place =
                            if direction == Direction::Forwards { nth } else { places - 1 - nth };
                        let start = place * width + first_column;
                        let pairs = to.values[start..].iter_mut().zip(&from[start..]);
                        for (total, (result, &value)) in totals.iter_mut().zip(pairs) {
                            *total += f64::from(value);
                            *result = *total as f32 + if to.accumulate { *result } else { 0.0 };
                        }
                    }
                }
            });
        });
    }
}

impl Layer for CumSum {
    basics!("CumSum");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match exactly(inputs)? {
            [x] if self.axis < x.len() => Ok(x),
            [x] => Err(Error::shape("input", format!("an axis {}", self.axis), x)),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        let parallel = pass.parallel();
        self.add_up(parallel, x.shape, Direction::Forwards, x.values, (&mut *pass.output).into());
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        if let Some(dx) = pass.sinks.input(0) {
            self.add_up(
                parallel,
                pass.output.shape,
                Direction::Backwards,
                pass.output_gradient,
                dx,
            );
        }
        Ok(())
    }

    fn mixes_rows(&self, _inputs: &[Shape]) -> bool {
        self.axis == 0
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Rescales).backward_reads(BackwardReads::Nothing)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::along(self.axis)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&CumSumRecord { axis: self.axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let axis = onnx.integer(self.axis as i64);
        Ok(onnx.op("CumSum", &[node.inputs[0], &axis]))
    }
}

record!(CumSumRecord("cum_sum") { axis: usize } => CumSum::new(axis));
