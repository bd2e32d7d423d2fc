//! The list of built-in layers: how a model file describes each, and how it is made again.
//!
//! **Frozen.** Every later release must open what this wrote, so no name, type or meaning may
//! change. A new field needs a default, and is left out when it has that value. A layer can only
//! describe itself through a line of this list, so one that saves also loads.

use serde::{Deserialize, Serialize};

use crate::layer::image::average_pool::AvgPool;
use crate::layer::image::conv::Convolution;
use crate::layer::image::max_pool::MaxPool;
use crate::layer::image::pad::Border;
use crate::layer::image::window::{Slide, Window};
use crate::layer::sequence::attention::BiasKind;
use crate::layer::sequence::recurrent::{Cell, Recurrent};
use crate::layer::shape::extent::Expression;
use crate::layer::*;
use crate::param::Init;

/// Makes a variant of `Record` from the left of each line, and its way back from the right.
macro_rules! records {
    ($($name:ident $({ $($(#[$meta:meta])* $field:ident: $type:ty),* })? => $layer:expr,)*) => {
        /// A layer as a model file describes it.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "snake_case")]
        pub(crate) enum Record {
            $($name $({ $($(#[$meta])* $field: $type),* })?,)*
            Custom {
                kind: String,
                #[serde(default, skip_serializing_if = "String::is_empty")]
                settings: String,
            },
        }

        impl Record {
            /// Makes the layer, with its parameters declared but not allocated, whatever sizes the
            /// record claims.
            pub fn into_layer(self, name: &str) -> Result<Box<dyn StoredLayer>> {
                match self {
                    $(Self::$name $({ $($field),* })? => Ok(Box::new($layer)),)*
                    Self::Custom { kind, settings } => super::registry::construct(&kind, &settings)
                        .map_err(|error| error.within(format_args!("layer `{name}` ({kind})"))),
                }
            }
        }
    };
}

records! {
    Linear { inputs: usize, outputs: usize, bias: bool, #[serde(default, skip_serializing_if = "is_default")] prefix: String } => Linear::new(inputs, outputs).with_bias(bias).prefixed(&prefix),
    Matmul { transpose_left: bool, transpose_right: bool } => MatMul::transposing(transpose_left, transpose_right),
    Embedding { entries: usize, width: usize, #[serde(default, skip_serializing_if = "is_default")] padding_index: Option<usize> } => Embedding::new(entries, width).with_padding(padding_index),
    Constant { shape: Vec<usize> } => Constant::new(&shape, Init::Constant(0.0)),
    BatchNorm { channels: usize, epsilon: f32, momentum: f32 } => BatchNorm::new(channels).epsilon(epsilon).momentum(momentum),
    LayerNorm { features: usize, epsilon: f32, #[serde(default, skip_serializing_if = "is_default")] no_bias: bool } => LayerNorm::new(features).epsilon(epsilon).with_bias(!no_bias),
    L2Normalize => L2Normalize,
    Dropout { probability: f32 } => Dropout::new(probability),
    Relu => Activation::Relu,
    LeakyRelu { slope: f32 } => Activation::LeakyRelu(slope),
    Elu { alpha: f32 } => Activation::Elu(alpha),
    Sigmoid => Activation::Sigmoid,
    Tanh => Activation::Tanh,
    Gelu => Activation::Gelu,
    GeluTanh => Activation::GeluTanh,
    Silu => Activation::Silu,
    Softplus => Activation::Softplus,
    Softmax => Softmax,
    LogSoftmax => LogSoftmax,
    Add => Add,
    Mul => Mul,
    Scale { factor: f32, #[serde(default, skip_serializing_if = "is_default")] offset: f32 } => Scale::new(factor).offset(offset),
    Concat { axis: usize } => Concat::new(axis),
    Mean { axis: usize } => Mean::new(axis),
    Reshape { example: Extents } => Reshape::new(&example.to_vec()),
    StopGradient => StopGradient,
    Conv1d { inputs: usize, outputs: usize, groups: usize, bias: bool, window: Slide } => Convolution::new([inputs, outputs, groups], Window::line(window), None, bias),
    Conv2d { inputs: usize, outputs: usize, groups: usize, bias: bool, window: [Slide; 2] } => Convolution::new([inputs, outputs, groups], Window::plane(window), None, bias),
    ConvTranspose2d { inputs: usize, outputs: usize, groups: usize, bias: bool, window: [Slide; 2], output_padding: [usize; 2] } => Convolution::new([inputs, outputs, groups], Window::plane(window), Some(output_padding), bias),
    MaxPool1d { window: Slide, ceil_mode: bool } => MaxPool { window: Window::line(window), ceil_mode },
    MaxPool2d { window: [Slide; 2], ceil_mode: bool } => MaxPool { window: Window::plane(window), ceil_mode },
    AvgPool1d { window: Slide, ceil_mode: bool, counts_padding: bool } => AvgPool { window: Window::line(window), ceil_mode, counts_padding },
    AvgPool2d { window: [Slide; 2], ceil_mode: bool, counts_padding: bool } => AvgPool { window: Window::plane(window), ceil_mode, counts_padding },
    AdaptiveAvgPool2d { size: [usize; 2] } => AdaptiveAvgPool2d::new(size),
    Upsample { factor: [usize; 2], bilinear: bool } => Upsample { factor, bilinear },
    Pad { amounts: Vec<usize>, border: Border } => Pad { amounts, border },
    Flatten => Flatten,
    GroupNorm { groups: usize, channels: usize, epsilon: f32 } => GroupNorm::new(groups, channels).epsilon(epsilon),
    Dropout2d { probability: f32 } => Dropout2d::new(probability),
    Prelu { channels: usize } => PRelu::new(channels),
    Relu6 => Activation::Relu6,
    Hardswish => Activation::Hardswish,
    Attention { heads: usize, key_heads: usize, causal: bool, dropout: f32, rotary: Option<f32>, #[serde(default, skip_serializing_if = "is_default")] scale: Option<f32>, #[serde(default, skip_serializing_if = "is_default")] bias: Option<BiasKind> } => Attention { heads, key_heads, causal, dropout, rotary, scale, bias },
    LearnedPositions { length: usize, width: usize } => Positions::learned(length, width),
    SinusoidalPositions => Positions::sinusoidal(),
    RmsNorm { features: usize, epsilon: f32 } => RmsNorm::new(features).epsilon(epsilon),
    Lstm { inputs: usize, hidden: usize, bidirectional: bool, appends_state: bool } => Recurrent::new(Cell::Lstm, inputs, hidden, bidirectional).appending_state(appends_state),
    Gru { inputs: usize, hidden: usize, bidirectional: bool, appends_state: bool } => Recurrent::new(Cell::Gru, inputs, hidden, bidirectional).appending_state(appends_state),
    Permute { axes: Vec<usize> } => Permute::new(&axes),
    Slice { axis: usize, start: usize, end: Option<usize>, from_end: bool, drops_axis: bool } => Slice { axis, start, end, from_end, drops_axis },
    DynamicReshape { shape: Vec<Expression> } => DynamicReshape { shape },
    DynamicSlice { axis: usize, start: Expression, end: Expression } => DynamicSlice { axis, start, end },
    Expand { shape: Vec<Expression> } => Expand { shape },
    Sub => Sub,
    Div => Div,
    Exp => Exp,
    Log => Log,
    Sum { axis: usize } => Sum::new(axis),
    Max { axis: usize } => Max::new(axis),
    GaussianNoise { deviation: f32 } => GaussianNoise::new(deviation),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Extents as a model file holds them, with `null` for [`Shape::ANY`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Extents(Vec<Option<usize>>);

impl Extents {
    pub fn new(extents: impl IntoIterator<Item = usize>) -> Self {
        Self(extents.into_iter().map(|extent| (extent != Shape::ANY).then_some(extent)).collect())
    }

    pub fn to_vec(&self) -> Vec<usize> {
        self.0.iter().map(|extent| extent.unwrap_or(Shape::ANY)).collect()
    }
}
