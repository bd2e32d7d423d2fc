//! Elementwise non-linearities.

use std::f32::consts::FRAC_1_SQRT_2;

use crate::array::Shape;
use crate::error::{Result, require};
use crate::kernels::math::{exp, exp_m1, normal_cdf, normal_pdf, sigmoid, softplus, tanh};
use crate::kernels::{ELEMENT_WORK, each, map_in_place};
use crate::layer::{
    Backward, BackwardReads, Elementwise, Forward, Layer, Layouts, Properties, Record, Stepping,
    ValueEffect, ValueRange, basics, exactly, record,
};
use crate::memory::Sink;
use crate::onnx::Setting::Float;
use crate::onnx::{OnnxOperands, Program};

/// A function applied to each value. Directly after a [`Linear`](crate::layer::Linear), a convolution or a
/// [`BatchNorm`](crate::layer::BatchNorm) it is applied to each tile while that is in cache. NaN in gives NaN
/// out.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`
    Relu,
    /// `x` above 0, else `slope · x`. PyTorch's default slope is 0.01.
    LeakyRelu(f32),
    /// `x` above 0, else `alpha · (eˣ − 1)`. PyTorch's default alpha is 1.
    Elu(f32),
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid,
    /// `tanh x`
    Tanh,
    /// `x · Φ(x)`, with the standard normal distribution Φ.
    Gelu,
    /// GELU's approximation by tanh.
    GeluTanh,
    /// `x · sigmoid x`
    Silu,
    /// `ln(1 + eˣ)`
    Softplus,
    /// `min(max(x, 0), 6)`
    Relu6,
    /// `x · relu6(x + 3) / 6`
    Hardswish,
}

// (1 + tanh u) / 2 is sigmoid(2u), which loses no digits in the left tail; 2u = x·(LINEAR + CUBIC·x²).
const GELU_LINEAR: f32 = 1.595_769_2;
const GELU_CUBIC: f32 = GELU_LINEAR * 0.044_715;
/// The gate is exactly 0 or 1 beyond this, and clamping keeps x³ finite.
const GELU_SATURATED: f32 = 20.0;

#[inline(always)]
fn gelu_gate(x: f32) -> f32 {
    sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))
}

impl Elementwise for Activation {
    fn evaluate(&self, y: &mut [f32], x: Option<&[f32]>) {
        macro_rules! map {
            ($x:ident => $formula:expr) => {
                match x {
                    Some($x) => each!(y, [$x] => $formula),
                    None => map_in_place(y, #[inline(always)] move |$x| $formula),
                }
            };
        }
        match *self {
            Self::Relu => map!(x => if x < 0.0 { 0.0 } else { x }),
            Self::LeakyRelu(slope) => map!(x => if x > 0.0 { x } else { slope * x }),
            Self::Elu(alpha) => map!(x => if x > 0.0 { x } else { alpha * exp_m1(x) }),
            Self::Sigmoid => map!(x => sigmoid(x)),
            Self::Tanh => map!(x => tanh(x)),
            Self::Gelu => map!(x => x * normal_cdf(x)),
            Self::GeluTanh => map!(x => x * gelu_gate(x)),
            Self::Silu => map!(x => x * sigmoid(x)),
            Self::Softplus => map!(x => softplus(x)),
            Self::Relu6 => map!(x => x.clamp(0.0, 6.0)),
            Self::Hardswish => map!(x => x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
        }
    }

    fn gradient_reads_input(&self) -> bool {
        !matches!(self, Self::Relu | Self::Relu6 | Self::Sigmoid | Self::Tanh)
    }
}

impl Activation {
    /// `values` are the inputs `x` if the gradient reads those, and otherwise the outputs `y`.
    fn differentiate(self, dx: Sink<'_>, dy: &[f32], values: &[f32]) {
        let x = values;
        let y = values;
        match self {
            Self::Relu => each!(dx, [dy, y] => if y <= 0.0 { 0.0 } else { dy }),
            Self::LeakyRelu(slope) => each!(dx, [dy, x] => if x > 0.0 { dy } else { slope * dy }),
            Self::Elu(alpha) => {
                each!(dx, [dy, x] => if x > 0.0 { dy } else { dy * alpha * exp(x) })
            }
            Self::Sigmoid => each!(dx, [dy, y] => dy * y * (1.0 - y)),
            Self::Tanh => each!(dx, [dy, y] => dy * (1.0 - y * y)),
            Self::Gelu => each!(dx, [dy, x] => dy * (normal_cdf(x) + x * normal_pdf(x))),
            Self::GeluTanh => each!(dx, [dy, x] => {
                let x = x.clamp(-GELU_SATURATED, GELU_SATURATED);
                let gate = gelu_gate(x);
                let slope = GELU_LINEAR + 3.0 * GELU_CUBIC * x * x;
                dy * gate * (1.0 + x * (1.0 - gate) * slope)
            }),
            Self::Silu => each!(dx, [dy, x] => {
                let gate = sigmoid(x);
                dy * gate * (1.0 + x * (1.0 - gate))
            }),
            Self::Softplus => each!(dx, [dy, x] => dy * sigmoid(x)),
            Self::Relu6 => each!(dx, [dy, y] => if y <= 0.0 || y >= 6.0 { 0.0 } else { dy }),
            Self::Hardswish => each!(dx, [dy, x] => match x {
                ..=-3.0 => 0.0,
                3.0.. => dy,
                _ => dy * (x / 3.0 + 0.5),
            }),
        }
    }
}

impl Layer for Activation {
    basics!();

    fn kind(&self) -> &'static str {
        match self {
            Self::Relu => "ReLU",
            Self::LeakyRelu(_) => "LeakyReLU",
            Self::Elu(_) => "ELU",
            Self::Sigmoid => "Sigmoid",
            Self::Tanh => "Tanh",
            Self::Gelu => "GELU",
            Self::GeluTanh => "GELU (tanh)",
            Self::Silu => "SiLU",
            Self::Softplus => "Softplus",
            Self::Relu6 => "ReLU6",
            Self::Hardswish => "Hardswish",
        }
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match *self {
            Self::LeakyRelu(slope) => require::finite("slope", slope)?,
            Self::Elu(alpha) => require::finite("alpha", alpha)?,
            _ => {}
        }
        exactly(inputs).map(|[x]| x)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0).values;
        pass.parallel().for_rows(x.len(), ELEMENT_WORK, &mut *pass.output, |span, y| {
            self.evaluate(y, Some(&x[span]));
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let read = if self.gradient_reads_input() { pass.node.input(0) } else { pass.output };
        let dy = pass.output_gradient;
        let parallel = pass.parallel();
        if let Some(dx) = pass.sinks.input(0) {
            parallel.for_rows(dy.len(), ELEMENT_WORK, dx, |span, dx| {
                self.differentiate(dx, &dy[span.clone()], &read.values[span]);
            });
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        let values = match self {
            Self::Sigmoid => ValueEffect::Squashes(ValueRange::Probabilities),
            Self::Softplus => ValueEffect::Squashes(ValueRange::Positive),
            _ => ValueEffect::Transforms,
        };
        let reads =
            if self.gradient_reads_input() { BackwardReads::Inputs } else { BackwardReads::Output };
        Properties::new()
            .values(values)
            .backward_reads(reads)
            .layouts(Layouts::Shared)
            .elementwise(self)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        match *self {
            Self::Relu => Record::new(&ReluRecord),
            Self::LeakyRelu(slope) => Record::new(&LeakyReluRecord { slope }),
            Self::Elu(alpha) => Record::new(&EluRecord { alpha }),
            Self::Sigmoid => Record::new(&SigmoidRecord),
            Self::Tanh => Record::new(&TanhRecord),
            Self::Gelu => Record::new(&GeluRecord),
            Self::GeluTanh => Record::new(&GeluTanhRecord),
            Self::Silu => Record::new(&SiluRecord),
            Self::Softplus => Record::new(&SoftplusRecord),
            Self::Relu6 => Record::new(&Relu6Record),
            Self::Hardswish => Record::new(&HardswishRecord),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let gated = |onnx: &mut Program, logit: &str| {
            let gate = onnx.op("Sigmoid", &[logit]);
            onnx.op("Mul", &[x, &gate])
        };
        Ok(match *self {
            Self::Relu => onnx.op("Relu", &[x]),
            Self::LeakyRelu(slope) => onnx.op_with("LeakyRelu", &[x], [("alpha", Float(slope))]),
            Self::Elu(alpha) => onnx.op_with("Elu", &[x], [("alpha", Float(alpha))]),
            Self::Sigmoid => onnx.op("Sigmoid", &[x]),
            Self::Tanh => onnx.op("Tanh", &[x]),
            // x · (1 + erf(x / √2)) / 2
            Self::Gelu => {
                let scaled = onnx.with_scalar("Mul", x, FRAC_1_SQRT_2);
                let erf = onnx.op("Erf", &[&scaled]);
                let doubled = onnx.with_scalar("Add", &erf, 1.0);
                let gate = onnx.with_scalar("Mul", &doubled, 0.5);
                onnx.op("Mul", &[x, &gate])
            }
            // x · sigmoid(x · (LINEAR + CUBIC · x²))
            Self::GeluTanh => {
                let square = onnx.op("Mul", &[x, x]);
                let cubic = onnx.with_scalar("Mul", &square, GELU_CUBIC);
                let slope = onnx.with_scalar("Add", &cubic, GELU_LINEAR);
                let logit = onnx.op("Mul", &[x, &slope]);
                gated(onnx, &logit)
            }
            Self::Silu => gated(onnx, x),
            Self::Softplus => onnx.op("Softplus", &[x]),
            Self::Relu6 => {
                let [least, most] = [0.0, 6.0].map(|bound| onnx.floats(&[], &[bound]));
                onnx.op("Clip", &[x, &least, &most])
            }
            Self::Hardswish => onnx.op("HardSwish", &[x]),
        })
    }
}

record!(ReluRecord("relu") => Activation::Relu);
record!(LeakyReluRecord("leaky_relu") { slope: f32 } => Activation::LeakyRelu(slope));
record!(EluRecord("elu") { alpha: f32 } => Activation::Elu(alpha));
record!(SigmoidRecord("sigmoid") => Activation::Sigmoid);
record!(TanhRecord("tanh") => Activation::Tanh);
record!(GeluRecord("gelu") => Activation::Gelu);
record!(GeluTanhRecord("gelu_tanh") => Activation::GeluTanh);
record!(SiluRecord("silu") => Activation::Silu);
record!(SoftplusRecord("softplus") => Activation::Softplus);
record!(Relu6Record("relu6") => Activation::Relu6);
record!(HardswishRecord("hardswish") => Activation::Hardswish);
