//! A barrier for gradients.

use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    Backward, BuiltIn, Forward, Layer, Layouts, Record, Stepping, View, built_in, exactly,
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
    built_in!("StopGradient");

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
}

impl BuiltIn for StopGradient {
    fn record(&self) -> Record {
        Record::StopGradient
    }

    fn export(&self, _: &mut Program, node: &OnnxOperands<'_>) -> String {
        node.inputs[0].to_owned()
    }

    fn view(&self, _training: bool) -> Option<View> {
        Some(View::Input)
    }

    fn layouts(&self) -> Layouts {
        Layouts::Shared
    }

    fn passes_gradient(&self) -> bool {
        false
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }
}
