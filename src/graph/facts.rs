//! What the analyses record about a graph's inputs and nodes.

use crate::layer::ValueRange;

/// An extent that may differ from batch to batch.
#[derive(Clone, Debug)]
pub(crate) struct FreeAxis {
    pub name: Option<String>,
    /// The axes of required inputs that have this extent. Without a name there is one.
    pub places: Vec<AxisPlace>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AxisPlace {
    /// The input's place among the graph's.
    pub input: usize,
    /// The axis of its examples.
    pub axis: usize,
}

/// What the values of an input are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbers {
    Real,
    /// Layers take them only as indices or as a mask.
    Whole,
    /// They are whole, and index a table with more rows than an `f32` can count.
    LongIndices,
}

/// What is known of a node's values before any is computed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meaning {
    /// The axis that holds the channels of an earlier convolution, if one still does.
    pub channel_axis: Option<usize>,
    pub(super) squashing: Option<Squashing>,
}

/// The layer that put a node's values into a range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Squashing {
    pub range: ValueRange,
    pub node: usize,
    pub kind: &'static str,
}

impl Meaning {
    pub fn range(&self) -> Option<ValueRange> {
        self.squashing.map(|squashing| squashing.range)
    }

    pub fn holds_probabilities(&self) -> bool {
        matches!(self.range(), Some(ValueRange::Probabilities | ValueRange::Distribution))
    }
}
