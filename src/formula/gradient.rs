//! The chain rule, which gives the gradient of a formula as more formulas.

use std::f32::consts::FRAC_2_SQRT_PI;

use super::tape::{self, Expr};
use super::term::{Binary, Term, Unary};

/// The gradients of the arrays that one term is computed from, value by value. Summing them over the
/// axes that an array is broadcast along is left to the caller.
pub(super) struct Derivation {
    /// The given terms, then an input for the gradient that arrives, and then the derived terms.
    pub terms: Vec<Term>,
    pub gradients: Vec<ArrayGradient>,
}

/// The places of an array and of its gradient among the terms.
pub(super) struct ArrayGradient {
    pub array: usize,
    pub gradient: usize,
}

/// Differentiates term `result` down to the nearest inputs and reductions. `seed` is shown all given
/// terms and the gradient that arrives, and returns the gradient of `result`.
pub(super) fn derive(
    terms: &[Term],
    result: usize,
    seed: impl FnOnce(&[Expr], Expr) -> Expr,
) -> Derivation {
    let arriving = Term::Input(usize::MAX);
    let mut arrays = Vec::new();
    let recording = tape::record([terms, &[arriving]].concat(), |values| {
        let mut gradients = vec![None; terms.len()];
        gradients[result] = Some(seed(values, values[terms.len()]));
        let mut finished = Vec::new();
        for (place, term) in terms.iter().enumerate().rev() {
            let Some(gradient) = gradients[place] else { continue };
            if matches!(term, Term::Input(_) | Term::Reduce { .. }) {
                arrays.push(place);
                finished.push(gradient);
                continue;
            }
            let shares = operand_gradients(term, values, values[place], gradient);
            // The condition of a selection, which comes first, has no share.
            for (&operand, share) in term.operands().iter().rev().zip(shares.into_iter().rev()) {
                gradients[operand] = Some(gradients[operand].map_or(share, |sum| sum + share));
            }
        }
        finished
    });
    let recording = recording.expect("all values come from this tape");
    let pairs = arrays.into_iter().zip(recording.results);
    let gradients = pairs.map(|(array, gradient)| ArrayGradient { array, gradient }).collect();
    Derivation { terms: recording.terms, gradients }
}

/// Returns the gradient of each operand of a term whose value is `y`, or none if it has no slope.
fn operand_gradients(term: &Term, values: &[Expr], y: Expr, dy: Expr) -> Vec<Expr> {
    match *term {
        Term::Unary(function, x) => Vec::from_iter(unary_gradient(function, values[x], y, dy)),
        Term::Binary(function, [a, b]) => binary_gradients(function, values[a], values[b], y, dy),
        Term::Select([condition, ..]) => {
            let condition = values[condition];
            vec![condition.select(dy, 0.0), condition.select(0.0, dy)]
        }
        Term::Clamp(operands) => {
            let [x, least, most] = operands.map(|operand| values[operand]);
            vec![
                x.ge(least).select(x.le(most).select(dy, 0.0), 0.0),
                x.lt(least).select(least.lt(most).select(dy, 0.0), 0.0),
                x.max(least).gt(most).select(dy, 0.0),
            ]
        }
        Term::Input(_) | Term::Number(_) | Term::Constant { .. } | Term::Reduce { .. } => {
            Vec::new()
        }
    }
}

fn unary_gradient(function: Unary, x: Expr, y: Expr, dy: Expr) -> Option<Expr> {
    let slope = match function {
        Unary::Neg => (-1.0).into(),
        Unary::Abs => x.sign(),
        Unary::Sqrt => 0.5 / y,
        Unary::Exp => y,
        Unary::Ln => 1.0 / x,
        Unary::Ln1p => 1.0 / (1.0 + x),
        Unary::Sin => x.cos(),
        Unary::Cos => -x.sin(),
        Unary::Tanh => 1.0 - y * y,
        Unary::Sigmoid => y * (1.0 - y),
        Unary::Softplus => x.sigmoid(),
        Unary::Erf => FRAC_2_SQRT_PI * (-(x * x)).exp(),
        Unary::Relu => return Some(y.select(dy, 0.0)),
        Unary::Sign | Unary::Detach => return None,
    };
    Some(chain(dy, slope))
}

fn binary_gradients(function: Binary, a: Expr, b: Expr, y: Expr, dy: Expr) -> Vec<Expr> {
    let unless_beaten = |is_beaten: Expr| is_beaten.select(0.0, a.eq(b).select(0.5 * dy, dy));
    match function {
        Binary::Add => vec![dy, dy],
        Binary::Sub => vec![dy, -dy],
        Binary::Mul => vec![chain(dy, b), chain(dy, a)],
        Binary::Div => {
            let reciprocal = b.as_number().map_or_else(|| 1.0 / b, |b| b.recip().into());
            vec![chain(dy, reciprocal), chain(dy, -y / b)]
        }
        Binary::Pow => {
            let by_base = match b.as_number() {
                Some(0.0) => 0.0.into(),
                Some(b) => b * a.powf(b - 1.0),
                None => b.select(b * a.powf(b - 1.0), 0.0),
            };
            let by_exponent = (a.eq(0.0) * b.ge(0.0)).select(0.0, y * a.ln());
            vec![chain(dy, by_base), chain(dy, by_exponent)]
        }
        Binary::Min => vec![unless_beaten(a.gt(b)), unless_beaten(b.gt(a))],
        Binary::Max => vec![unless_beaten(a.lt(b)), unless_beaten(b.lt(a))],
        Binary::Gt | Binary::Ge | Binary::Lt | Binary::Le | Binary::Eq => Vec::new(),
    }
}

/// Multiplies a gradient by a slope. A gradient of 0 stays 0 whatever the slope, which is how a branch
/// that was not taken adds nothing.
fn chain(dy: Expr, slope: Expr) -> Expr {
    match slope.as_number() {
        Some(number) if number.is_finite() => dy * slope,
        _ => dy.select(dy * slope, 0.0),
    }
}
