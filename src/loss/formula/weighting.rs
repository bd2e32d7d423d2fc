//! Rewriting a loss's formula so that it respects weights and masks.
//!
//! Each term that depends on the output or the target has a weight for each place. A reduction has the
//! largest weight of its line, and takes each value in proportion to its own. So one weight for a whole
//! example changes no reduction, and padding drops out of all.

use crate::error::Result;
use crate::formula::{Expr, Expression, Reduction, Term};

/// The input that holds the weights. It has the output's axes, and the extent 1 on that of the classes.
pub(super) const WEIGHTS: usize = 2;

/// Two formulas of the output, the target and the weights.
pub(super) struct Weighted {
    /// The values of the loss, each times its weight.
    pub values: Expression,
    /// The weights of those values, which read no other input.
    pub weights: Expression,
}

#[derive(Clone, Copy)]
struct WeightedTerm {
    value: Expr,
    weight: Option<Expr>,
}

impl Weighted {
    pub fn of(loss: &Expression) -> Result<Self> {
        let write = |finish: fn(Expr, Expr) -> Expr| {
            Expression::without_limits(WEIGHTS + 1, |inputs| {
                let result = loss.fold(|term, operands| weighted_term(term, operands, inputs));
                finish(result.value, result.weight.unwrap_or(inputs[WEIGHTS]))
            })
        };
        Ok(Self { values: write(times)?, weights: write(|_, weight| weight)? })
    }
}

/// Multiplies by a weight. A value of weight 0 may be NaN or infinite, and still gives 0.
fn times(value: Expr, weight: Expr) -> Expr {
    weight.select(weight * value, 0.0)
}

fn weighted_term(term: &Term, operands: &[WeightedTerm], inputs: &[Expr]) -> WeightedTerm {
    let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
    let weights = operands.iter().filter_map(|operand| operand.weight);
    let weight = weights.reduce(|a, b| if a.is_same_term(b) { a } else { a.min(b) });
    match (term, weight) {
        (&Term::Input(input), _) => {
            WeightedTerm { value: inputs[input], weight: Some(inputs[WEIGHTS]) }
        }
        (&Term::Reduce { reduction, axis, .. }, Some(weight)) => {
            let largest = weight.amax(axis);
            let share = weight.select(weight / largest, 0.0);
            WeightedTerm { value: reduce(reduction, values[0], share, axis), weight: Some(largest) }
        }
        _ => WeightedTerm { value: term.applied(&values, inputs), weight },
    }
}

fn reduce(reduction: Reduction, x: Expr, share: Expr, axis: isize) -> Expr {
    match reduction {
        Reduction::Sum => times(x, share).sum(axis),
        Reduction::Mean => times(x, share).mean(axis) / share.mean(axis),
        Reduction::Amax => share.select(x, f32::NEG_INFINITY).amax(axis),
        Reduction::Logsumexp => share.select(x + share.ln(), f32::NEG_INFINITY).logsumexp(axis),
    }
}
