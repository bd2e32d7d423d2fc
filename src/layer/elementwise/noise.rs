//! Gaussian noise, which is drawn twice and never stored.

use ndarray_rand::rand_distr::StandardNormal;
use rand::Rng;

use crate::array::Shape;
use crate::error::{Error, Result, require};
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::{
    Backward, Forward, Layer, Operands, Properties, Record, Stepping, basics, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Drawing one value takes about as long as this many multiplications.
const DRAW_WORK: usize = 16 * ELEMENT_WORK;

/// In training, adds normal noise to each value. In evaluation it passes its input on.
///
/// A second input of the same shape multiplies the noise, and gets a gradient. So the inputs
/// `[mean, deviation]` draw a variational autoencoder's code. The noise depends on the seed, the step,
/// the node and the row's place in the batch, and on nothing else.
#[derive(Clone, Copy, Debug)]
pub struct GaussianNoise {
    deviation: f32,
}

impl GaussianNoise {
    /// Makes a layer whose noise has this standard deviation.
    pub fn new(deviation: f32) -> Self {
        Self { deviation }
    }

    /// Adds the noise, times any `factors`, to `sums`.
    fn add_noise(&self, node: &Operands<'_>, sums: &mut [f32], factors: Option<&[f32]>) {
        if !node.mode.training {
            return;
        }
        let width = node.input(0).shape.examples().1;
        let examples = node.examples(0);
        node.parallel().for_groups(examples, width * DRAW_WORK, sums.into(), |example, sums| {
            let mut generator = node.row_key(example).generator();
            for (at, sum) in (examples.rows(example).start * width..).zip(sums.values) {
                let noise = self.deviation * generator.sample::<f32, _>(StandardNormal);
                *sum += factors.map_or(noise, |factors| factors[at] * noise);
            }
        });
    }
}

impl Layer for GaussianNoise {
    basics!("GaussianNoise");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        require::non_negative("the deviation of the noise", self.deviation)?;
        match *inputs {
            [x] => Ok(x),
            [x, factors] if factors == x => Ok(x),
            _ => Err(Error::shape("inputs", "one, or two of one shape", format!("{inputs:?}"))),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let factors = (pass.input_count() == 2).then(|| pass.node.input(1).values);
        pass.output.copy_from_slice(pass.node.input(0).values);
        self.add_noise(&pass.node, pass.output, factors);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let node = pass.node;
        let dy = pass.output_gradient;
        if let Some(dx) = pass.sinks.input(0) {
            each!(dx, [dy] => dy);
        }
        if let Some(factors) = (node.inputs.len() == 2).then(|| pass.sinks.input(1)).flatten() {
            self.add_noise(&node, factors.into_sum(), Some(dy));
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().view_in_evaluation()
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&GaussianNoiseRecord { deviation: self.deviation })
    }

    fn export(&self, _: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(node.inputs[0].to_owned())
    }
}

record!(GaussianNoiseRecord("gaussian_noise") { deviation: f32 } => GaussianNoise::new(deviation));
