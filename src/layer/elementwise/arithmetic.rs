//! Elementwise sums, differences, products and quotients.

use super::pairwise::{Formula, broadcast_shape, combine_inputs, distribute};
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::each;
use crate::layer::{
    Backward, BackwardReads, Blob, Forward, Layer, Layouts, Properties, Record, Stepping,
    ValueEffect, basics, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Defines a layer from its record, its formula, its `backward` and its properties. Its kind is also
/// its ONNX operator.
macro_rules! operation {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $record:ident, $formula:expr, $backward:expr, $properties:expr) => {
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
            basics!($kind);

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

            fn properties(&self) -> Properties<'_> {
                $properties.layouts(Layouts::Shared)
            }

            fn stepping(&self, _inputs: &[Shape]) -> Stepping {
                Stepping::Alone
            }

            fn record(&self) -> Result<Record> {
                Record::new(&$record)
            }

            fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
                Ok(onnx.op($kind, &node.inputs))
            }
        }
    };
}

operation! {
    /// `a + b`, broadcast as in NumPy: a residual connection, or a learned constant added to each example.
    Add, "Add", AddRecord,
    |a, b| a + b,
    |pass| to_terms(pass, |dy, _| dy),
    Properties::new().sum().backward_reads(BackwardReads::Nothing)
}

operation! {
    /// `a − b` for each value, broadcast as in NumPy.
    Sub, "Sub", SubRecord,
    |a, b| a - b,
    |pass| to_terms(pass, |dy: f32, _| -dy),
    Properties::new().values(ValueEffect::Adds).backward_reads(BackwardReads::Nothing)
}

operation! {
    /// `a · b` for each value, broadcast as in NumPy.
    Mul, "Mul", MulRecord,
    |a, b| a * b,
    to_factors,
    Properties::new().values(ValueEffect::Multiplies).backward_reads(BackwardReads::Inputs)
}

operation! {
    /// `a / b` for each value, broadcast as in NumPy.
    Div, "Div", DivRecord,
    |a, b| a / b,
    to_dividend_and_divisor,
    Properties::new().values(ValueEffect::Divides)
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
    let dy = pass.output_gradient;
    let y = pass.output.values;
    let products = pass.scratch.work[0].resize(y.len(), "the divisor's gradient")?;
    each!(&mut *products, [dy, y] => -dy * y);
    for (own, values) in [dy, products].into_iter().enumerate() {
        let operands = [Blob { values, ..pass.output }, pass.node.input(1)];
        distribute(&pass.node, &mut pass.sinks, own, operands, |top, b| top / b);
    }
    Ok(())
}

record!(AddRecord("add") => Add);
record!(SubRecord("sub") => Sub);
record!(MulRecord("mul") => Mul);
record!(DivRecord("div") => Div);
