//! A new shape that is computed from the shapes of the inputs.

use super::extent::{self, Expression};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{
    AxisEffect, Backward, Extent, Forward, Layer, Operand, Properties, Record, Reshape,
    ValueEffect, View, basics, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Gives the values of its first input a shape that is computed in each pass. [`Reshape::to`] makes one.
#[derive(Clone, Debug)]
pub struct DynamicReshape {
    pub(crate) shape: Vec<Expression>,
}

impl Reshape {
    /// Makes a layer that gives its first input this whole shape, with the batch's axis. Up to three
    /// further inputs lend only their extents.
    ///
    /// ```
    /// use gemmnet::layer::{Extent, Layer, Reshape};
    /// use gemmnet::ndarray::{Array3, Array4};
    ///
    /// // A row for each pixel goes back onto the grid of the image that it came from.
    /// let (rows, image) = (Array3::<f32>::zeros((2, 15, 8)), Array4::<f32>::zeros((2, 1, 3, 5)));
    /// let grid = Reshape::to([Extent::of(0, 0), Extent::of(1, 2), Extent::of(1, 3), 8.into()]);
    /// assert_eq!(grid.apply(&[&rows, &image])?.shape(), [2, 3, 5, 8]);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn to(shape: impl IntoIterator<Item = Extent>) -> DynamicReshape {
        DynamicReshape { shape: shape.into_iter().map(|extent| extent.0).collect() }
    }
}

impl Layer for DynamicReshape {
    basics!("DynamicReshape");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let x = extent::first_input(inputs)?;
        let y = extent::shape_of(&self.shape, inputs)?;
        if y.elements() != x.elements() {
            return Err(Error::shape("input", format!("values that fill {y}"), x));
        }
        Ok(y)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &extent::OPERANDS
    }

    // A reshape only copies, whatever the shape.
    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        Reshape::new(&[]).forward(pass)
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        Reshape::new(&[]).backward(pass)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::Reshapes).values(ValueEffect::Moves).view(View::Input)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&DynamicReshapeRecord { shape: self.shape.clone() })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let shape = extent::export_shape(&self.shape, onnx, node);
        Ok(onnx.op("Reshape", &[node.inputs[0], &shape]))
    }
}

record! {
    DynamicReshapeRecord("dynamic_reshape") {
        shape: Vec<Expression>,
    } => DynamicReshape { shape }
}
