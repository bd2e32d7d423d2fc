//! Normalisation of groups of channels within each example.

use crate::array::Shape;
use crate::error::{Error, Result, require};
use crate::kernels::{ELEMENT_WORK, dot, each, sum, sum_by};
use crate::layer::api::layout::pixels;
use crate::layer::{
    BIAS, Backward, Forward, Layer, Param, Properties, Record, WEIGHT, basics, exactly, record,
};
use crate::onnx::Setting::Float;
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// `(x − mean) / √(variance + ε) · weight + bias` on (B, C, …), as `nn.GroupNorm`.
///
/// The statistics are those of a group of channels in one example, and each channel has its own
/// weight and bias. A group for each channel gives instance normalisation.
#[derive(Clone, Debug)]
pub struct GroupNorm {
    groups: usize,
    channels: usize,
    epsilon: f32,
    params: [Param; 2],
}

impl GroupNorm {
    /// Makes a layer that cuts `channels` into `groups`, with ε = 10⁻⁵.
    pub fn new(groups: usize, channels: usize) -> Self {
        let vector = |name, value| Param::new(name, &[channels], Init::Constant(value));
        Self {
            groups,
            channels,
            epsilon: 1e-5,
            params: [vector("weight", 1.0), vector("bias", 0.0)],
        }
    }

    /// Sets the ε that is added to the variance.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Returns a parameter's values for a group, which is counted through all examples.
    fn own(&self, param: usize, group: usize) -> &[f32] {
        let count = self.channels / self.groups;
        &self.params[param].values()[group % self.groups * count..][..count]
    }
}

impl Layer for GroupNorm {
    basics!("GroupNorm", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let Self { groups, channels, .. } = self;
        let [x] = exactly(inputs)?;
        require::positive("epsilon", self.epsilon)?;
        if *groups == 0 || channels % groups != 0 {
            return Err(Error::setting(
                "groups",
                format!("a divisor of {channels} channels"),
                groups,
            ));
        }
        if x.get(1) != Some(channels) {
            return Err(Error::shape("input", format!("(B, {channels}, …)"), x));
        }
        Ok(x)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0);
        let groups = x.shape[0] * self.groups;
        let pixels = pixels(x.shape);
        let len = x.values.len() / groups;
        // Each group keeps its mean and its 1 / √(variance + ε).
        let outputs = (&mut *pass.output, pass.saved.resize(2 * groups, "the statistics")?);
        parallel.for_rows(groups, 3 * len * ELEMENT_WORK, outputs, |groups, (y, saved)| {
            for ((group, y), saved) in
                groups.zip(y.chunks_exact_mut(len)).zip(saved.as_chunks_mut().0)
            {
                let x = &x.values[group * len..][..len];
                let mean = sum(x) / len as f32;
                let variance = sum_by([x], move |[x]| (x - mean) * (x - mean)) / len as f32;
                let scale = (variance + self.epsilon).sqrt().recip();
                *saved = [mean, scale];
                let channels = y.chunks_exact_mut(pixels).zip(x.chunks_exact(pixels));
                let params = self.own(WEIGHT, group).iter().zip(self.own(BIAS, group));
                for ((y, x), (weight, &bias)) in channels.zip(params) {
                    let gain = weight * scale;
                    each!(y, [x] => (x - mean) * gain + bias);
                }
            }
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0);
        let dy = pass.output_gradient;
        let groups = x.shape[0] * self.groups;
        let pixels = pixels(x.shape);
        let len = dy.len() / groups;
        let per_group = self.channels / self.groups;
        let statistics = pass.saved.values().as_chunks::<2>().0;
        // Each example has its own gradient of the weight and of the bias.
        let [dw, db, _] = &mut pass.scratch.work;
        let count = groups * per_group;
        let sums =
            [dw.resize(count, "the weight's gradient")?, db.resize(count, "the bias's gradient")?];
        parallel.for_rows(
            groups,
            3 * len * ELEMENT_WORK,
            (sums, pass.sinks.input(0)),
            |groups, ([dw, db], dx)| {
                let mut dx = dx.into_iter().flat_map(|dx| dx.rows(pixels));
                let sums = dw.chunks_exact_mut(per_group).zip(db.chunks_exact_mut(per_group));
                for (group, (dw, db)) in groups.zip(sums) {
                    let [mean, scale] = statistics[group];
                    let weight = self.own(WEIGHT, group);
                    let of = |channel| {
                        [x.values, dy].map(|all| &all[group * len + channel * pixels..][..pixels])
                    };
                    for channel in 0..per_group {
                        dw[channel] = sum_by(of(channel), move |[x, dy]| dy * (x - mean)) * scale;
                        db[channel] = sum(of(channel)[1]);
                    }
                    let [slope, shift] =
                        [dot(weight, dw) * scale, dot(weight, db)].map(|sum| sum / len as f32);
                    for ((channel, &weight), dx) in weight.iter().enumerate().zip(&mut dx) {
                        let [x, dy] = of(channel);
                        each!(dx, [x, dy] => scale * (weight * dy - shift - (x - mean) * slope));
                    }
                }
            },
        );
        for (index, sums) in [(WEIGHT, dw), (BIAS, db)] {
            if let Some(gradient) = pass.sinks.param(index) {
                parallel.add_rows(gradient.into_sum(), sums.values());
            }
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
    }

    fn record(&self) -> Result<Record> {
        let Self { groups, channels, epsilon, .. } = *self;
        Record::new(&GroupNormRecord { groups, channels, epsilon })
    }

    // This opset has no GroupNormalization, so each group becomes one channel of an instance.
    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let grouped = onnx.integers(&[0, self.groups as i64, -1]);
        let groups = onnx.op("Reshape", &[x, &grouped]);
        let shape = onnx.op("Shape", &[x]);
        let [ones, zeros] =
            [1.0, 0.0].map(|value| onnx.floats(&[self.groups], &vec![value; self.groups]));
        let epsilon = [("epsilon", Float(self.epsilon))];
        let normal = onnx.op_with("InstanceNormalization", &[&groups, &ones, &zeros], epsilon);
        let normal = onnx.op("Reshape", &[&normal, &shape]);
        let [weight, bias] =
            [WEIGHT, BIAS].map(|param| onnx.per_channel(node.params[param], node.ranks[0]));
        let scaled = onnx.op("Mul", &[&normal, &weight]);
        Ok(onnx.op("Add", &[&scaled, &bias]))
    }
}

record! {
    GroupNormRecord("group_norm") {
        groups: usize,
        channels: usize,
        epsilon: f32,
    } => GroupNorm::new(groups, channels).epsilon(epsilon)
}
