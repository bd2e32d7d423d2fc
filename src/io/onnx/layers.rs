//! Each built-in layer as ONNX operators.

use std::f32::consts::FRAC_1_SQRT_2;

use onnx_rs::ast::DataType;

use super::program::Program;
use super::program::Setting::{Float, Int, Ints};
use crate::error::{Error, Result};
use crate::graph::NamedLayer;
use crate::io::layers::describe;
use crate::io::schema::LayerSpec as Spec;
use crate::layer::{GELU_CUBIC, GELU_LINEAR, L2Normalize};

/// The names of the values that a node reads.
pub(super) struct Operands<'a> {
    pub values: Vec<&'a str>,
    /// How many axes each of `values` has.
    pub ranks: Vec<usize>,
    pub params: Vec<&'a str>,
}

/// Appends the layer's operators, and names their result.
///
/// No attribute is ever zero: the encoder leaves a zero out, and a runtime may then take its default.
pub(super) fn translate(
    p: &mut Program,
    layer: &NamedLayer,
    node: &Operands<'_>,
) -> Result<String> {
    let Operands { values, ranks, params } = node;
    let x = values.first().copied().unwrap_or_default();
    let with_params = |count: usize| [&[x], &params[..count]].concat();
    Ok(match describe(layer) {
        Spec::Linear { .. } if ranks[0] == 2 => {
            p.op_with("Gemm", &with_params(params.len()), [("transB", Int(1))])
        }
        Spec::Linear { bias, .. } => {
            let weight = transposed_if(p, true, params[0], 2);
            let product = p.op("MatMul", &[x, &weight]);
            if bias { p.op("Add", &[&product, params[1]]) } else { product }
        }
        Spec::Matmul { transpose_left, transpose_right } => {
            let left = transposed_if(p, transpose_left, values[0], ranks[0]);
            let right = transposed_if(p, transpose_right, values[1], ranks[1]);
            p.op("MatMul", &[&left, &right])
        }
        Spec::Embedding { .. } => {
            let indices = p.op_with("Cast", &[x], [("to", Int(DataType::Int64 as i64))]);
            p.op("Gather", &[params[0], &indices])
        }
        Spec::Constant { .. } => params[0].to_owned(),
        // Weight, bias, running mean and running variance are in ONNX's order too.
        Spec::BatchNorm { epsilon, .. } => {
            p.op_with("BatchNormalization", &with_params(4), [("epsilon", Float(epsilon))])
        }
        Spec::LayerNorm { epsilon, .. } => {
            p.op_with("LayerNormalization", &with_params(2), [("epsilon", Float(epsilon))])
        }
        Spec::L2Normalize => {
            let last = ranks[0] as i64 - 1;
            let norm = p.op_with("ReduceL2", &[x], [("axes", Ints(vec![last]))]);
            let norm = p.with_scalar("Max", &norm, L2Normalize::LEAST_NORM);
            p.op("Div", &[x, &norm])
        }
        Spec::Dropout { .. } | Spec::StopGradient => x.to_owned(),
        Spec::Relu | Spec::LeakyRelu { slope: 0.0 } | Spec::Elu { alpha: 0.0 } => {
            p.op("Relu", &[x])
        }
        Spec::LeakyRelu { slope } => p.op_with("LeakyRelu", &[x], [("alpha", Float(slope))]),
        Spec::Elu { alpha } => p.op_with("Elu", &[x], [("alpha", Float(alpha))]),
        Spec::Sigmoid => p.op("Sigmoid", &[x]),
        Spec::Tanh => p.op("Tanh", &[x]),
        // x · (1 + erf(x / √2)) / 2
        Spec::Gelu => {
            let scaled = p.with_scalar("Mul", x, FRAC_1_SQRT_2);
            let erf = p.op("Erf", &[&scaled]);
            let doubled = p.with_scalar("Add", &erf, 1.0);
            let gate = p.with_scalar("Mul", &doubled, 0.5);
            p.op("Mul", &[x, &gate])
        }
        // x · sigmoid(x · (LINEAR + CUBIC · x²))
        Spec::GeluTanh => {
            let square = p.op("Mul", &[x, x]);
            let cubic = p.with_scalar("Mul", &square, GELU_CUBIC);
            let slope = p.with_scalar("Add", &cubic, GELU_LINEAR);
            let logit = p.op("Mul", &[x, &slope]);
            gated(p, x, &logit)
        }
        Spec::Silu => gated(p, x, x),
        Spec::Softplus => p.op("Softplus", &[x]),
        Spec::Softmax => p.op("Softmax", &[x]),
        Spec::LogSoftmax => p.op("LogSoftmax", &[x]),
        Spec::Add => p.op("Add", values),
        Spec::Mul => p.op("Mul", values),
        Spec::Scale { factor } => p.with_scalar("Mul", x, factor),
        Spec::Concat { axis } => {
            p.op_with("Concat", values, [("axis", Int(axis as i64 - ranks[0] as i64))])
        }
        Spec::Mean { axis } => {
            let mean = p.op_with("ReduceMean", &[x], [("axes", Ints(vec![axis as i64]))]);
            let axes = p.integers(&[axis]);
            p.op("Squeeze", &[&mean, &axes])
        }
        // An extent of 0 copies the input's. A scalar has none, and becomes one row.
        Spec::Reshape { example } => {
            let shape = p.integers(&[&[usize::from(ranks[0] == 0)], &example[..]].concat());
            p.op("Reshape", &[x, &shape])
        }
        Spec::Custom { .. } => {
            return Err(Error::invalid(format!("{layer} is not built in, so it has no operators")));
        }
    })
}

fn gated(p: &mut Program, x: &str, logit: &str) -> String {
    let gate = p.op("Sigmoid", &[logit]);
    p.op("Mul", &[x, &gate])
}

fn transposed_if(p: &mut Program, transposed: bool, x: &str, rank: usize) -> String {
    if !transposed {
        return x.to_owned();
    }
    let mut axes: Vec<_> = (0..rank as i64).collect();
    axes.swap(rank - 2, rank - 1);
    p.op_with("Transpose", &[x], [("perm", Ints(axes))])
}
