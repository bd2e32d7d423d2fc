//! The numbers that constant folding computes with.

use super::size::Size;
use crate::formula::{Binary, Term, Unary};

/// A value that is known before any input is.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    /// Every whole number of an `i64`'s range has this form, whatever the type of its tensor.
    Whole(i64),
    Real(f32),
    /// A size over a positive number. Exporters halve and double the sides of pictures as floats.
    Free {
        size: Size,
        divisor: u32,
    },
}

/// A way to make a number whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounding {
    Down,
    Up,
    TowardsZero,
    /// A tie goes to the even neighbour.
    Nearest,
}

/// A real number with more binary digits after the point is not multiplied with a size.
const MAX_DIVISOR: u32 = 1 << 10;

impl From<f32> for Number {
    fn from(real: f32) -> Self {
        let is_whole = real.fract() == 0.0 && real.abs() < i64::MAX as f32;
        if is_whole { Self::Whole(real as i64) } else { Self::Real(real) }
    }
}

impl From<Size> for Number {
    fn from(size: Size) -> Self {
        size.number().map_or(Self::Free { size, divisor: 1 }, Self::Whole)
    }
}

impl Number {
    fn fraction(size: Size, divisor: u32) -> Self {
        match (size.exact_quotient(&i64::from(divisor).into()), size.number()) {
            (Some(whole), _) => whole.into(),
            (None, Some(number)) => (number as f32 / divisor as f32).into(),
            (None, None) => Self::Free { size, divisor },
        }
    }

    /// Returns the number as a size, if it is whole.
    pub fn size(&self) -> Option<Size> {
        self.as_fraction().and_then(|(size, divisor)| (divisor == 1).then_some(size))
    }

    /// Returns the nearest `f32`, unless the number depends on a free axis.
    pub fn real(&self) -> Option<f32> {
        match *self {
            Self::Whole(whole) => Some(whole as f32),
            Self::Real(real) => Some(real),
            Self::Free { .. } => None,
        }
    }

    fn as_fraction(&self) -> Option<(Size, u32)> {
        match self {
            Self::Whole(whole) => Some(((*whole).into(), 1)),
            Self::Free { size, divisor } => Some((size.clone(), *divisor)),
            Self::Real(real) => {
                let mut divisors = (1..=MAX_DIVISOR.ilog2()).map(|digits| 1_u32 << digits);
                let divisor = divisors.find(|&divisor| (real * divisor as f32).fract() == 0.0)?;
                let dividend = real * divisor as f32;
                (real.fract() != 0.0).then(|| ((dividend as i64).into(), divisor))
            }
        }
    }

    pub fn rounded(&self, rounding: Rounding) -> Option<Self> {
        let (size, divisor) = match self {
            Self::Whole(_) | Self::Free { divisor: 1, .. } => return Some(self.clone()),
            Self::Free { size, divisor } => (size, i64::from(*divisor)),
            Self::Real(real) => {
                return Some(Self::from(match rounding {
                    Rounding::Down => real.floor(),
                    Rounding::Up => real.ceil(),
                    Rounding::TowardsZero => real.trunc(),
                    Rounding::Nearest => real.round_ties_even(),
                }));
            }
        };
        Some(Self::from(match rounding {
            Rounding::Down => size.quotient(divisor),
            Rounding::Up => size.quotient_up(divisor),
            Rounding::TowardsZero => truncated_quotient(size, &divisor.into())?,
            Rounding::Nearest => return None,
        }))
    }

    /// Divides whole numbers, and rounds down or towards zero.
    pub fn quotient(&self, divisor: &Self, rounding: Rounding) -> Option<Self> {
        let dividend = self.size()?;
        let divisor = divisor.size()?;
        match rounding {
            Rounding::Down => Some(dividend.quotient(divisor).into()),
            _ => truncated_quotient(&dividend, &divisor).map(Self::from),
        }
    }

    /// Computes a term of a formula, unless that is left to the network.
    pub fn compute(term: &Term, operands: &[&Self]) -> Option<Self> {
        let binary = |function, a, b| Self::compute(&Term::Binary(function, [0; 2]), &[a, b]);
        match (term, operands) {
            (Term::Unary(Unary::Neg, _), [x]) => binary(Binary::Sub, &Self::Whole(0), x),
            (Term::Unary(Unary::Abs, _), [x]) => {
                binary(Binary::Max, x, &binary(Binary::Sub, &Self::Whole(0), x)?)
            }
            (Term::Unary(Unary::Sqrt, _), [x]) => Some(x.real()?.sqrt().into()),
            (Term::Binary(function, _), [a, b]) => a.combined(*function, b),
            (Term::Clamp(_), [x, least, most]) => {
                binary(Binary::Min, &binary(Binary::Max, x, least)?, most)
            }
            (Term::Select(_), [condition, then, otherwise]) => match condition.real() {
                Some(0.0) => Some((*otherwise).clone()),
                Some(_) => Some((*then).clone()),
                None => {
                    let otherwise = otherwise.size()?;
                    let holds = is_nonzero(&condition.size()?);
                    Some((holds * (then.size()? - &otherwise) + otherwise).into())
                }
            },
            _ => None,
        }
    }

    fn combined(&self, function: Binary, other: &Self) -> Option<Self> {
        if let (&Self::Whole(a), &Self::Whole(b)) = (self, other)
            && let Some(exact) = combine_wholes(function, a, b)
        {
            return Some(Self::Whole(exact));
        }
        match self.real().zip(other.real()) {
            Some((a, b)) => combine_reals(function, a, b).map(Self::from),
            None => self.combined_as_fractions(function, other),
        }
    }

    fn combined_as_fractions(&self, function: Binary, other: &Self) -> Option<Self> {
        let (own, own_divisor) = self.as_fraction()?;
        let (other, other_divisor) = other.as_fraction()?;
        let divisor = own_divisor.checked_mul(other_divisor)?;
        let a = &own * i64::from(other_divisor);
        let b = &other * i64::from(own_divisor);
        Some(match function {
            Binary::Add => Self::fraction(a + b, divisor),
            Binary::Sub => Self::fraction(a - b, divisor),
            Binary::Mul => Self::fraction(own * other, divisor),
            Binary::Div => Self::fraction(a, b.fixed().filter(|&b| b > 0)?.try_into().ok()?),
            Binary::Min => Self::fraction(a.lesser(b), divisor),
            Binary::Max => Self::fraction(a.greater(b), divisor),
            Binary::Gt => (a - b).step().into(),
            Binary::Ge => (a - b + 1).step().into(),
            Binary::Lt => (b - a).step().into(),
            Binary::Le => (b - a + 1).step().into(),
            Binary::Eq => (Size::from(1) - is_nonzero(&(a - b))).into(),
            Binary::Pow => return None,
        })
    }
}

fn is_nonzero(size: &Size) -> Size {
    size.step() + (size * -1).step()
}

fn truncated_quotient(dividend: &Size, divisor: &Size) -> Option<Size> {
    if divisor.is_at_most(-1) {
        return truncated_quotient(&(dividend * -1), &(divisor * -1));
    }
    let of_positive_part = |size: &Size| size.greater(0).quotient(divisor);
    divisor.is_at_least(0).then(|| of_positive_part(dividend) - of_positive_part(&(dividend * -1)))
}

fn combine_wholes(function: Binary, a: i64, b: i64) -> Option<i64> {
    match function {
        Binary::Add => a.checked_add(b),
        Binary::Sub => a.checked_sub(b),
        Binary::Mul => a.checked_mul(b),
        Binary::Div => None,
        Binary::Pow => a.checked_pow(b.try_into().ok()?),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        _ => compare(function, a, b).map(i64::from),
    }
}

fn combine_reals(function: Binary, a: f32, b: f32) -> Option<f32> {
    match function {
        _ if a.is_nan() || b.is_nan() => None,
        Binary::Add => Some(a + b),
        Binary::Sub => Some(a - b),
        Binary::Mul => Some(a * b),
        Binary::Div => Some(a / b),
        Binary::Pow => Some(f64::from(a).powf(b.into()) as f32),
        Binary::Min => Some(a.min(b)),
        Binary::Max => Some(a.max(b)),
        _ => compare(function, a, b).map(f32::from),
    }
}

fn compare<T: PartialOrd>(function: Binary, a: T, b: T) -> Option<bool> {
    match function {
        Binary::Gt => Some(a > b),
        Binary::Ge => Some(a >= b),
        Binary::Lt => Some(a < b),
        Binary::Le => Some(a <= b),
        Binary::Eq => Some(a == b),
        _ => None,
    }
}
