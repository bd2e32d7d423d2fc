//! Each example as one row.

use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    Backward, BackwardReads, BuiltIn, Forward, Layer, Record, Reshape, Stepping, View, built_in,
    exactly,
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
    built_in!("Flatten");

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
}

impl BuiltIn for Flatten {
    fn record(&self) -> Record {
        Record::Flatten
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
        match node.ranks[0] {
            0 => Reshape::new(&[1]).export(onnx, node),
            _ => onnx.op("Flatten", &node.inputs),
        }
    }

    fn backward_reads(&self) -> BackwardReads {
        BackwardReads::Nothing
    }

    fn view(&self, _training: bool) -> Option<View> {
        Some(View::Input)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::of_reshaping(self, inputs)
    }
}
