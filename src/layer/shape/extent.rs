//! Whole numbers that a layer computes from the shapes of its inputs.

use std::{fmt, ops};

use serde::{Deserialize, Serialize};

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::Operand;
use crate::onnx::{OnnxOperands, Program};

/// A model file's JSON cannot be nested without limit.
const MAX_DEPTH: usize = 32;
/// A layer that takes extents reads the values of its first input, and the shapes of up to three more.
pub(super) const OPERANDS: [Operand; 4] = [
    Operand::Real("input"),
    Operand::Shape("like"),
    Operand::Shape("like"),
    Operand::Shape("like"),
];

/// An `i64` that is computed in each pass from the extents of a layer's inputs, for
/// [`Reshape::to`](crate::layer::Reshape::to), [`Slice::between`](crate::layer::Slice::between) and
/// [`Expand`](crate::layer::Expand).
///
/// It has `+`, `-`, `*`, `/` and `%`, with another or an `i64` on either side. Division rounds down, as
/// Python's `//` does.
///
/// ```
/// use gemmnet::layer::{Extent, Layer, Slice};
/// use gemmnet::ndarray::array;
///
/// let first_half = Slice::between(1, 0, Extent::of(0, 1) / 2);
/// assert_eq!(first_half.apply(&[&array![[1, 2, 3, 4, 5]]])?, array![[1.0, 2.0]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Extent(pub(super) Expression);

/// **Frozen**, as a part of the records in model files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(crate) enum Expression {
    Number(i64),
    Of { input: usize, axis: usize },
    Binary { operator: Operator, left: Box<Self>, right: Box<Self> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
}

impl Extent {
    /// Stands for the extent of `axis` of the layer's input number `input`. Axis 0 is the batch.
    pub fn of(input: usize, axis: usize) -> Self {
        Self(Expression::Of { input, axis })
    }

    /// Takes the smaller of two.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.combined(Operator::Min, other.into())
    }

    /// Takes the larger of two.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.combined(Operator::Max, other.into())
    }

    fn combined(self, operator: Operator, right: Self) -> Self {
        Self(Expression::Binary { operator, left: Box::new(self.0), right: Box::new(right.0) })
    }
}

impl From<i64> for Extent {
    fn from(number: i64) -> Self {
        Self(Expression::Number(number))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Extent>> ops::$operator<T> for Extent {
            type Output = Extent;

            fn $method(self, right: T) -> Extent {
                self.combined(Operator::$operator, right.into())
            }
        }

        impl ops::$operator<Extent> for i64 {
            type Output = Extent;

            fn $method(self, right: Extent) -> Extent {
                Extent::from(self).combined(Operator::$operator, right)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl Operator {
    /// Returns nothing for an overflow or a division by zero.
    fn apply(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Sub => left.checked_sub(right),
            Self::Mul => left.checked_mul(right),
            Self::Div => left.checked_sub(Self::Rem.apply(left, right)?)?.checked_div(right),
            // The remainder has the sign of the divisor.
            Self::Rem => left.checked_rem(right)?.checked_add(right)?.checked_rem(right),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
        }
    }
}

impl Expression {
    /// Computes the extent or place that this stands for, which cannot be negative.
    pub(super) fn evaluate(&self, inputs: &[Shape]) -> Result<usize> {
        let value = self.value(inputs, 0)?;
        usize::try_from(value).map_err(|_| Error::shape(self, "at least 0", value))
    }

    fn value(&self, inputs: &[Shape], depth: usize) -> Result<i64> {
        if depth > MAX_DEPTH {
            return Err(Error::setting(
                "the depth of an extent",
                format!("at most {MAX_DEPTH}"),
                "more",
            ));
        }
        match self {
            Self::Number(number) => Ok(*number),
            Self::Of { input, axis } => {
                let extent = inputs.get(*input).and_then(|shape| shape.get(*axis));
                let missing =
                    || Error::shape(self, "an input with that axis", format!("{inputs:?}"));
                extent.map(|&extent| extent as i64).ok_or_else(missing)
            }
            Self::Binary { operator, left, right } => {
                let left = left.value(inputs, depth + 1)?;
                let right = right.value(inputs, depth + 1)?;
                operator.apply(left, right).ok_or_else(|| {
                    Error::invalid(format!("{self} overflows or divides by zero for {inputs:?}"))
                })
            }
        }
    }

    /// Tells whether the value depends on the number of rows of some input.
    pub(super) fn reads_batch(&self) -> bool {
        match self {
            Self::Number(_) => false,
            Self::Of { axis, .. } => *axis == 0,
            Self::Binary { left, right, .. } => left.reads_batch() || right.reads_batch(),
        }
    }

    /// Appends the operators that compute the value, as a vector of one.
    pub(super) fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
        match self {
            Self::Number(number) => onnx.integers(&[*number]),
            Self::Of { input, axis } => {
                let extent = onnx.extent(node.inputs[*input], *axis as i64);
                onnx.unsqueezed(&extent, &[0])
            }
            Self::Binary { operator, left, right } => {
                let mut left = left.export(onnx, node);
                let right = right.export(onnx, node);
                if *operator == Operator::Div {
                    // ONNX rounds a quotient towards zero, so the division is made exact first.
                    let remainder = onnx.op("Mod", &[&left, &right]);
                    left = onnx.op("Sub", &[&left, &remainder]);
                }
                let kind = match operator {
                    Operator::Add => "Add",
                    Operator::Sub => "Sub",
                    Operator::Mul => "Mul",
                    Operator::Div => "Div",
                    Operator::Rem => "Mod",
                    Operator::Min => "Min",
                    Operator::Max => "Max",
                };
                onnx.op(kind, &[&left, &right])
            }
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Of { input, axis } => write!(f, "Extent::of({input}, {axis})"),
            Self::Binary { operator, left, right } => match operator {
                Operator::Add => write!(f, "({left} + {right})"),
                Operator::Sub => write!(f, "({left} - {right})"),
                Operator::Mul => write!(f, "({left} * {right})"),
                Operator::Div => write!(f, "({left} / {right})"),
                Operator::Rem => write!(f, "({left} % {right})"),
                Operator::Min => write!(f, "min({left}, {right})"),
                Operator::Max => write!(f, "max({left}, {right})"),
            },
        }
    }
}

/// Returns the shape of the input whose values are read, if the number of inputs fits [`OPERANDS`].
pub(super) fn first_input(inputs: &[Shape]) -> Result<Shape> {
    if !(1..=OPERANDS.len()).contains(&inputs.len()) {
        let expected = format!("from 1 to {}", OPERANDS.len());
        return Err(Error::shape("number of inputs", expected, inputs.len()));
    }
    Ok(inputs[0])
}

/// Computes a shape from an expression for each of its axes.
pub(super) fn shape_of(extents: &[Expression], inputs: &[Shape]) -> Result<Shape> {
    if extents.is_empty() {
        return Err(Error::setting("the shape", "at least one extent", "none"));
    }
    let mut shape = Shape::default();
    for extent in extents {
        shape = Shape::joined(&shape, &[extent.evaluate(inputs)?])?;
    }
    Ok(shape)
}

/// Appends the operators that compute such a shape.
pub(super) fn export_shape(
    extents: &[Expression],
    onnx: &mut Program,
    node: &OnnxOperands<'_>,
) -> String {
    let extents: Vec<_> = extents.iter().map(|extent| extent.export(onnx, node)).collect();
    onnx.joined(&extents.iter().map(String::as_str).collect::<Vec<_>>(), 0)
}
