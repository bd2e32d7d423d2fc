//! A barrier for gradients.

use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    Backward, Forward, Layer, Layouts, Properties, Record, Stepping, ValueEffect, View, basics,
    exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Passes its input on and no gradient back, as `Tensor.detach`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StopGradient;

impl StopGradient {
    /// Makes a layer that no gradient passes.
    pub fn new() -> Self {
        Self
    }
}

impl Layer for StopGradient {
    basics!("StopGradient");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        exactly(inputs).map(|[x]| x)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.output.copy_from_slice(pass.node.input(0).values);
        Ok(())
    }

    fn backward(&self, _pass: &mut Backward<'_>) -> Result<()> {
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .values(ValueEffect::Moves)
            .view(View::Input)
            .layouts(Layouts::Shared)
            .stops_gradient()
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&StopGradientRecord)
    }

    fn export(&self, _: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(node.inputs[0].to_owned())
    }
}

record!(StopGradientRecord("stop_gradient") => StopGradient);
