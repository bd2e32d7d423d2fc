//! A formula as a layer.

mod export;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::formula::{
    Array, Binary, Evaluation, Expr, Expression, MAX_RESULTS, Program, Term, Unary,
};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, LayerRecord, Layouts, Operands, Properties, Record,
    Stepping, ValueEffect, ValueRange, basics,
};
use crate::onnx::{self, OnnxOperands};

/// A layer that computes a formula of its inputs, and derives its own gradients.
///
/// [`GraphBuilder::formula`](crate::network::GraphBuilder::formula) adds one to a graph. It saves and
/// loads without being registered, and exports to ONNX. A learned value is one more input, from a
/// [`Constant`](crate::layer::Constant).
///
/// ```
/// use gemmnet::layer::{Formula, Layer};
/// use gemmnet::ndarray::array;
///
/// let shares = Formula::new(|[x]| x / x.sum(-1));
/// assert_eq!(shares.apply(&[&array![[1.0, 3.0]]])?, array![[0.25, 0.75]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Formula {
    /// A formula that could not be written down keeps the reason for [`Layer::output_shape`].
    compiled: Result<Arc<Compiled>, String>,
}

#[derive(Debug)]
struct Compiled {
    expression: Expression,
    program: Program,
    value_effect: ValueEffect,
    has_infinity: bool,
    is_elementwise: bool,
}

impl Formula {
    /// Makes the layer from a closure of its inputs, which runs once. Mistakes are reported when the
    /// network is built.
    pub fn new<const N: usize>(formula: impl FnOnce([Expr; N]) -> Expr) -> Self {
        match Expression::new(formula) {
            Ok(expression) => Self::from(expression),
            Err(error) => Self { compiled: Err(error.to_string()) },
        }
    }

    /// Returns the formula as data, or the mistake that its closure made.
    pub fn expression(&self) -> Result<&Expression> {
        Ok(&self.compiled()?.expression)
    }

    fn compiled(&self) -> Result<&Compiled> {
        self.compiled.as_deref().map_err(Error::invalid)
    }

    fn is_pointwise_along(&self, axis: usize, inputs: &[Shape]) -> bool {
        self.expression().is_ok_and(|expression| expression.is_pointwise_along(axis, inputs))
    }

    /// Evaluates the formula on a node's inputs, with their extents in the order in which they lie.
    fn evaluate(
        &self,
        node: Operands<'_>,
        finish: impl FnOnce(Evaluation<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let layout = node.output_layout();
        let input = |index| {
            let blob = node.input(index);
            Array { shape: layout.stored(blob.shape), values: blob.values }
        };
        self.compiled()?.program.evaluate(&input, node.parallel().threads(), finish)
    }
}

impl From<Expression> for Formula {
    fn from(expression: Expression) -> Self {
        let has_infinity = expression.terms().iter().any(|term| match term {
            Term::Number(number) => number.is_infinite(),
            Term::Constant { values, .. } => values.iter().any(|value| value.is_infinite()),
            _ => false,
        });
        let compiled = Compiled {
            program: Program::new(&expression),
            value_effect: value_effect(expression.terms()),
            has_infinity,
            is_elementwise: expression.is_elementwise(),
            expression,
        };
        Self { compiled: Ok(Arc::new(compiled)) }
    }
}

/// Recognises the formulas that do to values what a layer of their name would.
fn value_effect(terms: &[Term]) -> ValueEffect {
    match terms {
        [.., Term::Unary(Unary::Sigmoid, _)] => ValueEffect::Squashes(ValueRange::Probabilities),
        [.., Term::Unary(Unary::Exp | Unary::Softplus, _)] => {
            ValueEffect::Squashes(ValueRange::Positive)
        }
        [Term::Input(0), Term::Input(1), Term::Binary(function, operands)] => match function {
            Binary::Add | Binary::Sub => ValueEffect::Adds,
            Binary::Mul => ValueEffect::Multiplies,
            Binary::Div if *operands == [0, 1] => ValueEffect::Divides,
            _ => ValueEffect::Unknown,
        },
        _ => ValueEffect::Unknown,
    }
}

impl Layer for Formula {
    basics!("Formula");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.expression()?.output_shape(inputs)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        self.evaluate(pass.node, |mut evaluation| {
            evaluation.write_output(evaluation.output_shape(), pass.output)
        })
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        self.evaluate(pass.node, |evaluation| {
            let dy = Array { shape: evaluation.output_shape(), values: pass.output_gradient };
            let mut backward =
                evaluation.backpropagate(dy, |input| pass.sinks.wants_input(input))?;
            let inputs = pass.input_count();
            for first in (0..inputs).step_by(MAX_RESULTS) {
                if let Some(sinks) = pass.sinks.inputs_from::<MAX_RESULTS>(first) {
                    backward.input_gradients(first, sinks)?;
                    continue;
                }
                for input in (first..inputs).take(MAX_RESULTS) {
                    backward.input_gradients(input, [pass.sinks.input(input)])?;
                }
            }
            Ok(())
        })
    }

    fn mixes_rows(&self, inputs: &[Shape]) -> bool {
        !self.is_pointwise_along(0, inputs)
    }

    fn properties(&self) -> Properties<'_> {
        let Ok(compiled) = &self.compiled else { return Properties::UNKNOWN };
        let properties = Properties::new()
            .values(compiled.value_effect)
            .backward_reads(BackwardReads::Inputs)
            .layouts(if compiled.is_elementwise { Layouts::Shared } else { Layouts::Standard });
        if compiled.has_infinity { properties.allows_infinity() } else { properties }
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        if self.is_pointwise_along(1, inputs) { Stepping::Alone } else { Stepping::Mixed }
    }

    fn equation(&self, inputs: &[&str]) -> Option<String> {
        Some(self.expression().ok()?.text_with(|input| inputs[input].to_owned()))
    }

    fn record(&self) -> Result<Record> {
        Record::new(&FormulaRecord(self.expression()?.clone()))
    }

    fn export(&self, onnx: &mut onnx::Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(export::formula(self.expression()?, onnx, &node.inputs))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct FormulaRecord(Expression);

impl LayerRecord for FormulaRecord {
    const NAME: &'static str = "formula";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(Formula::from(self.0))
    }
}
