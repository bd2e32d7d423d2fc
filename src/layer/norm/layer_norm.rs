//! Normalisation of each row.

use crate::array::Shape;
use crate::error::{Result, require};
use crate::kernels::{ELEMENT_WORK, simd, sum_inline};
use crate::layer::{
    BIAS, Backward, BackwardReads, Forward, Layer, Param, Properties, Record, Stepping, WEIGHT,
    basics, delegate_layer, is_default, record, rows_of_features,
};
use crate::memory::Sink;
use crate::onnx::Setting::{Float, Ints};
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// `(x − mean) / √(variance + ε) · weight + bias`, with the mean and variance of the last axis.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    features: usize,
    epsilon: f32,
    subtracts_mean: bool,
    params: Vec<Param>,
}

/// `x / √(mean x² + ε) · weight`, with the mean of the last axis, as `nn.RMSNorm`.
#[derive(Clone, Debug)]
pub struct RmsNorm(LayerNorm);

delegate_layer!(RmsNorm);

impl RmsNorm {
    /// Makes a layer that normalises a last axis of this length, with ε = [`f32::EPSILON`].
    pub fn new(features: usize) -> Self {
        Self(LayerNorm {
            subtracts_mean: false,
            ..LayerNorm::new(features).epsilon(f32::EPSILON).no_bias()
        })
    }

    /// Sets the ε that is added to the mean square.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self(self.0.epsilon(epsilon))
    }
}

impl LayerNorm {
    /// Makes a layer that normalises a last axis of this length, with ε = 10⁻⁵.
    pub fn new(features: usize) -> Self {
        let params = vec![
            Param::new("weight", &[features], Init::Constant(1.0)),
            Param::new("bias", &[features], Init::Constant(0.0)),
        ];
        Self { features, epsilon: 1e-5, subtracts_mean: true, params }
    }

    /// Sets the ε that is added to the variance.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon, ..self }
    }

    /// Leaves the bias out.
    pub fn no_bias(mut self) -> Self {
        self.params.truncate(BIAS);
        self
    }

    pub(crate) fn with_bias(self, has_bias: bool) -> Self {
        if has_bias { self } else { self.no_bias() }
    }

    /// Returns what is subtracted from a row, and the factor that then gives it unit variance.
    #[inline(always)]
    fn statistics(&self, x: &[f32]) -> [f32; 2] {
        let count = x.len() as f32;
        let mean = if self.subtracts_mean { sum_inline([x], |[x]| x) / count } else { 0.0 };
        let variance = sum_inline([x], move |[x]| (x - mean) * (x - mean)) / count;
        [mean, (variance + self.epsilon).sqrt().recip()]
    }

    #[inline(always)]
    fn differentiate(
        &self,
        dx: Sink<'_>,
        x: &[f32],
        dy: &[f32],
        weight: &[f32],
        statistics: [f32; 2],
    ) {
        let [mean, scale] = statistics;
        let count = x.len() as f32;
        let unit = move |x: f32| (x - mean) * scale;
        let shift = if self.subtracts_mean {
            sum_inline([dy, weight], |[dy, w]| dy * w) / count
        } else {
            0.0
        };
        let stretch = sum_inline([dy, weight, x], move |[dy, w, x]| dy * w * unit(x)) / count;
        for ((sum, &x), (dy, w)) in dx.values.iter_mut().zip(x).zip(dy.iter().zip(weight)) {
            let gradient = (dy * w - shift - unit(x) * stretch) * scale;
            *sum = if dx.accumulate { *sum + gradient } else { gradient };
        }
    }
}

impl Layer for LayerNorm {
    basics!();

    fn kind(&self) -> &'static str {
        if self.subtracts_mean { "LayerNorm" } else { "RMSNorm" }
    }

    fn params(&self) -> &[Param] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.params
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        require::positive("epsilon", self.epsilon)?;
        rows_of_features(inputs, Some(self.features))
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0).values;
        let (rows, width) = pass.shape.matrix();
        let weight = self.params[WEIGHT].values();
        let bias = self.params.get(BIAS).map(Param::values);
        let (statistics, _) = pass.saved.resize(2 * rows, "the statistics")?.as_chunks_mut();
        let outputs = (&mut *pass.output, statistics);
        parallel.for_rows(rows, width * 3 * ELEMENT_WORK, outputs, |rows, (y, statistics)| {
            let rows = y.chunks_exact_mut(width).zip(x[rows.start * width..].chunks_exact(width));
            simd!(for ((y, x), statistics) in rows.zip(statistics) {
                let [mean, scale] = self.statistics(x);
                *statistics = [mean, scale];
                let scaled = x.iter().zip(weight).map(|(x, weight)| (x - mean) * scale * weight);
                match bias {
                    Some(bias) => {
                        y.iter_mut().zip(scaled).zip(bias).for_each(|((y, z), bias)| *y = z + bias)
                    }
                    None => y.iter_mut().zip(scaled).for_each(|(y, z)| *y = z),
                }
            });
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let x = pass.node.input(0).values;
        let dy = pass.output_gradient;
        let (rows, width) = pass.output.shape.matrix();
        let weight = self.params[WEIGHT].values();
        let (statistics, _) = pass.saved.values().as_chunks();
        if let Some(dx) = pass.sinks.input(0) {
            parallel.for_rows(rows, width * 4 * ELEMENT_WORK, dx, |rows, dx| {
                simd!(for (row, dx) in rows.zip(dx.rows(width)) {
                    let x = &x[row * width..][..width];
                    let dy = &dy[row * width..][..width];
                    self.differentiate(dx, x, dy, weight, statistics[row]);
                });
            });
        }
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            parallel.sum_columns(rows, dw.into_sum(), |rows, columns, dw| {
                simd!(for row in rows {
                    let [mean, scale] = statistics[row];
                    let start = row * width + columns.start;
                    for ((dw, x), dy) in dw.iter_mut().zip(&x[start..]).zip(&dy[start..]) {
                        *dw += dy * ((x - mean) * scale);
                    }
                });
            });
        }
        if let Some(db) = pass.sinks.param(BIAS) {
            parallel.add_rows(db.into_sum(), dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().backward_reads(BackwardReads::Inputs)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        let Self { features, epsilon, .. } = *self;
        match self.subtracts_mean {
            true => Record::new(&LayerNormRecord {
                features,
                epsilon,
                no_bias: self.params.len() == BIAS,
            }),
            false => Record::new(&RmsNormRecord { features, epsilon }),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let mean_of = |onnx: &mut Program, x: &str| {
            onnx.op_with("ReduceMean", &[x], [("axes", Ints(vec![node.last_axis()]))])
        };
        if !self.subtracts_mean {
            let squares = onnx.op("Mul", &[x, x]);
            let mean = mean_of(onnx, &squares);
            let mean = onnx.with_scalar("Add", &mean, self.epsilon);
            let root = onnx.op("Sqrt", &[&mean]);
            let unit = onnx.op("Div", &[x, &root]);
            return Ok(onnx.op("Mul", &[&unit, node.params[WEIGHT]]));
        }
        // ONNX Runtime takes the variance as E[x²] − E[x]², which a large mean would ruin.
        let mean = mean_of(onnx, x);
        let centred = onnx.op("Sub", &[x, &mean]);
        let inputs = [&[&*centred], &node.params[..]].concat();
        Ok(onnx.op_with("LayerNormalization", &inputs, [("epsilon", Float(self.epsilon))]))
    }
}

record! {
    LayerNormRecord("layer_norm") {
        features: usize,
        epsilon: f32,
        #[serde(default, skip_serializing_if = "is_default")]
        no_bias: bool,
    } => LayerNorm::new(features).epsilon(epsilon).with_bias(!no_bias)
}

record! {
    RmsNormRecord("rms_norm") {
        features: usize,
        epsilon: f32,
    } => RmsNorm::new(features).epsilon(epsilon)
}
