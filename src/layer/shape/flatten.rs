//! Each example as one row.

use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    AxisEffect, Backward, BackwardReads, Forward, Layer, Properties, Record, Reshape, Stepping,
    ValueEffect, View, basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Makes each example one row, in row-major order, as `nn.Flatten`: (B, C, H, W) becomes (B, C·H·W).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Flatten;

impl Flatten {
    /// Makes a layer that keeps the first axis and joins all others.
    pub fn new() -> Self {
        Self
    }
}

impl Layer for Flatten {
    basics!("Flatten");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        Shape::new(&<[usize; 2]>::from(x.examples()))
    }

    // A Reshape copies values whatever its own shape, and an empty one allocates nothing.
    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        Reshape::new(&[]).forward(pass)
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        Reshape::new(&[]).backward(pass)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::Reshapes)
            .values(ValueEffect::Moves)
            .backward_reads(BackwardReads::Nothing)
            .view(View::Input)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::of_reshaping(&inputs[0], self.output_shape(inputs).ok())
    }

    fn record(&self) -> Result<Record> {
        Record::new(&FlattenRecord)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(match node.ranks[0] {
            0 => Reshape::new(&[1]).export(onnx, node)?,
            _ => onnx.op("Flatten", &node.inputs),
        })
    }
}

record!(FlattenRecord("flatten") => Flatten);
