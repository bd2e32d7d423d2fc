//! What a built-in layer can do beyond [`Layer`]. Plans, files and the trainer ask only this, and
//! never which layer it is.

use crate::array::Shape;
use crate::blas::{Matrix, MatrixMut, Product};
use crate::error::Result;
use crate::layer::{Layer, Layouts, Record, Stepping};
use crate::memory::Buffer;
use crate::onnx::{OnnxOperands, Program};
use crate::param::{Param, ParamGradient};

/// The capabilities of a built-in layer. A user's layer has none of them.
pub(crate) trait BuiltIn: Layer {
    /// Describes the layer for a model file.
    fn record(&self) -> Record;

    /// Appends the ONNX operators that compute the layer in evaluation, and names their result.
    #[cfg_attr(not(feature = "onnx"), allow(dead_code, reason = "only the export calls it"))]
    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String;

    /// Tells where the output already lies, if the layer would only copy it.
    fn view(&self, _training: bool) -> Option<View> {
        None
    }

    /// Tells whether the gradient of the output goes on to the inputs.
    fn passes_gradient(&self) -> bool {
        true
    }

    /// Tells which values `backward` reads, given which parameters are frozen. A training plan uses
    /// the buffers of the others again, so that only their shapes remain.
    fn backward_reads(&self) -> BackwardReads {
        BackwardReads::Both
    }

    /// Promises that `forward` applies the pass's epilogue, and that `backward` never reads the
    /// output, which the epilogue may have overwritten.
    fn takes_epilogue(&self) -> bool {
        false
    }

    /// Returns the layer as a function that the layer before it can apply to each tile.
    fn as_epilogue(&self) -> Option<&dyn Elementwise> {
        None
    }

    /// Returns the layouts that the layer can work in.
    fn layouts(&self) -> Layouts {
        Layouts::Standard
    }

    /// Promises that `forward` applies the pass's folds, if its output lies channels-last.
    fn takes_folds(&self) -> bool {
        false
    }

    /// Returns what the layer does in evaluation, if the layer before it can fold that in.
    fn as_normalization(&self) -> Option<&dyn Normalization> {
        None
    }

    /// Tells whether the layer adds its two inputs, so that one of them can fold the other in.
    fn is_sum(&self) -> bool {
        false
    }

    /// Returns the product that is the gradient of parameter [`WEIGHT`], which the trainer can then
    /// stream into the optimizer. The gradient of any [`BIAS`] must be a sum of the output's.
    fn weight_gradient(&self) -> Option<WeightGradient> {
        None
    }

    /// Stores the parameters in whichever way makes predictions fastest.
    fn prepare_for_serving(&mut self) -> Result<()> {
        Ok(())
    }

    /// Returns the fewest rows that a training pass needs.
    fn min_training_rows(&self) -> usize {
        1
    }

    /// Records a training pass's statistics where no gradient arrives, and so `backward` is not
    /// called.
    fn observe(&self, _output: &Shape, _saved: &mut Buffer, _params: &mut [ParamGradient]) {}

    /// Changes the parameters that have just been drawn, where their distribution does not say it all.
    fn finish_drawing(&mut self) {}

    /// Tells how the layer treats the steps of inputs that have these shapes, or any others that fit.
    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Mixed
    }

    /// Returns the most steps that a sequence may have, if the layer has a limit.
    fn max_steps(&self) -> Option<usize> {
        None
    }

    /// Returns the number of choices, if the input holds indices and not amounts. They are rows of
    /// parameter [`WEIGHT`], and without an input the layer gives that parameter itself.
    fn index_count(&self) -> Option<usize> {
        None
    }
}

/// The place of the weight among a layer's parameters.
pub(crate) const WEIGHT: usize = 0;
/// The place of the bias among a layer's parameters.
pub(crate) const BIAS: usize = 1;

/// Values that a layer's output repeats, in the same order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum View {
    Input,
    Weight,
}

/// The values of a forward step that its backward step reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BackwardReads {
    Nothing,
    Inputs,
    Output,
    Both,
}

impl BackwardReads {
    /// Describes a product, of which only the gradient of the weight reads the input.
    pub fn of_product(weight: &Param) -> Self {
        if weight.is_frozen() { Self::Nothing } else { Self::Inputs }
    }

    pub fn inputs(self) -> bool {
        matches!(self, Self::Inputs | Self::Both)
    }

    pub fn output(self) -> bool {
        matches!(self, Self::Output | Self::Both)
    }
}

/// Declares a weight's gradient from the output's gradient and the input, each as rows of features.
pub(crate) type WeightGradient = for<'a> fn(Matrix<'a>, Matrix<'a>) -> Product<'a>;

/// The function `(x − mean) · gain + shift`, with three numbers for each channel.
pub(crate) trait Normalization: Sync {
    /// Writes each channel's mean, gain and shift.
    fn write(&self, vectors: [&mut [f32]; 3]);
}

/// A function of each value alone.
pub(crate) trait Elementwise: Sync {
    /// Writes the function of `x` to `y` or, without an `x`, applies it to `y` in place.
    fn evaluate(&self, y: &mut [f32], x: Option<&[f32]>);

    /// Tells whether the gradient needs the input, so that training must not overwrite it.
    fn gradient_reads_input(&self) -> bool;
}

impl dyn Elementwise + '_ {
    /// Applies the function to a finished tile, in place unless there is a tile `to` write.
    #[inline]
    pub fn finish(&self, mut tile: MatrixMut<'_>, to: Option<MatrixMut<'_>>) {
        match to {
            Some(mut to) => to.runs().zip(tile.runs()).for_each(|(y, x)| self.evaluate(y, Some(x))),
            None => tile.runs().for_each(|y| self.evaluate(y, None)),
        }
    }
}

/// A shared borrow of a built-in layer, in a type that no other crate can name or make.
pub struct BuiltInRef<'a>(pub(crate) &'a dyn BuiltIn);

/// An exclusive borrow of a built-in layer.
pub struct BuiltInMut<'a>(pub(crate) &'a mut dyn BuiltIn);

/// Writes the methods of [`Layer`] that are alike in all built-in layers: with a kind, and with the
/// name of the field that holds any parameters.
macro_rules! built_in {
    () => {
        fn keeps_rows_apart(&self) -> bool {
            true
        }

        fn as_built_in(&self) -> Option<$crate::layer::BuiltInRef<'_>> {
            Some($crate::layer::BuiltInRef(self))
        }

        fn as_built_in_mut(&mut self) -> Option<$crate::layer::BuiltInMut<'_>> {
            Some($crate::layer::BuiltInMut(self))
        }
    };
    ($kind:literal $(, $params:ident)?) => {
        built_in!();

        fn kind(&self) -> &'static str {
            $kind
        }

        $(
            fn params(&self) -> &[$crate::param::Param] {
                &self.$params
            }

            fn params_mut(&mut self) -> &mut [$crate::param::Param] {
                &mut self.$params
            }
        )?
    };
}
pub(crate) use built_in;
