//! The exponential and the logarithm of each value.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::math::exp;
use crate::kernels::{SOFTMAX_WORK, each};
use crate::layer::{
    Backward, Forward, Layer, Layouts, Properties, Record, Stepping, ValueEffect, ValueRange,
    basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Defines a layer from its record, its function of `x`, its gradient given `dy`, `x` and `y`, and
/// its effect on values.
macro_rules! function {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $record:ident, $function:expr, $gradient:expr, $values:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[non_exhaustive]
        pub struct $name;

        impl $name {
            /// Makes the layer, which has no settings.
            pub fn new() -> Self {
                Self
            }
        }

        impl Layer for $name {
            basics!($kind);

            fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
                exactly(inputs).map(|[x]| x)
            }

            fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
                let x = pass.node.input(0).values;
                pass.parallel().for_rows(x.len(), SOFTMAX_WORK, &mut *pass.output, |span, y| {
                    let x = &x[span];
                    each!(y, [x] => $function(x));
                });
                Ok(())
            }

            fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
                let x = pass.node.input(0).values;
                let y = pass.output.values;
                let dy = pass.output_gradient;
                if let Some(dx) = pass.sinks.input(0) {
                    each!(dx, [dy, x, y] => $gradient(dy, x, y));
                }
                Ok(())
            }

            fn properties(&self) -> Properties<'_> {
                Properties::new().values($values).layouts(Layouts::Shared)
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

function! {
    /// `eˣ` for each value.
    Exp, "Exp", ExpRecord,
    exp,
    |dy: f32, _, y: f32| dy * y,
    ValueEffect::Squashes(ValueRange::Positive)
}

function! {
    /// `ln x` for each value. As in PyTorch, 0 gives −∞ and a negative value gives NaN.
    Log, "Log", LogRecord,
    f32::ln,
    |dy: f32, x: f32, _| dy / x,
    ValueEffect::Transforms
}

record!(ExpRecord("exp") => Exp);
record!(LogRecord("log") => Log);
