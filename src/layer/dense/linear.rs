//! The dense layer: three matrix products.

use crate::array::Shape;
use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::{Factor, Matrix, Product};
use crate::error::Result;
use crate::layer::{
    AxisEffect, BIAS, Backward, BackwardReads, Forward, Layer, Param, Properties, Record, Sinks,
    Stepping, WEIGHT, basics, is_default, record, rows_of_features,
};
use crate::memory::Sink;
use crate::onnx::Setting::Int;
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// `Z = A·Wᵀ + b` on the last axis, with `weight` (out, in) and `bias` (1, out).
///
/// ```
/// use gemmnet::layer::{Layer, Linear};
/// use gemmnet::ndarray::array;
///
/// let mut linear = Linear::new(2, 1).no_bias();
/// linear.params_mut()[0].set(&array![[3.0, 4.0]])?;
/// let a = array![[1.0, 2.0]];
/// assert_eq!(linear.apply(&[&a])?, array![[11.0]].into_dyn());
/// assert_eq!(linear.gradients(&[&a], &array![[1.0]])?.params[0], a);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    params: Vec<Param>,
}

// A is (B, in), W is (out, in), Z is (B, out); a gradient has the shape of its value.
impl Linear {
    /// `Z = A·Wᵀ`
    fn output<'a>(a: Matrix<'a>, w: Factor<'a>) -> Product<'a> {
        Product::new(NoTrans, Trans, a, w)
    }

    /// `dW = dZᵀ·A`. The trainer may run this itself, and stream it into the optimizer.
    fn weight_gradient<'a>(dz: Matrix<'a>, a: Matrix<'a>) -> Product<'a> {
        Product::new(Trans, NoTrans, dz, a)
    }

    /// `dA = dZ·W`
    fn input_gradient<'a>(dz: Matrix<'a>, w: Factor<'a>) -> Product<'a> {
        Product::new(NoTrans, NoTrans, dz, w)
    }
}

/// A tied head calls these two as well, with the table of an embedding as its weight.
impl Linear {
    #[inline]
    pub(super) fn forward_with(
        pass: &mut Forward<'_>,
        w: Factor<'_>,
        bias: Option<&[f32]>,
    ) -> Result<()> {
        let product = Self::output(pass.node.input(0).matrix(), w);
        pass.write_tiles(product, |tile, z| match bias {
            Some(bias) => tile.write_with_bias(bias, z),
            None => tile.write(0.0, z),
        })
    }

    /// Writes the gradients of the input and of the weight, whose place `weight_sink` finds.
    #[inline]
    pub(super) fn backward_with(
        pass: &mut Backward<'_>,
        w: Factor<'_>,
        weight_sink: impl for<'s> FnOnce(&'s mut Sinks<'_>) -> Option<Sink<'s>>,
    ) -> Result<()> {
        let dz = Matrix::new(pass.output_gradient, pass.output.shape.matrix());
        let parallel = pass.parallel();
        if let Some(dw) = weight_sink(&mut pass.sinks) {
            let a = pass.node.input(0).matrix();
            parallel.multiply(Self::weight_gradient(dz, a), dw)?;
        }
        if let Some(da) = pass.sinks.input(0) {
            parallel.multiply(Self::input_gradient(dz, w), da)?;
        }
        Ok(())
    }
}

impl Layer for Linear {
    basics!("Linear", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let a = rows_of_features(inputs, Some(self.inputs))?;
        a.with_extent(a.len() - 1, self.outputs)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let bias = self.params.get(BIAS).map(Param::values);
        Self::forward_with(pass, self.params[WEIGHT].factor(), bias)
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        if let Some(db) = pass.sinks.param(BIAS) {
            parallel.add_rows(db.into_sum(), pass.output_gradient);
        }
        Self::backward_with(pass, self.params[WEIGHT].factor(), |sinks| sinks.param(WEIGHT))
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        let values = inputs.first().map_or(0, Shape::elements);
        (values as u64).saturating_mul(self.outputs as u64)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesFeatures)
            .backward_reads(BackwardReads::of_product(&self.params[WEIGHT]))
            .takes_epilogue()
            .weight_gradient(Self::weight_gradient)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&LinearRecord {
            inputs: self.inputs,
            outputs: self.outputs,
            bias: self.params.len() > BIAS,
            prefix: self.params[WEIGHT]
                .name()
                .strip_suffix("weight")
                .unwrap_or_default()
                .to_owned(),
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        if node.ranks[0] == 2 {
            let inputs = node.input_and_params(node.params.len());
            return Ok(onnx.op_with("Gemm", &inputs, [("transB", Int(1))]));
        }
        let weight = onnx.transposed(node.params[WEIGHT], 2);
        let product = onnx.op("MatMul", &[node.inputs[0], &weight]);
        Ok(match node.params.get(BIAS) {
            Some(bias) => onnx.op("Add", &[&product, bias]),
            None => product,
        })
    }

    fn prepare_for_serving(&mut self) -> Result<()> {
        self.params[WEIGHT].store_column_major()
    }
}

impl Linear {
    /// Makes a layer with a bias, which starts as `nn.Linear` does.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let bound = (inputs as f32).sqrt().recip();
        let params = vec![
            Param::new("weight", &[outputs, inputs], Init::PyTorch).allow_narrow(),
            Param::new("bias", &[outputs], Init::Uniform(bound)),
        ];
        Self { inputs, outputs, params }
    }

    /// Leaves the bias out.
    pub fn no_bias(mut self) -> Self {
        self.params.truncate(BIAS);
        self
    }

    /// Sets how the weight and the bias start.
    pub fn init(mut self, weight: Init, bias: Init) -> Self {
        let bias = bias.with_fans(self.inputs as f32, self.outputs as f32);
        for (param, init) in self.params.iter_mut().zip([weight, bias]) {
            param.init = init;
        }
        self
    }

    /// Puts a prefix before the names of the parameters, as in `in_proj_weight`.
    pub(crate) fn prefixed(mut self, prefix: &str) -> Self {
        self.params.iter_mut().for_each(|param| param.prefix_name(prefix));
        self
    }

    pub(crate) fn with_bias(self, has_bias: bool) -> Self {
        if has_bias { self } else { self.no_bias() }
    }
}

record! {
    LinearRecord("linear") {
        inputs: usize,
        outputs: usize,
        bias: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        prefix: String,
    } => Linear::new(inputs, outputs).with_bias(bias).prefixed(&prefix)
}
