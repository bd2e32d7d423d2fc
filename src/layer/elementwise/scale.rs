//! A fixed factor and offset.

use crate::array::Shape;
use crate::error::{Result, require};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Layouts, Parallel, Properties, Record, Stepping,
    ValueEffect, basics, exactly, is_default, record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};

/// `factor · x + offset`, for fixed numbers. For a learned factor, use [`Mul`](crate::layer::Mul) with a
/// [`Constant`](crate::layer::Constant).
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    factor: f32,
    offset: f32,
}

impl Scale {
    /// Makes a layer that multiplies its input by `factor`.
    pub fn new(factor: f32) -> Self {
        Self { factor, offset: 0.0 }
    }

    /// Sets the number that is added to the product.
    pub fn offset(self, offset: f32) -> Self {
        Self { offset, ..self }
    }

    fn write(self, parallel: Parallel<'_>, to: Sink<'_>, from: &[f32]) {
        parallel.for_rows(from.len(), ELEMENT_WORK, to, |span, to| {
            let from = &from[span];
            each!(to, [from] => self.factor * from + self.offset);
        });
    }
}

impl Layer for Scale {
    basics!("Scale");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        require::finite("factor", self.factor)?;
        require::finite("offset", self.offset)?;
        exactly(inputs).map(|[x]| x)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        self.write(pass.parallel(), (&mut *pass.output).into(), pass.node.input(0).values);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let dy = pass.output_gradient;
        if let Some(dx) = pass.sinks.input(0) {
            Self::new(self.factor).write(parallel, dx, dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .values(ValueEffect::Rescales)
            .backward_reads(BackwardReads::Nothing)
            .layouts(Layouts::Shared)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&ScaleRecord { factor: self.factor, offset: self.offset })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let product = onnx.with_scalar("Mul", node.inputs[0], self.factor);
        Ok(if self.offset == 0.0 {
            product
        } else {
            onnx.with_scalar("Add", &product, self.offset)
        })
    }
}

record! {
    ScaleRecord("scale") {
        factor: f32,
        #[serde(default, skip_serializing_if = "is_default")]
        offset: f32,
    } => Scale::new(factor).offset(offset)
}
