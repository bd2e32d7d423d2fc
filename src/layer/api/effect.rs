//! What a layer does to the axes and the values of its inputs.
//!
//! From these facts a graph learns where an output's classes lie, whether it still holds logits, and
//! which inputs are masks.

/// What becomes of the axes of a layer's input.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum AxisEffect<'a> {
    /// Each axis keeps its place and its meaning.
    Keeps,
    /// The output is (B, C, …), with channels on axis 1.
    MakesChannels,
    /// The output has its features on its last axis.
    MakesFeatures,
    /// Axis `i` of the output is axis `order[i]` of the input.
    Permutes {
        /// Each axis of the input, the batch's too, stands here once.
        order: &'a [usize],
    },
    /// One axis is reduced or indexed away.
    Drops {
        /// The batch is axis 0.
        axis: usize,
    },
    /// The values keep their order, under other extents.
    Reshapes,
}

/// What becomes of the values of a layer's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueEffect {
    /// Each value of the output is a copy of an input's, so it may as well be an index or a mask.
    Moves,
    /// They are picked, padded or averaged, and so stay in their range.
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
    /// The layer does not say. Unless it has parameters it is taken to pass its first input on, and
    /// unless it names its operands the later ones may be masks.
    Unknown,
}

/// What the values are that a layer has squashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueRange {
    /// Each is the probability of its own yes or no.
    Probabilities,
    /// They are probabilities that add up to 1.
    Distribution,
    /// They are the logarithms of probabilities that add up to 1.
    LogDistribution,
    /// They are above 0.
    Positive,
}
