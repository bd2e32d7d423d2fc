//! ONNX's operators, each as nodes of a draft.

mod activations;
mod arithmetic;
mod call;
mod constants;
mod convolutions;
mod indexing;
mod norms;
mod pad;
mod pools;
mod products;
mod recurrent;
mod reductions;
mod resize;
mod shapes;
mod window;

pub use call::{Call, Value, axis_within};

use super::draft::Id;
use super::number::Rounding;
use crate::error::Result;
use crate::formula::{Binary, Expr, Reduction};
use arithmetic::{binary, logical, rounding, test, unary};
use reductions::{Extreme, reduce};

pub struct Operator {
    pub name: &'static str,
    /// The attributes that it understands, between spaces. A node with any other is refused.
    pub attributes: &'static str,
    /// Returns the first output.
    pub translate: fn(&mut Call<'_>) -> Result<Id>,
}

const fn op(
    name: &'static str,
    attributes: &'static str,
    translate: fn(&mut Call<'_>) -> Result<Id>,
) -> Operator {
    Operator { name, attributes, translate }
}

pub fn find(name: &str) -> Option<&'static Operator> {
    OPERATORS.iter().find(|operator| operator.name == name)
}

const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const ARG: &str = "axis keepdims select_last_index";

static OPERATORS: &[Operator] = &[
    // Arithmetic
    op("Abs", "", |call| unary(call, Expr::abs)),
    op("Add", "", |call| binary(call, Binary::Add)),
    op("Ceil", "", |call| rounding(call, Rounding::Up)),
    op("Clip", "", arithmetic::clip),
    op("Cos", "", |call| unary(call, Expr::cos)),
    op("Div", "", arithmetic::div),
    op("Erf", "", |call| unary(call, Expr::erf)),
    op("Exp", "", |call| unary(call, Expr::exp)),
    op("Floor", "", |call| rounding(call, Rounding::Down)),
    op("Log", "", |call| unary(call, Expr::ln)),
    op("Max", "", |call| binary(call, Binary::Max)),
    op("Mean", "", arithmetic::mean),
    op("Min", "", |call| binary(call, Binary::Min)),
    op("Mod", "fmod", arithmetic::modulo),
    op("Mul", "", |call| binary(call, Binary::Mul)),
    op("Neg", "", |call| unary(call, |x| -x)),
    op("Pow", "", |call| binary(call, Binary::Pow)),
    op("Reciprocal", "", |call| unary(call, |x| 1.0 / x)),
    op("Round", "", |call| rounding(call, Rounding::Nearest)),
    op("Sign", "", |call| unary(call, Expr::sign)),
    op("Sin", "", |call| unary(call, Expr::sin)),
    op("Sqrt", "", |call| unary(call, Expr::sqrt)),
    op("Sub", "", |call| binary(call, Binary::Sub)),
    op("Sum", "", |call| binary(call, Binary::Add)),
    op("Tan", "", |call| unary(call, |x| x.sin() / x.cos())),
    // Logic
    op("And", "", |call| logical(call, Expr::min)),
    op("Equal", "", |call| logical(call, Expr::eq)),
    op("Greater", "", |call| logical(call, Expr::gt)),
    op("GreaterOrEqual", "", |call| logical(call, Expr::ge)),
    op("IsInf", "detect_negative detect_positive", arithmetic::is_inf),
    op("IsNaN", "", |call| test(call, |x| 1.0 - x.eq(x))),
    op("Less", "", |call| logical(call, Expr::lt)),
    op("LessOrEqual", "", |call| logical(call, Expr::le)),
    op("Not", "", |call| test(call, |x| 1.0 - x)),
    op("Or", "", |call| logical(call, Expr::max)),
    op("Where", "", arithmetic::choose),
    op("Xor", "", |call| logical(call, |a, b| 1.0 - a.eq(b))),
    // Activations
    op("Celu", "alpha", activations::celu),
    op("Elu", "alpha", activations::elu),
    op("Gelu", "approximate", activations::gelu),
    op("HardSigmoid", "alpha beta", activations::hard_sigmoid),
    op("HardSwish", "", activations::hard_swish),
    op("LeakyRelu", "alpha", activations::leaky_relu),
    op("LogSoftmax", "axis", activations::log_softmax),
    op("Mish", "", |call| unary(call, |x| x * x.softplus().tanh())),
    op("PRelu", "", activations::prelu),
    op("Relu", "", |call| unary(call, Expr::relu)),
    op("Selu", "alpha gamma", activations::selu),
    op("Sigmoid", "", |call| unary(call, Expr::sigmoid)),
    op("Softmax", "axis", activations::softmax),
    op("Softplus", "", |call| unary(call, Expr::softplus)),
    op("Softsign", "", |call| unary(call, |x| x / (1.0 + x.abs()))),
    op("Tanh", "", |call| unary(call, Expr::tanh)),
    op("ThresholdedRelu", "alpha", activations::thresholded_relu),
    // Reductions
    op("ArgMax", ARG, |call| reductions::place_of(call, Extreme::Largest)),
    op("ArgMin", ARG, |call| reductions::place_of(call, Extreme::Smallest)),
    op("CumSum", "exclusive reverse", reductions::cumulative_sum),
    op("ReduceL1", REDUCE, |call| reduce(call, Expr::abs, Reduction::Sum, |y| y)),
    op("ReduceL2", REDUCE, |call| reduce(call, |x| x * x, Reduction::Sum, Expr::sqrt)),
    op("ReduceLogSum", REDUCE, |call| reduce(call, |x| x, Reduction::Sum, Expr::ln)),
    op("ReduceLogSumExp", REDUCE, |call| reduce(call, |x| x, Reduction::Logsumexp, |y| y)),
    op("ReduceMax", REDUCE, |call| reduce(call, |x| x, Reduction::Amax, |y| y)),
    op("ReduceMean", REDUCE, |call| reduce(call, |x| x, Reduction::Mean, |y| y)),
    op("ReduceMin", REDUCE, |call| reduce(call, |x| -x, Reduction::Amax, |y| -y)),
    op("ReduceProd", REDUCE, reductions::product),
    op("ReduceSum", REDUCE, |call| reduce(call, |x| x, Reduction::Sum, |y| y)),
    op("ReduceSumSquare", REDUCE, |call| reduce(call, |x| x * x, Reduction::Sum, |y| y)),
    op("TopK", "axis largest sorted", reductions::top_k),
    // Products and recurrent layers
    op("Einsum", "equation", products::einsum),
    op("Gemm", "alpha beta transA transB", products::gemm),
    op("GRU", "activations direction hidden_size layout linear_before_reset", recurrent::gru),
    op("LSTM", "activations direction hidden_size input_forget layout", recurrent::lstm),
    op("MatMul", "", products::matmul),
    // Images
    op("AveragePool", pools::AVERAGE_ATTRIBUTES, pools::average),
    op("Conv", convolutions::ATTRIBUTES, convolutions::conv),
    op("ConvTranspose", convolutions::TRANSPOSED_ATTRIBUTES, convolutions::conv_transpose),
    op("DepthToSpace", "blocksize mode", shapes::depth_to_space),
    op("GlobalAveragePool", "", |call| reductions::global_pool(call, Reduction::Mean)),
    op("GlobalMaxPool", "", |call| reductions::global_pool(call, Reduction::Amax)),
    op("MaxPool", pools::MAX_ATTRIBUTES, pools::max),
    op("Pad", "mode", pad::pad),
    op("Resize", resize::ATTRIBUTES, resize::resize),
    op("SpaceToDepth", "blocksize", shapes::space_to_depth),
    // Normalisation
    op("BatchNormalization", "epsilon momentum training_mode", norms::batch),
    op("Dropout", "ratio seed", norms::dropout),
    op("GroupNormalization", "epsilon num_groups stash_type", norms::group),
    op("InstanceNormalization", "epsilon", norms::instance),
    op("LayerNormalization", "axis epsilon stash_type", norms::layer),
    // Shapes
    op("Concat", "axis", shapes::concat),
    op("Expand", "", shapes::expand),
    op("Flatten", "axis", shapes::flatten),
    op("Reshape", "allowzero", shapes::reshape),
    op("Split", "axis num_outputs split", shapes::split),
    op("Squeeze", "axes", shapes::squeeze),
    op("Tile", "", shapes::tile),
    op("Transpose", "perm", shapes::transpose),
    op("Unsqueeze", "axes", shapes::unsqueeze),
    // Indexing
    op("Gather", "axis", indexing::gather),
    op("GatherElements", "axis", indexing::gather_elements),
    op("GatherND", "batch_dims", indexing::gather_nd),
    op("ScatterElements", "axis reduction", indexing::scatter_elements),
    op("Slice", "", indexing::slice),
    op("Trilu", "upper", indexing::triangle),
    // Constants and types
    op("Cast", "saturate to", constants::cast),
    op("CastLike", "saturate", constants::cast_like),
    op("Constant", "value value_float value_floats value_int value_ints", constants::constant),
    op("ConstantOfShape", "value", constants::constant_of_shape),
    op("Identity", "", constants::identity),
    op("Range", "", constants::range),
    op("Shape", "end start", constants::shape),
    op("Size", "", constants::size),
];

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_operator_and_their_count() {
        let manual = include_str!("../../../../docs/onnx-import.md");
        let words: Vec<_> = manual.split(|c: char| !c.is_alphanumeric()).collect();
        for operator in super::OPERATORS {
            assert!(words.contains(&operator.name), "{}", operator.name);
        }
        assert!(manual.contains(&format!("{} operators", super::OPERATORS.len())));
    }
}
