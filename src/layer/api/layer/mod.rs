//! The trait that every layer implements.

mod alone;

use std::any::Any;

use ndarray::ArrayD;

pub use alone::LayerGradients;

use super::context::{Backward, Forward};
use super::operand::Operand;
use super::properties::Properties;
use super::record::{Record, TextRecord};
use super::stepping::Stepping;
use crate::array::{AnyArray, Shape};
use crate::error::{Error, Result};
use crate::onnx::{OnnxOperands, Program};
use crate::param::Param;
use crate::random::{Key, Purpose};

/// One operation of a network: shapes, forward, and backward into stored gradients.
///
/// A layer holds its parameters and nothing that a pass changes, so one network serves many threads.
///
/// Four methods are required. The crate's own layers get their speed, their files and their ONNX
/// form from the others, and so can yours:
///
/// | to | implement |
/// |---|---|
/// | learn weights | [`params`](Self::params), [`params_mut`](Self::params_mut) |
/// | save memory and time | [`properties`](Self::properties), [`multiplications`](Self::multiplications), [`keeps_rows_apart`](Self::keeps_rows_apart) |
/// | load from a file | [`saved_settings`](Self::saved_settings) or [`record`](Self::record) |
/// | export to ONNX | [`export`](Self::export) |
/// | generate, and skip padding | [`stepping`](Self::stepping), with [`keeps_rows_apart`](Self::keeps_rows_apart) |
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
    /// its output. It is called whenever those shapes change.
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

    /// Takes back the promise of [`keeps_rows_apart`](Self::keeps_rows_apart) for inputs with the axes of
    /// these, as a layer must that works along an axis which turns out to be the batch's.
    fn mixes_rows(&self, _inputs: &[Shape]) -> bool {
        false
    }

    /// Returns what else the layer promises about itself.
    fn properties(&self) -> Properties<'_> {
        Properties::UNKNOWN
    }

    /// Tells how the layer treats the steps of (B, T, …) inputs that have these shapes, or any others
    /// that fit. This decides whether it can generate, and run without padding.
    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Mixed
    }

    /// Writes what the layer computes from inputs of these names, for a line under a network's summary.
    fn equation(&self, _inputs: &[&str]) -> Option<String> {
        None
    }

    /// Returns the text from which the constructor given to [`register`](crate::layer::register)
    /// makes the layer again. Only the default [`record`](Self::record) reads it.
    fn saved_settings(&self) -> String {
        String::new()
    }

    /// Describes the layer for a model file, which holds the values of the parameters apart from this.
    /// The default is its kind and its [`saved_settings`](Self::saved_settings).
    fn record(&self) -> Result<Record> {
        let text = TextRecord { kind: self.kind().to_owned(), settings: self.saved_settings() };
        Record::named(TextRecord::NAME, &text)
    }

    /// Appends the ONNX operators that compute the layer in evaluation, and names their result.
    fn export(&self, _onnx: &mut Program, _node: &OnnxOperands<'_>) -> Result<String> {
        Err(Error::invalid("it is not built in and has no `Layer::export`, so it has no operators"))
    }

    /// Changes the parameters that have just been drawn, where their distribution does not say it all.
    fn finish_init(&mut self) {}

    /// Stores the parameters in whichever way makes predictions fastest.
    /// [`Network::optimize_for_serving`](crate::Network::optimize_for_serving) calls it.
    fn prepare_for_serving(&mut self) -> Result<()> {
        Ok(())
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
        alone::apply(self, inputs)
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
        alone::gradients(self, inputs, output_diff)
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
    if is_new {
        layer.finish_init();
    }
    Ok(())
}
