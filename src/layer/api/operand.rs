//! What a layer takes each of its inputs for.

/// The name of one input of a layer, and what its values stand for.
///
/// A network's input that a layer takes as indices or as a mask is never standardised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// Real numbers, which may have a gradient.
    Real(&'static str),
    /// Whole numbers that choose among rows or places.
    Index(&'static str),
    /// A padding mask, in which 1 keeps a step and 0 hides it.
    Mask(&'static str),
    /// An array of which the layer reads the shape and no value.
    Shape(&'static str),
}

impl Operand {
    /// Returns what the layer calls the input, such as `"query"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Real(name) | Self::Index(name) | Self::Mask(name) | Self::Shape(name) => name,
        }
    }
}
