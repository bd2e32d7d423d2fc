//! Whole numbers that depend on the free axes of the inputs.
//!
//! A size is a polynomial in a normal form, so two that are equal for every input mostly compare equal.
//! Every operation is exact. One whose outcome is the same for all extents gives that outcome alone.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Sub};
use std::rc::Rc;

use crate::layer::Extent;

/// No axis is longer, since BLAS counts in an `i32`.
const MAX_EXTENT: i128 = i32::MAX as i128;
/// A size with more parts is given up, so that a file cannot make one grow without end.
const MAX_PARTS: usize = 200;

/// An axis of one of the graph's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Axis {
    pub input: usize,
    pub axis: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Factor {
    Axis(Axis),
    /// It is rounded down.
    Quotient(Size, Size),
    Min(Size, Size),
    Max(Size, Size),
    /// The result of an overflow, of a division by zero, or of too many operations.
    Lost,
}

/// A sum of products of sorted factors, each with a coefficient that is not 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(Rc<BTreeMap<Vec<Factor>, i128>>);

/// The least and the greatest value that a size can have.
#[derive(Clone, Copy)]
struct Bounds {
    least: i128,
    most: i128,
}

impl Bounds {
    /// Returns the bounds of a function that is monotonic in each of two values.
    fn combined(self, other: Self, function: impl Fn(i128, i128) -> i128) -> Self {
        let corners = [self.least, self.most]
            .map(|own| [other.least, other.most].map(|other| function(own, other)));
        let corners = corners.as_flattened().iter().copied();
        Self {
            least: corners.clone().fold(i128::MAX, i128::min),
            most: corners.fold(i128::MIN, i128::max),
        }
    }
}

impl Factor {
    fn bounds(&self) -> Bounds {
        match self {
            Self::Axis(_) => Bounds { least: 1, most: MAX_EXTENT },
            Self::Quotient(a, b) if b.bounds().least > 0 => {
                a.bounds().combined(b.bounds(), i128::div_euclid)
            }
            Self::Min(a, b) => a.bounds().combined(b.bounds(), i128::min),
            Self::Max(a, b) => a.bounds().combined(b.bounds(), i128::max),
            Self::Quotient(..) | Self::Lost => {
                Bounds { least: i64::MIN.into(), most: i64::MAX.into() }
            }
        }
    }

    fn parts(&self) -> usize {
        match self {
            Self::Axis(_) => 1,
            Self::Quotient(a, b) | Self::Min(a, b) | Self::Max(a, b) => a.parts() + b.parts(),
            Self::Lost => MAX_PARTS,
        }
    }

    fn extent(&self, of_axis: &mut dyn FnMut(Axis) -> Extent) -> Option<Extent> {
        Some(match self {
            Self::Axis(axis) => of_axis(*axis),
            Self::Quotient(a, b) => a.extent(of_axis)? / b.extent(of_axis)?,
            Self::Min(a, b) => a.extent(of_axis)?.min(b.extent(of_axis)?),
            Self::Max(a, b) => a.extent(of_axis)?.max(b.extent(of_axis)?),
            Self::Lost => return None,
        })
    }
}

impl Size {
    /// Adds up terms, whose factors need not be sorted.
    fn sum(terms: impl IntoIterator<Item = (Vec<Factor>, i128)>) -> Self {
        let mut sums = BTreeMap::new();
        for (mut factors, coefficient) in terms {
            factors.sort();
            let sum: &mut i128 = sums.entry(factors).or_default();
            *sum = sum.saturating_add(coefficient);
        }
        sums.retain(|_, coefficient| *coefficient != 0);
        let overflows = sums.values().any(|coefficient| coefficient.unsigned_abs() > 1 << 64);
        let size = Self(Rc::new(sums));
        if overflows || size.is_lost() { Self::lost() } else { size }
    }

    fn lost() -> Self {
        Self(Rc::new([(vec![Factor::Lost], 1)].into()))
    }

    fn of(factor: Factor) -> Self {
        Self::sum([(vec![factor], 1)])
    }

    pub fn of_axis(axis: Axis) -> Self {
        Self::of(Factor::Axis(axis))
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Self>) -> Self {
        sizes.into_iter().fold(1.into(), |product, size| product * size)
    }

    fn terms(&self) -> impl Iterator<Item = (Vec<Factor>, i128)> {
        self.0.iter().map(|(factors, &coefficient)| (factors.clone(), coefficient))
    }

    fn parts(&self) -> usize {
        self.0.keys().map(|factors| 1 + factors.iter().map(Factor::parts).sum::<usize>()).sum()
    }

    /// Tells whether the size could not be computed. No other method's answer means anything then.
    pub fn is_lost(&self) -> bool {
        self.parts() > MAX_PARTS
    }

    /// Returns the number that the size always is, if there is one.
    pub fn number(&self) -> Option<i64> {
        let is_fixed = self.0.keys().all(Vec::is_empty);
        i64::try_from(self.0.values().sum::<i128>()).ok().filter(|_| is_fixed)
    }

    /// Returns that number if it can be an extent.
    pub fn fixed(&self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    pub fn is(&self, number: i64) -> bool {
        self.number() == Some(number)
    }

    fn sole_factor(&self) -> Option<&Factor> {
        match self.0.first_key_value().map(|(factors, coefficient)| (&factors[..], coefficient)) {
            Some(([factor], 1)) if self.0.len() == 1 => Some(factor),
            _ => None,
        }
    }

    /// Returns the axis that the size is, if it is no more than that.
    pub fn axis(&self) -> Option<Axis> {
        if let Factor::Axis(axis) = self.sole_factor()? { Some(*axis) } else { None }
    }

    fn bounds(&self) -> Bounds {
        let of_term = |(factors, &coefficient): (&Vec<Factor>, &i128)| {
            let start = Bounds { least: coefficient, most: coefficient };
            let bounds = factors.iter().map(Factor::bounds);
            bounds.fold(start, |product, factor| product.combined(factor, i128::saturating_mul))
        };
        let zero = Bounds { least: 0, most: 0 };
        self.0.iter().map(of_term).fold(zero, |sum, term| sum.combined(term, i128::saturating_add))
    }

    /// Returns a lower bound that also knows how near a quotient lies to its dividend.
    fn least(&self) -> i128 {
        let plain = self.bounds().least;
        for (factors, &coefficient) in self.0.iter().filter(|_| plain < 0) {
            if let [Factor::Quotient(dividend, divisor)] = &factors[..]
                && let Some(number @ 1..) = divisor.number()
            {
                let others = self - Self::sum([(factors.clone(), coefficient)]);
                let remainder = if coefficient > 0 { number - 1 } else { 0 };
                let multiple = (dividend - remainder) * Self::sum([(Vec::new(), coefficient)]);
                let scaled = others * divisor + multiple;
                if scaled.is_lost() {
                    break;
                }
                let rounded_up = scaled.least().saturating_add(i128::from(number) - 1);
                return plain.max(rounded_up.div_euclid(number.into()));
            }
        }
        plain
    }

    /// Tells whether the size is known never to exceed another.
    pub fn is_at_most(&self, other: impl Into<Self>) -> bool {
        let other = other.into();
        let is_below = |low: &Self, high: &Self| (high - low).least() >= 0;
        is_below(self, &other)
            || matches!(self.sole_factor(), Some(Factor::Min(a, b)) if is_below(a, &other) || is_below(b, &other))
            || matches!(other.sole_factor(), Some(Factor::Max(a, b)) if is_below(self, a) || is_below(self, b))
    }

    pub fn is_at_least(&self, other: impl Into<Self>) -> bool {
        other.into().is_at_most(self)
    }

    pub fn lesser(&self, other: impl Into<Self>) -> Self {
        match other.into() {
            other if self.is_at_most(&other) => self.clone(),
            other if other.is_at_most(self) => other,
            other => Self::of(Factor::Min(self.min(&other).clone(), self.max(&other).clone())),
        }
    }

    pub fn greater(&self, other: impl Into<Self>) -> Self {
        match other.into() {
            other if other.is_at_most(self) => self.clone(),
            other if self.is_at_most(&other) => other,
            other => Self::of(Factor::Max(self.min(&other).clone(), self.max(&other).clone())),
        }
    }

    /// Gives 1 where the size is above 0, and 0 elsewhere.
    pub fn step(&self) -> Self {
        self.greater(0).lesser(1)
    }

    /// Returns the polynomial that gives this one when it is multiplied by `divisor`, if there is one.
    pub fn exact_quotient(&self, divisor: &Self) -> Option<Self> {
        let leading = |size: &Self| size.terms().max_by_key(|(factors, _)| factors.len());
        let (divisor_factors, divisor_coefficient) = leading(divisor)?;
        let mut quotient = Self::from(0);
        let mut rest = self.clone();
        for _ in 0..MAX_PARTS {
            let Some((mut factors, coefficient)) = leading(&rest) else { return Some(quotient) };
            for factor in &divisor_factors {
                factors.remove(factors.iter().position(|own| own == factor)?);
            }
            if coefficient % divisor_coefficient != 0 || rest.is_lost() {
                return None;
            }
            let term = Self::sum([(factors, coefficient / divisor_coefficient)]);
            rest = rest - &term * divisor;
            quotient = quotient + term;
        }
        None
    }

    /// Divides, and rounds down.
    pub fn quotient(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match divisor.number() {
            Some(0) => Self::lost(),
            Some(1..) => self.quotient_by_number(&divisor),
            Some(_) => (self * -1).quotient(divisor * -1),
            None => self
                .exact_quotient(&divisor)
                .unwrap_or_else(|| Self::of(Factor::Quotient(self.clone(), divisor))),
        }
    }

    /// Joins nested quotients, so that the side of a picture stays short through any number of strides.
    fn quotient_by_number(&self, divisor: &Self) -> Self {
        let number: i128 = divisor.0.values().sum();
        let whole = Self::sum(self.terms().map(|(factors, own)| (factors, own.div_euclid(number))));
        let rest = self - &whole * divisor;
        if rest.is_at_least(0) && rest.is_at_most(divisor - 1) {
            return whole;
        }
        for (factors, coefficient) in rest.terms() {
            if let ([inner @ Factor::Quotient(dividend, inner_divisor)], 1) =
                (&factors[..], coefficient)
                && inner_divisor.fixed().is_some()
            {
                let others = &rest - Self::of(inner.clone());
                if others.number().is_some() {
                    let joined = dividend + others * inner_divisor;
                    return whole + Self::of(Factor::Quotient(joined, inner_divisor * divisor));
                }
            }
        }
        whole + Self::of(Factor::Quotient(rest, divisor.clone()))
    }

    /// Divides by a positive number, and rounds up.
    pub fn quotient_up(&self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + &divisor - 1).quotient(divisor)
    }

    /// Returns the axis that must have one extent for two products to be equal, with that extent.
    pub fn solve(&self, other: &Self) -> Option<(Axis, usize)> {
        let difference = self - other;
        let mut terms: Vec<_> = difference.terms().collect();
        terms.sort_by_key(|(factors, _)| factors.len());
        let [(fewer, low), (more, high)] = <[_; 2]>::try_from(terms).ok()?;
        let axis = Self::sum([(more, 1)]).exact_quotient(&Self::sum([(fewer, 1)]))?.axis()?;
        let extent = usize::try_from(-low / high).ok().filter(|_| low % high == 0)?;
        Some((axis, extent))
    }

    /// Writes the size for a layer, given the extent that stands for each axis there.
    pub fn extent(&self, of_axis: &mut dyn FnMut(Axis) -> Extent) -> Option<Extent> {
        let mut terms = Vec::new();
        for (factors, &coefficient) in self.0.iter() {
            let mut parts: Vec<_> =
                factors.iter().map(|factor| factor.extent(of_axis)).collect::<Option<_>>()?;
            if coefficient != 1 || parts.is_empty() {
                parts.push(i64::try_from(coefficient).ok()?.into());
            }
            terms.extend(parts.into_iter().reduce(|product, part| product * part));
        }
        Some(terms.into_iter().reduce(|sum, term| sum + term).unwrap_or(0.into()))
    }
}

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Size {
            fn from(number: $number) -> Self {
                Self::sum([(Vec::new(), number as i128)])
            }
        }
    )*};
}
from_numbers!(i32, i64, usize);

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}

fn add(left: &Size, right: &Size) -> Size {
    Size::sum(left.terms().chain(right.terms()))
}

fn sub(left: &Size, right: &Size) -> Size {
    Size::sum(left.terms().chain(right.terms().map(|(factors, own)| (factors, -own))))
}

fn mul(left: &Size, right: &Size) -> Size {
    Size::sum(left.0.iter().flat_map(|(own, coefficient)| {
        right.0.iter().map(|(others, other)| {
            ([&own[..], &others[..]].concat(), coefficient.saturating_mul(*other))
        })
    }))
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Size>> $operator<T> for &Size {
            type Output = Size;

            fn $method(self, right: T) -> Size {
                let right = right.into();
                // Two lost sizes must not cancel.
                if self.is_lost() || right.is_lost() { Size::lost() } else { $method(self, &right) }
            }
        }

        impl<T: Into<Size>> $operator<T> for Size {
            type Output = Size;

            fn $method(self, right: T) -> Size {
                (&self).$method(right)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

/// Returns the extents of a shape that has no free axis.
pub fn fixed_shape(shape: &[Size]) -> Option<Vec<usize>> {
    shape.iter().map(Size::fixed).collect()
}

/// Returns the sizes of fixed extents.
pub fn sizes_of(extents: &[usize]) -> Vec<Size> {
    extents.iter().map(|&extent| extent.into()).collect()
}

/// Returns a shape with another size on one axis.
pub fn with_size(shape: &[Size], axis: usize, size: impl Into<Size>) -> Vec<Size> {
    let mut shape = shape.to_vec();
    shape[axis] = size.into();
    shape
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    fn value(size: &Size, extents: &[i128]) -> i128 {
        let of_factor = |factor: &Factor| match factor {
            Factor::Axis(axis) => extents[axis.axis],
            Factor::Quotient(a, b) => value(a, extents).div_euclid(value(b, extents)),
            Factor::Min(a, b) => value(a, extents).min(value(b, extents)),
            Factor::Max(a, b) => value(a, extents).max(value(b, extents)),
            Factor::Lost => panic!("the size is lost"),
        };
        size.0
            .iter()
            .map(|(factors, own)| own * factors.iter().map(of_factor).product::<i128>())
            .sum()
    }

    #[test]
    fn simplified_sizes_have_the_values_of_plain_arithmetic() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..1000 {
            let extents = [rng.random_range(1..40), rng.random_range(1..40)];
            let mut pool: Vec<(Size, i128)> = (0..2)
                .map(|axis| (Size::of_axis(Axis { input: 0, axis }), extents[axis]))
                .collect();
            for number in [rng.random_range(-5..5), rng.random_range(2..5_i64)] {
                pool.push((number.into(), number.into()));
            }
            for _ in 0..8 {
                let (a, x) = pool[rng.random_range(0..pool.len())].clone();
                let (b, y) = pool[rng.random_range(0..pool.len())].clone();
                let (size, expected) = match rng.random_range(0..8) {
                    0 => (a + b, x + y),
                    1 => (a - b, x - y),
                    2 => (a * b, x * y),
                    3 => (a.lesser(b), x.min(y)),
                    4 => (a.greater(b), x.max(y)),
                    _ if y > 0 => (a.quotient(b), x.div_euclid(y)),
                    _ => (a.step(), (x > 0).into()),
                };
                if !size.is_lost() {
                    assert_eq!(value(&size, &extents), expected, "{size:?} at {extents:?}");
                    pool.push((size, expected));
                }
            }
        }
    }
}
