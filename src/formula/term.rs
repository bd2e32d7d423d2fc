//! The operations that formulas are made of.
//!
//! **Frozen**, as a part of the records in model files. Operations may be added, but no name or
//! meaning may change.

use serde::{Deserialize, Serialize};

/// One operation of an [`Expression`](super::Expression). It names its operands by their places among
/// the terms before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
#[non_exhaustive]
pub enum Term {
    /// The formula's input with this number.
    Input(usize),
    /// A number, which has no axes.
    Number(#[serde(with = "number")] f32),
    /// A fixed array.
    Constant {
        /// The extents of the array.
        shape: Vec<usize>,
        /// Its values, in row-major order.
        #[serde(with = "numbers")]
        values: Vec<f32>,
    },
    /// A function of each value of one term.
    Unary(Unary, usize),
    /// A function of each pair of values of two terms.
    Binary(Binary, [usize; 2]),
    /// The second term where the first is not 0, and the third elsewhere.
    Select([usize; 3]),
    /// The first term, raised to the second where it is below, and then lowered to the third.
    Clamp([usize; 3]),
    /// One value for each line of a term along an axis, which stays with the extent 1.
    Reduce {
        /// How the values of a line are combined.
        reduction: Reduction,
        /// The term that is reduced.
        operand: usize,
        /// The axis of that term. −1 is its last.
        axis: isize,
    },
}

/// A function of one value. Each is a method of [`Expr`](super::Expr), or an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unary {
    /// `−x`
    Neg,
    /// `|x|`
    Abs,
    /// −1, 0 or 1.
    Sign,
    /// `√x`
    Sqrt,
    /// `eˣ`
    Exp,
    /// `ln x`
    Ln,
    /// `ln(1 + x)`
    Ln1p,
    /// `sin x`
    Sin,
    /// `cos x`
    Cos,
    /// `tanh x`
    Tanh,
    /// `1 / (1 + e⁻ˣ)`
    Sigmoid,
    /// `ln(1 + eˣ)`
    Softplus,
    /// `x` above 0, and 0 elsewhere.
    Relu,
    /// The error function.
    Erf,
    /// `x`, with no gradient.
    Detach,
}

/// A function of two values. A comparison gives 1 where it holds and 0 elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a − b`
    Sub,
    /// `a · b`
    Mul,
    /// `a / b`
    Div,
    /// `aᵇ`
    Pow,
    /// The smaller of the two.
    Min,
    /// The larger of the two.
    Max,
    /// `a > b`
    Gt,
    /// `a ≥ b`
    Ge,
    /// `a < b`
    Lt,
    /// `a ≤ b`
    Le,
    /// `a = b`
    Eq,
}

/// A way to combine the values along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// Their mean.
    Mean,
    /// The largest.
    Amax,
    /// The logarithm of the sum of their exponentials.
    Logsumexp,
}

impl Term {
    /// Returns the places of the terms that this one reads.
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Input(_) | Self::Number(_) | Self::Constant { .. } => &[],
            Self::Unary(_, operand) | Self::Reduce { operand, .. } => std::slice::from_ref(operand),
            Self::Binary(_, operands) => operands,
            Self::Select(operands) | Self::Clamp(operands) => operands,
        }
    }

    pub(super) fn operands_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Input(_) | Self::Number(_) | Self::Constant { .. } => &mut [],
            Self::Unary(_, operand) | Self::Reduce { operand, .. } => std::slice::from_mut(operand),
            Self::Binary(_, operands) => operands,
            Self::Select(operands) | Self::Clamp(operands) => operands,
        }
    }

    /// Tells whether the term's values lie in memory. All others are computed a block at a time.
    pub(super) fn is_array(&self) -> bool {
        matches!(self, Self::Input(_) | Self::Constant { .. } | Self::Reduce { .. })
    }
}

/// A number as JSON can hold it, which is by a name if it is not finite.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, \"inf\", \"-inf\" or \"nan\" in a formula")]
enum SavedNumber {
    Finite(f32),
    Named(NonFinite),
}

#[derive(Serialize, Deserialize)]
enum NonFinite {
    #[serde(rename = "inf")]
    Infinity,
    #[serde(rename = "-inf")]
    NegativeInfinity,
    #[serde(rename = "nan")]
    NotANumber,
}

impl From<f32> for SavedNumber {
    fn from(value: f32) -> Self {
        match value {
            f32::INFINITY => Self::Named(NonFinite::Infinity),
            f32::NEG_INFINITY => Self::Named(NonFinite::NegativeInfinity),
            _ if value.is_nan() => Self::Named(NonFinite::NotANumber),
            _ => Self::Finite(value),
        }
    }
}

impl From<SavedNumber> for f32 {
    fn from(saved: SavedNumber) -> Self {
        match saved {
            SavedNumber::Finite(value) => value,
            SavedNumber::Named(NonFinite::Infinity) => Self::INFINITY,
            SavedNumber::Named(NonFinite::NegativeInfinity) => Self::NEG_INFINITY,
            SavedNumber::Named(NonFinite::NotANumber) => Self::NAN,
        }
    }
}

mod number {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::SavedNumber;

    pub fn serialize<S: Serializer>(value: &f32, to: S) -> Result<S::Ok, S::Error> {
        SavedNumber::from(*value).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<f32, D::Error> {
        SavedNumber::deserialize(from).map(f32::from)
    }
}

mod numbers {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::SavedNumber;

    pub fn serialize<S: Serializer>(values: &[f32], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(values.iter().copied().map(SavedNumber::from))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f32>, D::Error> {
        Ok(Vec::<SavedNumber>::deserialize(from)?.into_iter().map(f32::from).collect())
    }
}
