//! The losses, and the trait for adding your own. Formulas and defaults are PyTorch's.

mod binary_cross_entropy;
mod cross_entropy;
mod formula;
mod mean;
mod output_shape;
mod penalty;
mod poisson;
mod regression;
mod targets;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

pub use binary_cross_entropy::BinaryCrossEntropy;
pub use cross_entropy::CrossEntropy;
pub use formula::Formula;
pub(crate) use mean::{RowCopies, mean_of, reciprocal};
pub(crate) use output_shape::OutputShape;
pub(crate) use penalty::Penalty;
pub use poisson::Poisson;
pub use regression::{Huber, Mae, Mse};
pub use targets::Targets;
pub(crate) use targets::check_weights;

use crate::array::{AnyArray, Shape, Tuple};
use crate::error::{Error, Result};

/// What turns a network's outputs into the mean of their targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Link {
    /// The outputs are already in the targets' units, which may be standardised.
    Identity,
    /// The outputs are logits of classes that exclude each other.
    Softmax,
    /// Each output is the logit of its own yes or no.
    Sigmoid,
    /// The outputs are logarithms of rates.
    Exp,
}

/// How wrong a batch of outputs is.
///
/// A loss gives a sum and its denominator, not their quotient, so that example weights, short
/// batches, accumulated gradients and several machines all add up to the mean over the whole batch.
pub trait Loss: Send + Sync {
    /// Returns the weighted sum of the rows' losses, and overwrites `gradient` with the gradient of
    /// that sum. The targets have passed [`check`](Self::check), and the matrices are row-major.
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64;

    /// Returns what the sum is divided by. By default that is the weighted count of the output's values.
    fn denominator(&self, targets: &Targets<'_>) -> f64 {
        targets.total_weight() * targets.output_width() as f64
    }

    /// Checks the loss's settings and the targets. By default, there must be one for each output.
    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        targets.check_one_for_each_output()
    }

    /// Tells whether a row with this target counts in the loss, and so in the accuracy. By default every
    /// row does.
    fn counts(&self, _target: &[f32]) -> bool {
        true
    }

    /// Tells whether the loss reads targets, as it does by default. One that does not is shown targets of
    /// no columns, and [`Trainer::output_loss`](crate::Trainer::output_loss) adds it to any other loss of
    /// that output.
    fn needs_targets(&self) -> bool {
        true
    }

    /// Returns what the outputs mean, if that is one of the usual things. The trained network
    /// remembers it, and [`Trainer::standardize`](crate::Trainer::standardize) needs it.
    fn link(&self) -> Option<Link> {
        None
    }

    /// Promises that each value has one target and a loss of its own, whatever its column. The output
    /// of a convolution is then shown as it lies, which spares moving its channels into the columns.
    fn is_elementwise(&self) -> bool {
        false
    }

    /// Promises that the loss and the gradient of a row depend on that row alone, and are 0 for one
    /// that has no weight or does not [count](Self::counts). The trainer may then show it a wide output
    /// a block of rows at a time. By default that holds for an elementwise loss.
    fn keeps_rows_apart(&self) -> bool {
        self.is_elementwise()
    }

    /// Returns a text that differs whenever the loss does, by which a finished checkpoint and the ranks
    /// of a cluster recognise it. Without one, they compare its value on made-up outputs and targets.
    fn saved_settings(&self) -> String {
        String::new()
    }

    /// Computes the mean loss and its gradient for a custom loop, with an optional weight for each
    /// row. Each row is one set of logits, and targets that hold several distributions in a row are
    /// an error. [`Pass::loss`](crate::network::Pass::loss) takes an output of more axes.
    ///
    /// ```
    /// use gemmnet::loss::{Loss, Mse};
    /// use gemmnet::ndarray::array;
    ///
    /// let (loss, gradient) = Mse::new().mean(array![[1.0], [5.0]].view(), &array![1.0, 3.0], None)?;
    /// assert_eq!((loss, gradient), (2.0, array![[0.0], [2.0]]));
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    fn mean(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &dyn AnyArray,
        weights: Option<&[f32]>,
    ) -> Result<(f64, Array2<f32>)> {
        if targets.extents().len() > 2 && self.link() == Some(Link::Softmax) {
            let expected = "one softmax a row: use `Pass::loss`, or reshape them and the output to (rows, classes)";
            return Err(Error::shape("targets", expected, Tuple(&targets.extents())));
        }
        let shape = OutputShape::new(Shape::new(output.shape())?, None);
        let row_major = output.as_standard_layout();
        let values = row_major.as_slice().expect("its layout is standard");
        mean_of(self, values, shape, targets, weights)
    }
}

/// A box holds a loss that is chosen at run time.
impl Loss for Box<dyn Loss + '_> {
    fn sum(
        &self,
        output: ArrayView2<'_, f32>,
        targets: &Targets<'_>,
        gradient: ArrayViewMut2<'_, f32>,
    ) -> f64 {
        (**self).sum(output, targets, gradient)
    }

    fn denominator(&self, targets: &Targets<'_>) -> f64 {
        (**self).denominator(targets)
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        (**self).check(targets)
    }

    fn counts(&self, target: &[f32]) -> bool {
        (**self).counts(target)
    }

    fn needs_targets(&self) -> bool {
        (**self).needs_targets()
    }

    fn link(&self) -> Option<Link> {
        (**self).link()
    }

    fn is_elementwise(&self) -> bool {
        (**self).is_elementwise()
    }

    fn keeps_rows_apart(&self) -> bool {
        (**self).keeps_rows_apart()
    }

    fn saved_settings(&self) -> String {
        (**self).saved_settings()
    }
}
