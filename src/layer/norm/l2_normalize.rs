//! Rows of unit length.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, dot, each, sum_of_squares};
use crate::layer::{
    Backward, Forward, Layer, Properties, Record, Stepping, basics, record, rows_of_features,
};
use crate::onnx::Setting::Ints;
use crate::onnx::{OnnxOperands, Program};

/// `x / max(‖x‖₂, 10⁻¹²)` over the last axis, as `torch.nn.functional.normalize`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct L2Normalize;

impl L2Normalize {
    const MIN_NORM: f32 = 1e-12;

    /// Makes a layer that normalises the last axis.
    pub fn new() -> Self {
        Self
    }
}

fn norm(row: &[f32]) -> f32 {
    sum_of_squares(row).sqrt() as f32
}

impl Layer for L2Normalize {
    basics!("L2Normalize");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        rows_of_features(inputs, None)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.for_each_row(2 * ELEMENT_WORK, |y, x| {
            let scale = norm(x).max(Self::MIN_NORM).recip();
            each!(y, [x] => x * scale);
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        pass.for_each_row(3 * ELEMENT_WORK, |dx, [dy, y, x]| {
            let norm = norm(x);
            let along = if norm < Self::MIN_NORM { 0.0 } else { dot(dy, y) };
            let scale = norm.max(Self::MIN_NORM).recip();
            each!(dx, [dy, y] => (dy - y * along) * scale);
        });
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&L2NormalizeRecord)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let norm = onnx.op_with("ReduceL2", &node.inputs, [("axes", Ints(vec![node.last_axis()]))]);
        let norm = onnx.with_scalar("Max", &norm, Self::MIN_NORM);
        Ok(onnx.op("Div", &[node.inputs[0], &norm]))
    }
}

record!(L2NormalizeRecord("l2_normalize") => L2Normalize);
