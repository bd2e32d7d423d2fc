//! Softmax and its logarithm.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::math::exp;
use crate::kernels::{ELEMENT_WORK, SOFTMAX_WORK, dot, each, max, shifted_exp, softmax, sum};
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Properties, Record, Stepping, ValueEffect, ValueRange,
    basics, record, rows_of_features,
};
use crate::onnx::{OnnxOperands, Program};

/// `exp x / Σ exp x` over the last axis. [`CrossEntropy`](crate::loss::CrossEntropy) takes logits, so
/// a classifier does not end with this layer.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Softmax;

/// `x − ln Σ exp x` over the last axis.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LogSoftmax;

impl Softmax {
    /// Makes a layer that takes the softmax of the last axis.
    pub fn new() -> Self {
        Self
    }
}

impl LogSoftmax {
    /// Makes a layer that takes the log-softmax of the last axis.
    pub fn new() -> Self {
        Self
    }
}

impl Layer for Softmax {
    basics!("Softmax");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        rows_of_features(inputs, None)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0).values;
        let (rows, width) = pass.shape.matrix();
        pass.parallel().for_rows(rows, width * SOFTMAX_WORK, &mut *pass.output, |rows, y| {
            softmax(y, &x[rows.start * width..rows.end * width], width);
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        pass.for_each_row(2 * ELEMENT_WORK, |dx, [dy, y, _]| {
            let shared = dot(dy, y);
            each!(dx, [dy, y] => y * (dy - shared));
        });
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesFeatures)
            .values(ValueEffect::Squashes(ValueRange::Distribution))
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&SoftmaxRecord)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(onnx.op("Softmax", &node.inputs))
    }
}

impl Layer for LogSoftmax {
    basics!("LogSoftmax");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        rows_of_features(inputs, None)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.for_each_row(SOFTMAX_WORK, |y, x| {
            shifted_exp(y, x, x.len());
            let largest = max(x);
            let log_sum = sum(y).ln();
            each!(y, [x] => x - largest - log_sum);
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        pass.for_each_row(SOFTMAX_WORK, |dx, [dy, y, _]| {
            let total = sum(dy);
            each!(dx, [dy, y] => dy - exp(y) * total);
        });
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesFeatures)
            .values(ValueEffect::Squashes(ValueRange::LogDistribution))
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&LogSoftmaxRecord)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(onnx.op("LogSoftmax", &node.inputs))
    }
}

record!(SoftmaxRecord("softmax") => Softmax);
record!(LogSoftmaxRecord("log_softmax") => LogSoftmax);
