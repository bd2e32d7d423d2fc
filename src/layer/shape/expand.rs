//! Repeating values along axes, by broadcasting.

use super::broadcast::{RunValues, Runs};
use super::extent::{self, Expression};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{
    Backward, Extent, Forward, Layer, Operand, Properties, Record, ValueEffect, basics, record,
};
use crate::onnx::{OnnxOperands, Program};

/// So many sums are kept on the stack at once.
const BLOCK: usize = 64;

/// Repeats its first input along the axes that it lacks or has once, as NumPy's `broadcast_to` does.
///
/// ```
/// use gemmnet::layer::{Expand, Extent, Layer};
/// use gemmnet::ndarray::{Array2, array};
///
/// // One vector becomes a row for each example of the second input.
/// let for_each_row = Expand::to([Extent::of(1, 0), 2.into()]);
/// let y = for_each_row.apply(&[&array![1.0, 2.0], &Array2::<f32>::zeros((2, 5))])?;
/// assert_eq!(y, array![[1.0, 2.0], [1.0, 2.0]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Expand {
    pub(crate) shape: Vec<Expression>,
}

impl Expand {
    /// Makes a layer whose output has this whole shape, with the batch's axis. Up to three further
    /// inputs lend only their extents.
    pub fn to(shape: impl IntoIterator<Item = Extent>) -> Self {
        Self { shape: shape.into_iter().map(|extent| extent.0).collect() }
    }
}

impl Layer for Expand {
    basics!("Expand");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let x = extent::first_input(inputs)?;
        let y = extent::shape_of(&self.shape, inputs)?;
        if y[1..].contains(&0) {
            return Err(Error::shape("the shape", "extents of at least 1", y));
        }
        if Shape::broadcast(&x, &y) != Some(y) {
            return Err(Error::shape("input", format!("a shape that broadcasts to {y}"), x));
        }
        Ok(y)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &extent::OPERANDS
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        let runs = Runs::new(pass.shape, [x.shape, pass.shape]);
        for (run, y) in pass.output.chunks_exact_mut(runs.len).enumerate() {
            match runs.read(0, x.values, run, 0) {
                RunValues::Each(values) => y.copy_from_slice(&values[..runs.len]),
                RunValues::Repeated(value) => y.fill(value),
            }
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let runs = Runs::new(pass.output.shape, [pass.node.input(0).shape, pass.output.shape]);
        let dy = pass.output_gradient;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        let spread = runs.spreads[0];
        // These are the gradients of all copies of one run of the input.
        let copies = |source: usize| {
            let starts =
                (0..spread.readers()).map(move |nth| spread.reader(source, nth) * runs.len);
            starts.map(|start| &dy[start..start + runs.len])
        };
        if runs.repeats[0] {
            for (source, dx) in dx.into_sum().iter_mut().enumerate() {
                *dx += copies(source).flatten().map(|&dy| f64::from(dy)).sum::<f64>() as f32;
            }
            return Ok(());
        }
        for (source, dx) in dx.into_sum().chunks_exact_mut(runs.len).enumerate() {
            for (block, dx) in dx.chunks_mut(BLOCK).enumerate() {
                let mut sums = [0.0; BLOCK];
                for copy in copies(source) {
                    let terms = &copy[block * BLOCK..];
                    sums.iter_mut().zip(terms).for_each(|(sum, &dy)| *sum += f64::from(dy));
                }
                dx.iter_mut().zip(sums).for_each(|(dx, sum)| *dx += sum as f32);
            }
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Moves)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&ExpandRecord { shape: self.shape.clone() })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let shape = extent::export_shape(&self.shape, onnx, node);
        Ok(onnx.op("Expand", &[node.inputs[0], &shape]))
    }
}

record!(ExpandRecord("expand") { shape: Vec<Expression> } => Expand { shape });
