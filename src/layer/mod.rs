//! The layers, and the trait for adding your own.
//!
//! Formulas, parameter names and defaults are PyTorch's. A layer goes into a network through a
//! builder, or works alone on plain arrays through [`Layer::apply`] and [`Layer::gradients`].

mod api;
mod dense;
mod elementwise;
mod image;
mod norm;
mod reduce;
mod sequence;
mod shape;

use std::any::Any;

use ndarray::ArrayD;

pub use api::alone::LayerGradients;
pub(crate) use api::cache::{Cache, Caches};
pub(crate) use api::capabilities::{
    BIAS, BackwardReads, BuiltIn, Elementwise, Normalization, View, WEIGHT, WeightGradient,
};
use api::capabilities::{BuiltInMut, BuiltInRef, built_in};
pub use api::context::{Backward, Forward};
pub(crate) use api::context::{Blob, Blobs, Folds, Mode, Operands, Scratch, Sequences, Sinks};
pub(crate) use api::effect::{AxisEffect, ValueEffect, ValueRange};
pub(crate) use api::layout::{Layout, Layouts};
pub use api::operand::Operand;
pub(crate) use api::record::{Extents, Record};
pub use api::registry::register;
pub(crate) use api::stepping::Stepping;
pub use dense::constant::Constant;
pub use dense::embedding::Embedding;
pub use dense::linear::Linear;
pub use dense::matmul::MatMul;
pub use elementwise::activation::Activation;
pub use elementwise::arithmetic::{Add, Div, Mul, Sub};
pub use elementwise::dropout::{Dropout, Dropout2d};
pub use elementwise::exponential::{Exp, Log};
pub use elementwise::noise::GaussianNoise;
pub use elementwise::prelu::PRelu;
pub use elementwise::scale::Scale;
pub use elementwise::stop_gradient::StopGradient;
pub use image::average_pool::{AdaptiveAvgPool2d, AvgPool1d, AvgPool2d};
pub use image::conv::{Conv1d, Conv2d, ConvTranspose2d};
pub use image::max_pool::{MaxPool1d, MaxPool2d};
pub use image::pad::Pad;
pub use image::upsample::Upsample;
pub use image::window::Size2d;
pub use norm::batch_norm::BatchNorm;
pub use norm::group_norm::GroupNorm;
pub use norm::l2_normalize::L2Normalize;
pub use norm::layer_norm::{LayerNorm, RmsNorm};
pub use norm::softmax::{LogSoftmax, Softmax};
pub use reduce::max::Max;
pub use reduce::mean::{Mean, Sum};
pub use sequence::attention::Attention;
pub use sequence::positions::Positions;
pub(crate) use sequence::positions::check_positions;
pub use sequence::recurrent::{Gru, Lstm, RecurrentLayer};
pub use shape::concat::Concat;
pub use shape::dynamic_reshape::DynamicReshape;
pub use shape::dynamic_slice::DynamicSlice;
pub use shape::expand::Expand;
pub use shape::extent::Extent;
pub use shape::flatten::Flatten;
pub use shape::permute::Permute;
pub use shape::reshape::Reshape;
pub use shape::slice::Slice;

use crate::array::{AnyArray, Shape};
use crate::error::{Error, Result};
pub use crate::param::Param;
use crate::random::{Key, Purpose};

/// One operation of a network: shapes, forward, and backward into stored gradients.
///
/// A layer holds its parameters and nothing that a pass changes, so one network serves many threads.
///
/// ```
/// use gemmnet::layer::{Backward, Forward, Layer};
/// use gemmnet::{Error, Result, Shape, ndarray::array};
///
/// #[derive(Clone)]
/// struct Square;
///
/// impl Layer for Square {
///     fn kind(&self) -> &'static str {
///         "Square"
///     }
///
///     fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
///         match inputs {
///             [x] => Ok(*x),
///             _ => Err(Error::shape("inputs", 1, inputs.len())),
///         }
///     }
///
///     fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
///         let x = pass.input(0);
///         pass.output().zip_mut_with(&x, |y, x| *y = x * x);
///         Ok(())
///     }
///
///     fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
///         let (x, dy) = (pass.input(0), pass.output_gradient());
///         if let Some(mut dx) = pass.input_gradient(0) {
///             dx += &(2.0 * &x * &dy);
///         }
///         Ok(())
///     }
/// }
///
/// assert_eq!(Square.apply(&[&array![[3.0, -4.0]]])?, array![[9.0, 16.0]].into_dyn());
/// # Ok::<(), Error>(())
/// ```
pub trait Layer: Any + Send + Sync {
    /// Returns what summaries and errors call the layer, such as `"Linear"`.
    fn kind(&self) -> &'static str;

    /// Checks the layer's settings and the number and shapes of its inputs, and gives the shape of
    /// its output. It is called before every pass.
    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape>;

    /// Overwrites the whole output.
    fn forward(&self, pass: &mut Forward<'_>) -> Result<()>;

    /// Adds to the gradients of the inputs and parameters that are wanted.
    fn backward(&self, pass: &mut Backward<'_>) -> Result<()>;

    /// Returns the parameters of the layer, always the same ones in the same order.
    fn params(&self) -> &[Param] {
        &[]
    }

    /// Borrows the parameters that [`params`](Self::params) returns, to change them.
    fn params_mut(&mut self) -> &mut [Param] {
        &mut []
    }

    /// Names the inputs of the layer when they have shapes like these, and says what each stands for.
    /// Inputs beyond the end of the list are real numbers, and entries beyond the inputs are ignored.
    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[]
    }

    /// Counts the multiplications in the matrix products of one forward pass.
    fn multiplications(&self, _inputs: &[Shape]) -> u64 {
        0
    }

    /// Promises that, in evaluation, a row of the output depends on no other row of the batch, unless
    /// the shapes show it. A network whose layers all promise this predicts in chunks.
    fn keeps_rows_apart(&self) -> bool {
        false
    }

    /// Returns the text that a model file keeps for a layer of your own, from which the constructor
    /// given to [`register`] makes it again. The values of the parameters are saved apart from this.
    fn saved_settings(&self) -> String {
        String::new()
    }

    /// Draws the parameters of the layer, for use outside a network.
    fn seeded(mut self, seed: u64) -> Result<Self>
    where
        Self: Sized,
    {
        initialize(&mut self, Key::new(seed, Purpose::Weights))?;
        Ok(self)
    }

    /// Computes the output of the layer for plain arrays, in evaluation mode.
    fn apply(&self, inputs: &[&dyn AnyArray]) -> Result<ArrayD<f32>>
    where
        Self: Sized,
    {
        api::alone::apply(self, inputs)
    }

    /// Computes the gradients of the inputs and parameters for plain arrays, in evaluation mode.
    fn gradients(
        &self,
        inputs: &[&dyn AnyArray],
        output_diff: &dyn AnyArray,
    ) -> Result<LayerGradients>
    where
        Self: Sized,
    {
        api::alone::gradients(self, inputs, output_diff)
    }

    /// Returns the capabilities of a built-in layer. No other crate can name the result.
    #[doc(hidden)]
    fn as_built_in(&self) -> Option<BuiltInRef<'_>> {
        None
    }

    /// Returns the capabilities of a built-in layer, including those that change it.
    #[doc(hidden)]
    fn as_built_in_mut(&mut self) -> Option<BuiltInMut<'_>> {
        None
    }
}

/// A layer that a network can clone behind a box.
pub(crate) trait StoredLayer: Layer {
    fn boxed_clone(&self) -> Box<dyn StoredLayer>;
}

impl<L: Layer + Clone> StoredLayer for L {
    fn boxed_clone(&self) -> Box<dyn StoredLayer> {
        Box::new(self.clone())
    }
}

pub(crate) fn initialize(layer: &mut dyn Layer, key: Key) -> Result<()> {
    let is_new = !layer.params().iter().any(Param::is_initialized);
    let mut params = layer.params_mut().iter_mut().zip(0..);
    params.try_for_each(|(param, index)| param.initialize(key.child(index)))?;
    if let Some(layer) = layer.as_built_in_mut().filter(|_| is_new) {
        layer.0.finish_drawing();
    }
    Ok(())
}

/// Returns the shapes of exactly `N` inputs.
fn exactly<const N: usize>(inputs: &[Shape]) -> Result<[Shape; N]> {
    let wrong = |_| Error::shape("number of inputs", N, inputs.len());
    inputs.try_into().map_err(wrong)
}

/// Returns the shape of the one input of a layer that acts on the last axis, which cannot be the
/// batch's.
fn rows_of_features(inputs: &[Shape], features: Option<usize>) -> Result<Shape> {
    match (exactly(inputs)?, features) {
        ([x], _) if x.len() < 2 => Err(Error::shape("input", "at least two axes", x)),
        ([x], Some(n)) if x.matrix().1 != n => Err(Error::shape("input", format!("(…, {n})"), x)),
        ([x], _) if x.matrix().1 == 0 => Err(Error::shape("input", "at least one feature", x)),
        ([x], _) => Ok(x),
    }
}
