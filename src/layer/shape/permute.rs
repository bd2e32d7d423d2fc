//! A new order for the axes.

use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::{
    AxisEffect, Backward, Blob, Forward, Layer, Parallel, Properties, Record, Stepping,
    ValueEffect, basics, exactly, record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};

/// Reorders the axes, as `Tensor.permute`. Axis 0 is the batch.
#[derive(Clone, Debug)]
pub struct Permute {
    axes: Vec<usize>,
}

impl Permute {
    /// Makes a layer whose output has the input's axes in this order: `&[0, 2, 1]` turns (B, C, T) into
    /// (B, T, C).
    pub fn new(axes: &[usize]) -> Self {
        Self { axes: axes.to_vec() }
    }
}

/// Writes an array of this shape, whose axis `i` is axis `source(i)` of `from`.
fn reorder(
    parallel: Parallel<'_>,
    to: Sink<'_>,
    shape: &Shape,
    from: Blob<'_>,
    source: impl Fn(usize) -> usize + Sync,
) {
    let stride = |axis: usize| from.shape[source(axis) + 1..].iter().product::<usize>();
    let (rows, width) = shape.matrix();
    let last = shape.len() - 1;
    let along_row = stride(last);
    parallel.for_rows(rows, 2 * width * ELEMENT_WORK, to, |rows, to| {
        for (mut row, to) in rows.zip(to.rows(width)) {
            let mut start = 0;
            for axis in (0..last).rev() {
                start += row % shape[axis] * stride(axis);
                row /= shape[axis];
            }
            let from = &from.values[start..];
            match along_row {
                1 => each!(to, [from] => from),
                _ => each!(to, column, [] => from[column * along_row]),
            }
        }
    });
}

impl Layer for Permute {
    basics!("Permute");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        let has_each = (0..x.len()).all(|axis| self.axes.contains(&axis));
        if x.is_empty() || self.axes.len() != x.len() || !has_each {
            let expected = format!("each axis of {x} once, counting the batch");
            return Err(Error::setting("the order", expected, Tuple(&self.axes)));
        }
        let mut places = self.axes.iter().enumerate();
        let ones = (0..x.len()).try_fold(x, |shape, axis| shape.with_extent(axis, 1))?;
        places.try_fold(ones, |shape, (place, &axis)| shape.with_extent(place, x[axis]))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0);
        reorder(parallel, (&mut *pass.output).into(), pass.shape, x, |axis| self.axes[axis]);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let shape = pass.node.input(0).shape;
        let place_of = |axis| self.axes.iter().take_while(|&&other| other != axis).count();
        if let Some(dx) = pass.sinks.input(0) {
            reorder(
                parallel,
                dx,
                shape,
                Blob { values: pass.output_gradient, ..pass.output },
                place_of,
            );
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::Permutes { order: &self.axes })
            .values(ValueEffect::Moves)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        if self.axes.starts_with(&[0, 1]) { Stepping::Alone } else { Stepping::Mixed }
    }

    fn record(&self) -> Result<Record> {
        Record::new(&PermuteRecord { axes: self.axes.clone() })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let axes: Vec<_> = self.axes.iter().map(|&axis| axis as i64).collect();
        Ok(onnx.permuted(node.inputs[0], &axes))
    }
}

record!(PermuteRecord("permute") { axes: Vec<usize> } => Permute::new(&axes));
