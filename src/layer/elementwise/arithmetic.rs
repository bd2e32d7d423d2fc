//! Elementwise sums, differences, products and quotients.

use super::pairwise::{Formula, broadcast_shape, combine_inputs, distribute};
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::each;
use crate::layer::{
    Backward, BackwardReads, Blob, BuiltIn, Forward, Layer, Layouts, Record, Stepping, built_in,
};
use crate::onnx::{OnnxOperands, Program};

/// Defines a layer from its formula, its backward pass and what that reads. Its kind is also its ONNX
/// operator.
macro_rules! operation {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $formula:expr, $backward:expr, $reads:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[non_exhaustive]
        pub struct $name;

        impl $name {
            /// Makes the layer, which takes two inputs and has no settings.
            pub fn new() -> Self {
                Self
            }
        }

        impl Layer for $name {
            built_in!($kind);

            fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
                broadcast_shape(inputs)
            }

            fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
                combine_inputs(pass, $formula);
                Ok(())
            }

            fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
                $backward(pass)
            }
        }

        impl BuiltIn for $name {
            fn record(&self) -> Record {
                Record::$name
            }

            fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
                onnx.op($kind, &node.inputs)
            }

            fn backward_reads(&self) -> BackwardReads {
                BackwardReads::$reads
            }

            fn layouts(&self) -> Layouts {
                Layouts::Shared
            }

            fn is_sum(&self) -> bool {
                self.record() == Record::Add
            }

            fn stepping(&self, _inputs: &[Shape]) -> Stepping {
                Stepping::Alone
            }
        }
    };
}

operation! {
    /// `a + b`, broadcast as in NumPy: a residual connection, or a learned constant added to each example.
    Add, "Add", |a, b| a + b, |pass| to_terms(pass, |dy, _| dy), Nothing
}

operation! {
    /// `a − b` for each value, broadcast as in NumPy.
    Sub, "Sub", |a, b| a - b, |pass| to_terms(pass, |dy: f32, _| -dy), Nothing
}

operation! {
    /// `a · b` for each value, broadcast as in NumPy.
    Mul, "Mul", |a, b| a * b, to_factors, Inputs
}

operation! {
    /// `a / b` for each value, broadcast as in NumPy.
    Div, "Div", |a, b| a / b, to_dividend_and_divisor, Both
}

/// Gives the first input the output's gradient, and the second a formula of that gradient alone.
fn to_terms(pass: &mut Backward<'_>, second: impl Formula) -> Result<()> {
    let dy = Blob { values: pass.output_gradient, ..pass.output };
    distribute(&pass.node, &mut pass.sinks, 0, [dy, dy], |dy, _| dy);
    distribute(&pass.node, &mut pass.sinks, 1, [dy, dy], second);
    Ok(())
}

/// Gives each input the output's gradient times the other input.
fn to_factors(pass: &mut Backward<'_>) -> Result<()> {
    let dy = Blob { values: pass.output_gradient, ..pass.output };
    for own in 0..2 {
        let other = pass.node.input(1 - own);
        distribute(&pass.node, &mut pass.sinks, own, [dy, other], |dy, other| dy * other);
    }
    Ok(())
}

/// With `y = a / b`, the gradients are `da = dy / b` and `db = −dy · y / b`.
fn to_dividend_and_divisor(pass: &mut Backward<'_>) -> Result<()> {
    let (dy, y) = (pass.output_gradient, pass.output.values);
    let products = pass.scratch.work[0].resize(y.len(), "the divisor's gradient")?;
    each!(&mut *products, [dy, y] => -dy * y);
    for (own, values) in [dy, products].into_iter().enumerate() {
        let operands = [Blob { values, ..pass.output }, pass.node.input(1)];
        distribute(&pass.node, &mut pass.sinks, own, operands, |top, b| top / b);
    }
    Ok(())
}
