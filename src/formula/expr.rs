//! The operators and methods of [`Expr`].

use std::ops;

use super::tape::{self, Expr};
use super::term::{Binary, Reduction, Term, Unary};
use crate::array::{AnyArray, to_f32};

macro_rules! functions_of_one {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(self) -> Self {
            self.unary(Unary::$function)
        }
    )*};
}

macro_rules! functions_of_two {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(self, other: impl Into<Self>) -> Self {
            self.binary(Binary::$function, other)
        }
    )*};
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident => $reduction:ident,)*) => {$(
        $(#[$doc])*
        ///
        /// The axis stays, with the extent 1. Axis 0 is the batch, and −1 the last.
        #[must_use]
        pub fn $method(self, axis: isize) -> Self {
            self.reduce(Reduction::$reduction, axis)
        }
    )*};
}

impl Expr {
    /// Makes a fixed array a part of the formula, such as a level for each output. Call it inside the
    /// formula's closure.
    ///
    /// ```
    /// use gemmnet::{formula::Expr, loss::Formula, ndarray::array};
    ///
    /// let three_quantiles = Formula::new(|y, t| {
    ///     let level = Expr::constant(&array![0.1, 0.5, 0.9]);
    ///     (level * (t - y)).max((level - 1.0) * (t - y))
    /// });
    /// ```
    #[must_use]
    pub fn constant(array: &dyn AnyArray) -> Self {
        match to_f32(array) {
            Ok((shape, values)) => {
                tape::push(Term::Constant { shape: shape.to_vec(), values }, &[])
            }
            Err(error) => tape::fail(error),
        }
    }

    functions_of_one! {
        /// Takes the magnitude, whose gradient at 0 is 0.
        abs => Abs,
        /// Gives −1, 0 or 1, with no gradient.
        sign => Sign,
        /// Takes the square root.
        sqrt => Sqrt,
        /// Takes the exponential.
        exp => Exp,
        /// Takes the natural logarithm.
        ln => Ln,
        /// Takes `ln(1 + x)`, without losing the digits of a small `x`.
        ln_1p => Ln1p,
        /// Takes the sine of an angle in radians.
        sin => Sin,
        /// Takes the cosine of an angle in radians.
        cos => Cos,
        /// Takes the hyperbolic tangent.
        tanh => Tanh,
        /// Takes `1 / (1 + e⁻ˣ)`.
        sigmoid => Sigmoid,
        /// Takes `ln(1 + eˣ)` without overflow. `−(−x).softplus()` is the logarithm of the sigmoid.
        softplus => Softplus,
        /// Replaces negative values by 0. The gradient at 0 is 0.
        relu => Relu,
        /// Takes the error function.
        erf => Erf,
        /// Keeps the values, and lets no gradient through.
        detach => Detach,
    }

    functions_of_two! {
        /// Raises to a power. A negative base needs a whole exponent.
        powf => Pow,
        /// Takes the smaller of two. At a tie each gets half of the gradient.
        min => Min,
        /// Takes the larger of two. At a tie each gets half of the gradient.
        max => Max,
        /// Gives 1 where this is greater than `other`, and 0 elsewhere.
        gt => Gt,
        /// Gives 1 where this is at least `other`, and 0 elsewhere.
        ge => Ge,
        /// Gives 1 where this is less than `other`, and 0 elsewhere.
        lt => Lt,
        /// Gives 1 where this is at most `other`, and 0 elsewhere.
        le => Le,
        /// Gives 1 where this equals `other`, and 0 elsewhere.
        eq => Eq,
    }

    reductions! {
        /// Adds up the values along an axis.
        sum => Sum,
        /// Averages the values along an axis.
        mean => Mean,
        /// Takes the largest value along an axis. Ties share the gradient evenly.
        amax => Amax,
        /// Takes `ln Σ eˣ` along an axis, without overflow. A line of −∞ gives −∞ and no gradient.
        logsumexp => Logsumexp,
    }

    /// Takes `then` where this is not 0, and `otherwise` elsewhere. The branch that is not taken adds
    /// nothing to the value or the gradient, even where it is NaN.
    #[must_use]
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        tape::push(Term::Select([0; 3]), &[self, then.into(), otherwise.into()])
    }

    /// Keeps the values between two bounds. A value that lies on a bound still has its gradient.
    #[must_use]
    pub fn clamp(self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        tape::push(Term::Clamp([0; 3]), &[self, least.into(), most.into()])
    }

    /// Applies a function that is chosen at run time.
    #[must_use]
    pub fn unary(self, function: Unary) -> Self {
        tape::push(Term::Unary(function, 0), &[self])
    }

    /// Applies a function of two values that is chosen at run time.
    #[must_use]
    pub fn binary(self, function: Binary, other: impl Into<Self>) -> Self {
        tape::push(Term::Binary(function, [0; 2]), &[self, other.into()])
    }

    /// Applies a reduction that is chosen at run time.
    #[must_use]
    pub fn reduce(self, reduction: Reduction, axis: isize) -> Self {
        tape::push(Term::Reduce { reduction, operand: 0, axis }, &[self])
    }
}

impl ops::Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

// With a second type of number on the left, the type of `0.9 * e` could not be inferred.
macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$operator<T> for Expr {
            type Output = Expr;

            fn $method(self, right: T) -> Expr {
                self.binary(Binary::$operator, right)
            }
        }

        impl ops::$operator<Expr> for f32 {
            type Output = Expr;

            fn $method(self, right: Expr) -> Expr {
                Expr::from(self).binary(Binary::$operator, right)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
