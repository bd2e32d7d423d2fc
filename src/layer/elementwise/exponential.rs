//! The exponential and the logarithm of each value.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::math::exp;
use crate::kernels::{SOFTMAX_WORK, each};
use crate::layer::{
    Backward, BuiltIn, Forward, Layer, Layouts, Record, Stepping, built_in, exactly,
};
use crate::onnx::{OnnxOperands, Program};

/// Defines a layer from its function of `x`, and from its gradient given `dy`, `x` and `y`.
macro_rules! function {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $function:expr, $gradient:expr) => {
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
            built_in!($kind);

            fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
                exactly(inputs).map(|[x]| x)
            }

            fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
                let x = pass.node.input(0).values;
                pass.threads().for_rows(x.len(), SOFTMAX_WORK, &mut *pass.output, |span, y| {
                    let x = &x[span];
                    each!(y, [x] => $function(x));
                });
                Ok(())
            }

            fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
                let (x, y, dy) = (pass.node.input(0).values, pass.output.values, pass.output_gradient);
                if let Some(dx) = pass.sinks.input(0) {
                    each!(dx, [dy, x, y] => $gradient(dy, x, y));
                }
                Ok(())
            }
        }

        impl BuiltIn for $name {
            fn record(&self) -> Record {
                Record::$name
            }

            fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
                onnx.op($kind, &node.inputs)
            }

            fn layouts(&self) -> Layouts {
                Layouts::Shared
            }

            fn stepping(&self, _inputs: &[Shape]) -> Stepping {
                Stepping::Alone
            }
        }
    };
}

function! {
    /// `eˣ` for each value.
    Exp, "Exp", exp, |dy: f32, _, y: f32| dy * y
}

function! {
    /// `ln x` for each value. As in PyTorch, 0 gives −∞ and a negative value gives NaN.
    Log, "Log", f32::ln, |dy: f32, x: f32, _| dy / x
}
