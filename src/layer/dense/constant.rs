//! A parameter as a node.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::each;
use crate::layer::{
    Backward, Forward, Layer, Param, Properties, Record, View, WEIGHT, basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// A learned array, `weight`, with no inputs and no batch axis. It can be either operand of
/// [`MatMul`](crate::layer::MatMul); [`Add`](crate::layer::Add) and [`Mul`](crate::layer::Mul) broadcast it over the batch.
#[derive(Clone, Debug)]
pub struct Constant {
    params: [Param; 1],
}

impl Constant {
    /// Makes an array of this shape, which starts as `init` says.
    pub fn new(shape: &[usize], init: Init) -> Self {
        Self { params: [Param::new("weight", shape, init)] }
    }
}

impl Layer for Constant {
    basics!("Constant", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [] = exactly(inputs)?;
        Shape::new(self.params[WEIGHT].shape())
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.output.copy_from_slice(self.params[WEIGHT].values());
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = pass.output_gradient;
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            each!(dw, [dy] => dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().view(View::Weight)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&ConstantRecord { shape: self.params[WEIGHT].shape().to_vec() })
    }

    fn export(&self, _: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(node.params[WEIGHT].to_owned())
    }
}

record! {
    ConstantRecord("constant") {
        shape: Vec<usize>,
    } => Constant::new(&shape, Init::Constant(0.0))
}
