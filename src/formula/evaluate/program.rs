//! A formula, cut at its reductions into stages that each run as one kernel.

use std::sync::OnceLock;

use super::kernel::{Kernel, MAX_RESULTS};
use super::sweep::Fold;
use crate::formula::expression::Expression;
use crate::formula::gradient::{ArrayGradient, Derivation, derive};
use crate::formula::tape::{self, Expr};
use crate::formula::term::{Reduction, Term};

/// A formula that is ready to run, on inputs of any shapes that fit it.
#[derive(Debug)]
pub(crate) struct Program {
    /// The formula, with `logsumexp` written in simpler terms.
    pub(super) expression: Expression,
    /// There is one for each reduction, in their order.
    pub(super) reductions: Vec<Stage>,
    pub(super) output: Stage,
}

/// The computation of one array from the arrays before it.
#[derive(Debug)]
pub(super) struct Stage {
    /// The place of the term whose values the kernel computes.
    pub body: usize,
    /// The place of the term that they are folded into, which for the output is the same.
    pub result: usize,
    pub fold: Fold,
    pub kernel: Kernel,
    /// A formula that is only served never needs these.
    backward: OnceLock<BackwardKernels>,
}

/// The kernels of a stage's backward step. They read the gradient of its result as the array after
/// the last term.
#[derive(Debug)]
pub(super) struct BackwardKernels {
    /// These cover each input and reduction that the stage has a slope by.
    pub gradients: Vec<GradientKernel>,
    /// For a maximum, this gives 1 for each value that reaches it.
    pub ties: Option<Kernel>,
}

/// A kernel whose results are the gradients of the arrays at these places.
#[derive(Debug)]
pub(super) struct GradientKernel {
    pub arrays: Vec<usize>,
    pub kernel: Kernel,
}

impl GradientKernel {
    fn compile(terms: &[Term], group: &[ArrayGradient]) -> Self {
        let arrays = group.iter().map(|own| own.array).collect();
        let gradients: Vec<_> = group.iter().map(|own| own.gradient).collect();
        Self { arrays, kernel: Kernel::compile(terms, &gradients) }
    }
}

impl Program {
    pub fn new(formula: &Expression) -> Self {
        let expression = formula.simplified();
        let terms = expression.terms();
        let stage = |body, result, fold| {
            let kernel = Kernel::compile(terms, &[body]);
            Stage { body, result, fold, kernel, backward: OnceLock::new() }
        };
        let mut reductions = Vec::new();
        for (place, term) in terms.iter().enumerate() {
            if let Term::Reduce { reduction, operand, .. } = *term {
                let fold = match reduction {
                    Reduction::Sum => Fold::Sum,
                    Reduction::Mean => Fold::Mean,
                    Reduction::Amax => Fold::Max,
                    Reduction::Logsumexp => unreachable!("it has been simplified"),
                };
                reductions.push(stage(operand, place, fold));
            }
        }
        let output = stage(terms.len() - 1, terms.len() - 1, Fold::Sum);
        Self { expression, reductions, output }
    }
}

impl Stage {
    pub fn backward(&self, terms: &[Term]) -> &BackwardKernels {
        self.backward.get_or_init(|| {
            let is_tie = |values: &[Expr]| values[self.body].eq(values[self.result]);
            let Derivation { terms: derived, mut gradients } =
                derive(terms, self.body, |values, arriving| match self.fold {
                    Fold::Max => is_tie(values).select(arriving, 0.0),
                    Fold::Sum | Fold::Mean => arriving,
                });
            // With the inputs first, the groups are those that a layer asks for.
            gradients.reverse();
            let compile = |group| GradientKernel::compile(&derived, group);
            let ties = (self.fold == Fold::Max).then(|| {
                let recording = tape::record(terms.to_vec(), |values| vec![is_tie(values)]);
                let recording = recording.expect("all values come from this tape");
                Kernel::compile(&recording.terms, &recording.results)
            });
            BackwardKernels {
                gradients: gradients.chunks(MAX_RESULTS).map(compile).collect(),
                ties,
            }
        })
    }
}

impl Expression {
    /// Writes each `logsumexp` with a maximum and a sum.
    fn simplified(&self) -> Self {
        let rewritten = Self::without_limits(self.input_count(), |inputs| {
            self.fold(|term, operands| match *term {
                Term::Reduce { reduction: Reduction::Logsumexp, axis, .. } => {
                    logsumexp(operands[0], axis)
                }
                _ => term.applied(operands, inputs),
            })
        });
        rewritten.expect("all values come from this tape")
    }
}

fn logsumexp(x: Expr, axis: isize) -> Expr {
    // The shift cancels, so it needs no gradient. An infinite one would give ∞ − ∞.
    let largest = x.amax(axis).detach();
    let shift = largest.abs().lt(f32::INFINITY).select(largest, 0.0);
    let total = (x - shift).exp().sum(axis);
    // The branch keeps the infinite slope of ln 0 from a line of −∞.
    total.select(total.ln(), f32::NEG_INFINITY) + shift
}
