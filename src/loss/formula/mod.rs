//! A loss that is written as a formula.

mod weighting;

use std::cell::RefCell;
use std::sync::Arc;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::targets::{flat, flat_mut};
use super::{Link, Loss, Targets};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::formula::{Array, Expr, Expression, Program, Term};
use crate::memory::Buffer;
use weighting::Weighted;

const OUTPUT: usize = 0;
const TARGET: usize = 1;

thread_local! {
    /// They are kept so that a warm step allocates nothing.
    static COPIES: RefCell<Copies> = RefCell::default();
}

/// Room for arrays in their true order, where a loss is shown their channels last.
#[derive(Default)]
struct Copies {
    output: Buffer,
    target: Buffer,
    gradient: Buffer,
}

/// The mean of a formula of the output and the target, whose gradient is derived.
///
/// ```
/// use gemmnet::loss::{Formula, Loss};
/// use gemmnet::ndarray::array;
///
/// let pinball = Formula::new(|y, t| (0.75 * (t - y)).max(0.25 * (y - t)));
/// let (loss, gradient) = pinball.mean(array![[1.0], [6.0]].view(), &array![3.0, 4.0], None)?;
/// assert_eq!((loss, gradient), (1.0, array![[-0.375], [0.125]]));
/// # Ok::<(), gemmnet::Error>(())
/// ```
///
/// The output has its true shape. The target has the same axes, with its own extent on that of the
/// classes, so one target a row is broadcast over all outputs. The formula may reduce any axis but the
/// batch's. A loss that compares rows is a node of the graph, for
/// [`Trainer::penalty`](crate::Trainer::penalty).
///
/// Each value of the formula counts with the weight of its example, step or pixel. Padding and other
/// places of weight 0 are left out of reductions too.
#[derive(Clone, Debug)]
pub struct Formula {
    /// A formula that could not be written down keeps the reason for [`Loss::check`].
    programs: Result<Arc<Programs>, String>,
    link: Option<Link>,
}

#[derive(Debug)]
struct Programs {
    expression: Expression,
    plain: Program,
    /// The formula's values times their weights, and those weights. A third input weighs the rows.
    weighted: Program,
    weights: Program,
}

impl Formula {
    /// Makes the loss from a closure of the output and the target, which runs once. Mistakes are reported
    /// when the loss is first used.
    pub fn new(formula: impl FnOnce(Expr, Expr) -> Expr) -> Self {
        match Expression::new(|[output, target]| formula(output, target)) {
            Ok(expression) => Self::from(expression),
            Err(error) => Self { programs: Err(error.to_string()), link: None },
        }
    }

    /// Says what the outputs mean. The trained network then knows how to give probabilities, the history
    /// has an accuracy for classes, and [`Link::Identity`] lets the targets be standardised. The formula
    /// still gets the outputs as they are.
    pub fn with_link(self, link: Link) -> Self {
        Self { link: Some(link), ..self }
    }

    fn programs(&self) -> Result<&Programs> {
        self.programs.as_deref().map_err(Error::invalid)
    }
}

/// The expression's two inputs are the output and the target.
impl From<Expression> for Formula {
    fn from(expression: Expression) -> Self {
        let programs = Programs::new(expression).map(Arc::new).map_err(|error| error.to_string());
        Self { programs, link: None }
    }
}

impl Programs {
    fn new(expression: Expression) -> Result<Self> {
        if expression.input_count() != 2 || !expression.reads(OUTPUT) {
            return Err(Error::invalid(format!(
                "a loss must have two inputs and depend on the first, the output, unlike `{expression}`"
            )));
        }
        let Weighted { values, weights } = Weighted::of(&expression)?;
        Ok(Self {
            plain: Program::new(&expression),
            weighted: Program::new(&values),
            weights: Program::new(&weights),
            expression,
        })
    }

    /// Returns the shape of the formula's values, if there are some for each example.
    fn value_shape(&self, targets: &Targets<'_>) -> Result<Shape> {
        let output = targets.output_shape();
        let target = if self.expression.reads(TARGET) { targets.true_shape()? } else { output };
        let shapes = [output, target];
        let in_loss = |error: Error| error.within("the loss of output `a` and target `b`");
        let shape = self.expression.output_shape(&shapes).map_err(in_loss)?;
        if shape.len() != output.len() {
            let subject = format!("the loss `{}`", self.expression);
            return Err(Error::shape(subject, format!("the axes of the output, {output}"), shape));
        }
        if !self.expression.is_pointwise_along(0, &shapes) {
            return Err(Error::invalid(format!(
                "the loss `{}` reduces or varies over the batch of an output of {output}: make it a \
                 node of the graph, and give that to `Trainer::penalty`",
                self.expression
            )));
        }
        Ok(shape)
    }

    fn denominator(&self, targets: &Targets<'_>) -> Result<f64> {
        let count = self.value_shape(targets)?.elements();
        let Some((shape, values)) = targets.true_weights()? else { return Ok(count as f64) };
        let weights = Array { shape, values };
        self.weights.evaluate(&|_| weights, targets.threads, |mut evaluation| {
            let repeats = count / evaluation.output_shape().elements().max(1);
            Ok(f64::from(evaluation.output_total()?) * repeats as f64)
        })
    }

    fn sum(
        &self,
        output_rows: &[f32],
        targets: &Targets<'_>,
        gradient_rows: &mut [f32],
        copies: &mut Copies,
    ) -> Result<f64> {
        let layout = targets.output;
        let threads = targets.threads;
        let values =
            layout.in_true_order(output_rows, layout.classes(), &mut copies.output, threads)?;
        let output = Array { shape: layout.shape, values };

        let mut inputs = [output; 3];
        if self.expression.reads(TARGET) {
            let columns = targets.values().ncols();
            let values =
                layout.in_true_order(targets.flat(), columns, &mut copies.target, threads)?;
            inputs[TARGET] = Array { shape: targets.true_shape()?, values };
        }
        let mut program = &self.plain;
        if let Some((shape, values)) = targets.true_weights()? {
            inputs[weighting::WEIGHTS] = Array { shape, values };
            program = &self.weighted;
        }

        program.evaluate(&|input| inputs[input], threads, |mut evaluation| {
            let total = evaluation.output_total()?;
            let ones = Array { shape: Shape::default(), values: &[1.0] };
            let mut backward = evaluation.backpropagate(ones, |input| input == OUTPUT)?;
            layout.write_in_true_order(
                gradient_rows,
                &mut copies.gradient,
                threads,
                |gradient| backward.input_gradients(OUTPUT, [Some(gradient.into())]),
            )?;
            Ok(total.into())
        })
    }
}

impl Loss for Formula {
    /// With checked targets only a lack of memory can make this fail, and the sum is then NaN.
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        let sum = COPIES.with_borrow_mut(|copies| {
            self.programs()?.sum(flat(output), targets, flat_mut(gradient), copies)
        });
        sum.unwrap_or(f64::NAN)
    }

    fn denominator(&self, targets: &Targets<'_>) -> f64 {
        self.programs().and_then(|programs| programs.denominator(targets)).unwrap_or(f64::NAN)
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        self.programs()?.value_shape(targets).map(drop)
    }

    fn needs_targets(&self) -> bool {
        self.programs.as_ref().map_or(true, |programs| programs.expression.reads(TARGET))
    }

    fn link(&self) -> Option<Link> {
        self.link
    }

    fn is_elementwise(&self) -> bool {
        self.programs.as_ref().is_ok_and(|programs| programs.expression.is_elementwise())
    }

    /// A block of rows has lost all axes but the last, so the formula may know of no other.
    fn keeps_rows_apart(&self) -> bool {
        let Ok(programs) = &self.programs else { return false };
        programs.expression.terms().iter().all(|term| match term {
            Term::Reduce { axis, .. } => *axis == -1,
            Term::Constant { shape, .. } => shape.len() <= 1,
            _ => true,
        })
    }

    fn saved_settings(&self) -> String {
        let Ok(programs) = &self.programs else { return String::new() };
        // The printed formula leaves out the values of large constants.
        let terms = serde_json::to_string(programs.expression.terms()).unwrap_or_default();
        let checksum = crc32fast::hash(terms.as_bytes());
        format!(
            "the formula {} ({checksum:08x}) with the link {:?}",
            programs.expression, self.link
        )
    }
}
