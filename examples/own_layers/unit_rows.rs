//! A layer that is a loop over rows: the twin of the built-in `L2Normalize`.

use gemmnet::layer::{
    Backward, BackwardReads, Forward, Layer, LayerRecord, Properties, Record, Stepping, vectorized,
};
use gemmnet::onnx::{OnnxOperands, Program, Setting};
use gemmnet::{Error, Result, Shape};
use serde::{Deserialize, Serialize};

/// A shorter row is divided by this.
const MIN_LENGTH: f32 = 1e-12;
/// Reading a value twice and writing it takes about as long as this many multiplications.
const WORK_PER_VALUE: usize = 16;

/// Scales each row of the last axis to the length 1. It has no settings, so it is its own record.
#[derive(Clone, Serialize, Deserialize)]
pub struct UnitRows;

impl LayerRecord for UnitRows {
    const NAME: &'static str = "own_layers.unit_rows";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(self)
    }
}

/// Adds in independent lanes, which the compiler turns into vectors without reordering any sum.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let (a_blocks, a_rest) = a.as_chunks::<LANES>();
    let (b_blocks, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}

impl Layer for UnitRows {
    fn kind(&self) -> &'static str {
        "UnitRows"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match inputs {
            [x] if x.len() > 1 => Ok(*x),
            _ => Err(Error::shape("input", "(B, …, features)", format!("{inputs:?}"))),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0).values;
        let (rows, width) = pass.shape.matrix();
        // With the lengths kept, `backward` does without the input.
        let lengths = pass.saved.resize(rows, "the lengths")?;
        let outputs = (&mut *pass.output, lengths);
        parallel.for_rows(rows, width * WORK_PER_VALUE, outputs, |rows, outputs| {
            let (y, lengths) = outputs;
            let x = x[rows.start * width..].chunks_exact(width);
            vectorized(
                #[inline(always)]
                || {
                    for ((y, x), length) in y.chunks_exact_mut(width).zip(x).zip(lengths) {
                        *length = dot(x, x).sqrt();
                        let scale = length.max(MIN_LENGTH).recip();
                        y.iter_mut().zip(x).for_each(|(y, x)| *y = x * scale);
                    }
                },
            );
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let y = pass.output.values;
        let dy = pass.output_gradient;
        let lengths = pass.saved.values();
        let (rows, width) = pass.output.shape.matrix();
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        parallel.for_rows(rows, width * WORK_PER_VALUE, dx, |rows, dx| {
            vectorized(
                #[inline(always)]
                || {
                    for (row, dx) in rows.zip(dx.rows(width)) {
                        let y = &y[row * width..][..width];
                        let dy = &dy[row * width..][..width];
                        let along = if lengths[row] < MIN_LENGTH { 0.0 } else { dot(dy, y) };
                        let scale = lengths[row].max(MIN_LENGTH).recip();
                        for ((dx, dy), y) in dx.into_sum().iter_mut().zip(dy).zip(y) {
                            *dx += (dy - y * along) * scale;
                        }
                    }
                },
            );
        });
        Ok(())
    }

    fn keeps_rows_apart(&self) -> bool {
        true
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().backward_reads(BackwardReads::Output)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        Record::new(self)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let length = onnx.op_with("ReduceL2", &[x], [("axes", Setting::Ints(vec![-1]))]);
        let length = onnx.with_scalar("Max", &length, MIN_LENGTH);
        Ok(onnx.op("Div", &[x, &length]))
    }
}
