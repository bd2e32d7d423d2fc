//! A leaky ReLU that learns its slopes.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, each, sum_by};
use crate::layer::api::layout::pixels;
use crate::layer::{
    Backward, Forward, Layer, Parallel, Param, Properties, Record, Stepping, WEIGHT, basics,
    exactly, record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// `x` above 0, else `weight · x`, with a learned slope for each channel of (B, C, …), as `nn.PReLU`.
#[derive(Clone, Debug)]
pub struct PRelu {
    channels: usize,
    params: [Param; 1],
}

impl PRelu {
    /// Makes a layer with this many slopes, which start at 0.25. One slope serves any input.
    pub fn new(channels: usize) -> Self {
        Self { channels, params: [Param::new("weight", &[channels], Init::Constant(0.25))] }
    }

    /// Returns the number of consecutive values of an example that share a slope.
    fn run_len(&self, x: &Shape) -> usize {
        if self.channels == 1 { x.examples().1 } else { pixels(x) }
    }

    /// Writes `values` where `x` is above 0, and else `values` times the slope.
    fn scale(
        &self,
        parallel: Parallel<'_>,
        to: Sink<'_>,
        shape: &Shape,
        x: &[f32],
        values: &[f32],
    ) {
        let (rows, width) = shape.examples();
        let len = self.run_len(shape);
        let slopes = self.params[WEIGHT].values();
        parallel.for_rows(rows, width * ELEMENT_WORK, to, |rows, to| {
            for (row, to) in rows.zip(to.rows(width)) {
                let [x, values] = [x, values].map(|all| &all[row * width..]);
                if len == 1 {
                    each!(to, [x, values, slopes] => if x > 0.0 { values } else { slopes * values });
                    continue;
                }
                for (channel, (to, &slope)) in to.rows(len).zip(slopes).enumerate() {
                    let [x, values] = [x, values].map(|all| &all[channel * len..]);
                    each!(to, [x, values] => if x > 0.0 { values } else { slope * values });
                }
            }
        });
    }
}

impl Layer for PRelu {
    basics!("PReLU", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match exactly(inputs)? {
            [x] if self.channels == 1 || x.get(1) == Some(&self.channels) => Ok(x),
            [x] => Err(Error::shape("input", format!("(B, {}, …)", self.channels), x)),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        self.scale(pass.parallel(), (&mut *pass.output).into(), x.shape, x.values, x.values);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0);
        let dy = pass.output_gradient;
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            let len = self.run_len(x.shape);
            let sums = pass.scratch.work[0].resize(dy.len() / len, "the slopes' gradient")?;
            parallel.for_rows(sums.len(), len * ELEMENT_WORK, &mut *sums, |runs, sums| {
                for (run, sum) in runs.zip(sums) {
                    let operands = [x.values, dy].map(|all| &all[run * len..][..len]);
                    *sum = sum_by(operands, |[x, dy]| if x > 0.0 { 0.0 } else { x * dy });
                }
            });
            parallel.add_rows(dw.into_sum(), sums);
        }
        if let Some(dx) = pass.sinks.input(0) {
            self.scale(parallel, dx, x.shape, x.values, dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&PreluRecord { channels: self.channels })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let slopes = onnx.per_channel(node.params[WEIGHT], node.ranks[0]);
        Ok(onnx.op("PRelu", &[node.inputs[0], &slopes]))
    }
}

record!(PreluRecord("prelu") { channels: usize } => PRelu::new(channels));
