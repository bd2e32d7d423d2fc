//! One vector loop over a block of values.

use super::math::{self, LARGEST_ANGLE};
use crate::formula::term::{Binary, Unary};
use crate::kernels::ELEMENT_WORK;
use crate::kernels::math::{quick_exp, sigmoid, sign, softplus, tanh};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Copy,
    Unary(Unary),
    Binary(Binary),
    Select,
    /// `a · b`, but 0 where `a` is 0.
    Chain,
}

/// `scale · value + offset`, for each value of a source.
///
/// A loop waits for its loads and stores, so it applies these two for free. Arithmetic with a number
/// then takes no loop of its own, and a number is a scale on ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scaled<Source> {
    pub source: Source,
    pub scale: f32,
    pub offset: f32,
}

/// Adding this changes no value, not even the sign of a zero.
pub(super) const NO_OFFSET: f32 = -0.0;

impl<Source> Scaled<Source> {
    pub fn plain(source: Source) -> Self {
        Self { source, scale: 1.0, offset: NO_OFFSET }
    }

    pub fn is_plain(&self) -> bool {
        self.scale == 1.0 && self.offset == 0.0
    }

    #[inline(always)]
    pub fn with_source<Other>(&self, source: Other) -> Scaled<Other> {
        Scaled { source, scale: self.scale, offset: self.offset }
    }
}

impl Scaled<&[f32]> {
    #[inline(always)]
    fn values(&self) -> impl Iterator<Item = f32> {
        let Self { source, scale, offset } = *self;
        source.iter().map(move |value| scale * value + offset)
    }
}

/// `map!(to, [a, b] => a * b)` writes the formula of the operands' values to `to`.
macro_rules! map {
    ($to:ident, [$a:ident] => $formula:expr) => {
        for (to, $a) in $to.iter_mut().zip($a.values()) {
            *to = $formula;
        }
    };
    ($to:ident, [$a:ident, $b:ident] => $formula:expr) => {
        for ((to, $a), $b) in $to.iter_mut().zip($a.values()).zip($b.values()) {
            *to = $formula;
        }
    };
}

impl Operation {
    /// Estimates the time for one value, in multiplications of a product.
    pub fn work(self) -> usize {
        use Unary::{Abs, Neg, Relu, Sign};
        match self {
            Self::Unary(Neg | Abs | Sign | Relu) => ELEMENT_WORK / 4,
            Self::Unary(_) | Self::Binary(Binary::Pow) => 2 * ELEMENT_WORK,
            _ => ELEMENT_WORK / 4,
        }
    }

    /// Writes the result for each place of `to`. The caller chooses the instruction set.
    #[inline(always)]
    pub fn run(self, to: &mut [f32], operands: [Scaled<&[f32]>; 3]) {
        let [a, b, c] = operands;
        match self {
            Self::Copy => map!(to, [a] => a),
            Self::Unary(function) => run_unary(function, to, a),
            Self::Binary(function) => run_binary(function, to, a, b),
            Self::Chain => map!(to, [a, b] => if a == 0.0 { 0.0 } else { a * b }),
            Self::Select => {
                let branches = b.values().zip(c.values());
                for ((to, condition), (b, c)) in to.iter_mut().zip(a.values()).zip(branches) {
                    *to = if condition == 0.0 { c } else { b };
                }
            }
        }
    }
}

#[inline(always)]
fn run_unary(function: Unary, to: &mut [f32], x: Scaled<&[f32]>) {
    match function {
        Unary::Detach => map!(to, [x] => x),
        Unary::Neg => map!(to, [x] => -x),
        Unary::Abs => map!(to, [x] => x.abs()),
        Unary::Sign => map!(to, [x] => sign(x)),
        Unary::Sqrt => map!(to, [x] => x.sqrt()),
        Unary::Exp => map!(to, [x] => quick_exp(x)),
        Unary::Ln => map!(to, [x] => math::ln(x)),
        Unary::Ln1p => map!(to, [x] => math::ln_1p(x)),
        Unary::Tanh => map!(to, [x] => tanh(x)),
        Unary::Sigmoid => map!(to, [x] => sigmoid(x)),
        Unary::Softplus => map!(to, [x] => softplus(x)),
        Unary::Relu => map!(to, [x] => if x < 0.0 { 0.0 } else { x }),
        Unary::Erf => map!(to, [x] => math::erf(x)),
        Unary::Sin => {
            map!(to, [x] => math::sin(x));
            redo_large_angles(to, x, f64::sin);
        }
        Unary::Cos => {
            map!(to, [x] => math::cos(x));
            redo_large_angles(to, x, f64::cos);
        }
    }
}

#[inline(always)]
fn redo_large_angles(to: &mut [f32], angles: Scaled<&[f32]>, exact: fn(f64) -> f64) {
    let is_large = |angle: f32| angle.abs() > LARGEST_ANGLE;
    // Without an early exit the usual case vectorises.
    if angles.values().take(to.len()).fold(false, |any, angle| any | is_large(angle)) {
        for (to, angle) in to.iter_mut().zip(angles.values()).filter(|pair| is_large(pair.1)) {
            *to = exact(angle.into()) as f32;
        }
    }
}

#[inline(always)]
fn run_binary(function: Binary, to: &mut [f32], a: Scaled<&[f32]>, b: Scaled<&[f32]>) {
    match function {
        Binary::Add => map!(to, [a, b] => a + b),
        Binary::Sub => map!(to, [a, b] => a - b),
        Binary::Mul => map!(to, [a, b] => a * b),
        Binary::Div => map!(to, [a, b] => a / b),
        Binary::Pow => map!(to, [a, b] => math::pow(a, b)),
        Binary::Min => map!(to, [a, b] => math::min(a, b)),
        Binary::Max => map!(to, [a, b] => math::max(a, b)),
        Binary::Gt => map!(to, [a, b] => f32::from(a > b)),
        Binary::Ge => map!(to, [a, b] => f32::from(a >= b)),
        Binary::Lt => map!(to, [a, b] => f32::from(a < b)),
        Binary::Le => map!(to, [a, b] => f32::from(a <= b)),
        Binary::Eq => map!(to, [a, b] => f32::from(a == b)),
    }
}
