//! What each built-in layer does to the axes and the values of its inputs, read from its record.
//!
//! From these facts a graph learns where an output's classes lie, whether it still holds logits, and
//! which inputs are masks.

use crate::layer::Record;

/// What becomes of the axes of a layer's input.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AxisEffect<'a> {
    /// Each axis keeps its place and its meaning.
    Keeps,
    /// The output is (B, C, …), with channels on axis 1.
    MakesChannels,
    /// The output has its features on its last axis.
    MakesFeatures,
    /// Axis `i` of the output is axis `order[i]` of the input.
    Permutes { order: &'a [usize] },
    /// This axis is reduced or indexed away.
    Drops { axis: usize },
    /// The values keep their order, under other extents.
    Reshapes,
}

/// What becomes of the values of a layer's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueEffect {
    /// They are moved, picked or averaged, and so stay in their range.
    Keeps,
    /// They are scaled by a constant or added up along an axis.
    Rescales,
    /// They are mapped into a range that logits do not have.
    Squashes(ValueRange),
    /// Two inputs are added or subtracted.
    Adds,
    /// Two inputs are multiplied value by value.
    Multiplies,
    /// Two inputs are multiplied as matrices.
    MultipliesMatrices,
    /// The first input is divided by the second.
    Divides,
    /// New features are computed from them.
    Transforms,
}

/// What the values are that a layer has squashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueRange {
    /// Each is the probability of its own yes or no.
    Probabilities,
    /// They are probabilities that add up to 1.
    Distribution,
    /// They are the logarithms of probabilities that add up to 1.
    LogDistribution,
    /// They are above 0.
    Positive,
}

impl Record {
    pub fn axis_effect(&self) -> AxisEffect<'_> {
        match self {
            Self::Conv1d { .. }
            | Self::Conv2d { .. }
            | Self::ConvTranspose2d { .. }
            | Self::MaxPool2d { .. }
            | Self::AvgPool2d { .. }
            | Self::AdaptiveAvgPool2d { .. }
            | Self::Upsample { .. } => AxisEffect::MakesChannels,
            Self::Linear { .. }
            | Self::Matmul { .. }
            | Self::Embedding { .. }
            | Self::Attention { .. }
            | Self::Lstm { .. }
            | Self::Gru { .. }
            | Self::Softmax
            | Self::LogSoftmax => AxisEffect::MakesFeatures,
            Self::Permute { axes } => AxisEffect::Permutes { order: axes },
            Self::Mean { axis }
            | Self::Sum { axis }
            | Self::Max { axis }
            | Self::Slice { axis, drops_axis: true, .. } => AxisEffect::Drops { axis: *axis },
            Self::Reshape { .. } | Self::DynamicReshape { .. } | Self::Flatten => {
                AxisEffect::Reshapes
            }
            _ => AxisEffect::Keeps,
        }
    }

    /// Tells whether each value of the output is a copy of an input's, so that it may as well be an
    /// index or a mask.
    pub fn only_moves_values(&self) -> bool {
        matches!(
            self,
            Self::Reshape { .. }
                | Self::Flatten
                | Self::Permute { .. }
                | Self::Slice { .. }
                | Self::DynamicReshape { .. }
                | Self::DynamicSlice { .. }
                | Self::Expand { .. }
                | Self::Concat { .. }
                | Self::StopGradient
        )
    }

    pub fn value_effect(&self) -> ValueEffect {
        match self {
            _ if self.only_moves_values() => ValueEffect::Keeps,
            Self::Pad { .. }
            | Self::Upsample { .. }
            | Self::Dropout { .. }
            | Self::Dropout2d { .. }
            | Self::Mean { .. }
            | Self::Max { .. }
            | Self::MaxPool1d { .. }
            | Self::MaxPool2d { .. }
            | Self::AvgPool1d { .. }
            | Self::AvgPool2d { .. }
            | Self::AdaptiveAvgPool2d { .. } => ValueEffect::Keeps,
            Self::Scale { .. } | Self::Sum { .. } => ValueEffect::Rescales,
            Self::Sigmoid => ValueEffect::Squashes(ValueRange::Probabilities),
            Self::Softmax => ValueEffect::Squashes(ValueRange::Distribution),
            Self::LogSoftmax => ValueEffect::Squashes(ValueRange::LogDistribution),
            Self::Exp | Self::Softplus => ValueEffect::Squashes(ValueRange::Positive),
            Self::Add | Self::Sub => ValueEffect::Adds,
            Self::Mul => ValueEffect::Multiplies,
            Self::Matmul { .. } => ValueEffect::MultipliesMatrices,
            Self::Div => ValueEffect::Divides,
            _ => ValueEffect::Transforms,
        }
    }
}
