//! The facts that a layer declares about itself. Plans, files and the trainer go by these, and never
//! ask which layer it is.

use super::context::Sinks;
use super::effect::{AxisEffect, ValueEffect};
use super::fusion::{Elementwise, Normalization, WeightGradient};
use super::layout::Layouts;
use crate::array::Shape;
use crate::memory::Buffer;
use crate::param::Param;

/// The place of the weight among a layer's parameters.
pub(crate) const WEIGHT: usize = 0;
/// The place of the bias among a layer's parameters.
pub(crate) const BIAS: usize = 1;

/// The promises that a layer makes, which let a network save memory and time around it.
///
/// Each one is optional, and a false one gives wrong results. To test yours, compare a
/// [`Trainer`](crate::Trainer) with a loop of [`Network::forward`](crate::Network::forward), which
/// keeps every value.
///
/// ```
/// use gemmnet::layer::{BackwardReads, Layouts, Properties};
///
/// // These suit a function of each value whose derivative follows from its result, such as `exp`.
/// let properties = Properties::new().backward_reads(BackwardReads::Output).layouts(Layouts::Shared);
/// ```
#[derive(Clone, Copy)]
pub struct Properties<'a> {
    pub(crate) only_computes: bool,
    pub(crate) allows_infinity: bool,
    pub(crate) axis_effect: AxisEffect<'a>,
    pub(crate) value_effect: ValueEffect,
    pub(crate) passes_gradient: bool,
    pub(crate) backward_reads: BackwardReads,
    pub(crate) layouts: Layouts,
    view: Option<View>,
    computes_in_training: bool,
    pub(crate) min_training_rows: usize,
    pub(crate) max_steps: Option<usize>,

    pub(crate) takes_epilogue: bool,
    pub(crate) takes_folds: bool,
    pub(crate) is_sum: bool,
    pub(crate) elementwise: Option<&'a dyn Elementwise>,
    pub(crate) normalization: Option<&'a dyn Normalization>,
    pub(crate) weight_gradient: Option<WeightGradient>,

    pub(crate) table_rows: Option<usize>,
    pub(crate) statistics: Option<&'a dyn Statistics>,
}

impl<'a> Properties<'a> {
    /// Promises nothing, as a layer does that has no [`properties`](crate::layer::Layer::properties).
    pub const UNKNOWN: Self = Self {
        only_computes: false,
        allows_infinity: true,
        axis_effect: AxisEffect::Reshapes,
        value_effect: ValueEffect::Unknown,
        passes_gradient: true,
        backward_reads: BackwardReads::Both,
        layouts: Layouts::Standard,
        view: None,
        computes_in_training: false,
        min_training_rows: 1,
        max_steps: None,
        takes_epilogue: false,
        takes_folds: false,
        is_sum: false,
        elementwise: None,
        normalization: None,
        weight_gradient: None,
        table_rows: None,
        statistics: None,
    };

    /// Describes a layer that computes new, finite features and keeps each axis in its place.
    ///
    /// It also promises that the layer only computes: it never waits for a lock, a file or a thread
    /// of its own, and [`multiplications`](crate::layer::Layer::multiplications) counts its products.
    /// A small network of such layers claims OpenBLAS once for a whole prediction.
    #[allow(clippy::new_without_default, reason = "a default would promise nothing")]
    #[inline]
    pub const fn new() -> Self {
        Self {
            only_computes: true,
            allows_infinity: false,
            axis_effect: AxisEffect::Keeps,
            value_effect: ValueEffect::Transforms,
            ..Self::UNKNOWN
        }
    }

    /// Says what becomes of the input's axes, from which a loss learns where the classes lie.
    #[inline]
    pub fn axes(self, axis_effect: AxisEffect<'a>) -> Self {
        Self { axis_effect, ..self }
    }

    /// Says what becomes of the inputs' values, from which the trainer learns which inputs are masks
    /// and whether an output still holds logits.
    #[inline]
    pub fn values(self, value_effect: ValueEffect) -> Self {
        Self { value_effect, ..self }
    }

    /// Says that the layer may mean an infinity, as a mask of logits does. Otherwise a prediction
    /// reports one in its result as an overflow.
    #[inline]
    pub fn allows_infinity(self) -> Self {
        Self { allows_infinity: true, ..self }
    }

    /// Promises that no gradient goes on to the inputs.
    #[inline]
    pub fn stops_gradient(self) -> Self {
        Self { passes_gradient: false, ..self }
    }

    /// Says which values `backward` reads. The trainer uses the memory of the others again, so that
    /// only their shapes remain. The answer may change when a parameter is frozen.
    #[inline]
    pub fn backward_reads(self, backward_reads: BackwardReads) -> Self {
        Self { backward_reads, ..self }
    }

    /// Says in which orders the layer can take images.
    #[inline]
    pub fn layouts(self, layouts: Layouts) -> Self {
        Self { layouts, ..self }
    }

    /// Promises that the output only repeats these values, so that the layer need not run.
    #[inline]
    pub fn view(self, view: View) -> Self {
        Self { view: Some(view), computes_in_training: false, ..self }
    }

    /// Promises that the output repeats the first input, except in training, as dropout's does.
    #[inline]
    pub fn view_in_evaluation(self) -> Self {
        Self { view: Some(View::Input), computes_in_training: true, ..self }
    }

    /// Asks the trainer for batches of at least so many rows.
    #[inline]
    pub fn min_training_rows(self, min_training_rows: usize) -> Self {
        Self { min_training_rows, ..self }
    }

    /// Limits the steps of a sequence, so that generation refuses to go beyond them.
    #[inline]
    pub fn max_steps(self, max_steps: Option<usize>) -> Self {
        Self { max_steps, ..self }
    }

    /// Promises that `forward` applies any [`epilogue`](crate::layer::Forward::epilogue), as
    /// [`write_tiles`](crate::layer::Forward::write_tiles) does, and that `backward` never reads the
    /// output, which the epilogue may have overwritten.
    #[inline]
    pub fn takes_epilogue(self) -> Self {
        Self { takes_epilogue: true, ..self }
    }

    /// Offers the layer as a function that the layer before it can apply as its epilogue.
    #[inline]
    pub fn elementwise(self, function: &'a dyn Elementwise) -> Self {
        Self { elementwise: Some(function), ..self }
    }

    /// Promises that `forward` applies its [`folds`](crate::layer::Forward::folds). It gets some only
    /// in a prediction, and only if its output lies channels-last.
    #[inline]
    pub fn takes_folds(self) -> Self {
        Self { takes_folds: true, ..self }
    }

    /// Offers what the layer does in evaluation, for the layer before it to fold in.
    #[inline]
    pub fn normalization(self, normalization: &'a dyn Normalization) -> Self {
        Self { normalization: Some(normalization), ..self }
    }

    /// Promises that the layer adds its two inputs, so that one of them can fold the other in.
    #[inline]
    pub fn sum(self) -> Self {
        Self { is_sum: true, value_effect: ValueEffect::Adds, ..self }
    }

    /// Names the product that is the gradient of the first parameter, which the trainer can then
    /// stream into the optimizer without storing it. The layer must have an input, and any second
    /// parameter must be a bias, whose gradient is a sum of the output's.
    #[inline]
    pub fn weight_gradient(self, product: WeightGradient) -> Self {
        Self { weight_gradient: Some(product), ..self }
    }

    /// Says that the first parameter is a table of so many rows, which the layer looks up by the
    /// [`indices`](crate::layer::Operands::indices) in its first input. Its gradient is then stored
    /// for those rows alone, and must go through [`Sinks::add_to_rows`]. Applied to no input, the
    /// layer gives the table itself.
    #[inline]
    pub fn table(self, rows: usize) -> Self {
        Self { table_rows: Some(rows), ..self }
    }

    /// Says that the layer keeps running statistics, even where no gradient reaches it.
    #[inline]
    pub fn statistics(self, statistics: &'a dyn Statistics) -> Self {
        Self { statistics: Some(statistics), ..self }
    }

    /// Tells where the output already lies, if the layer would only copy it.
    #[inline]
    pub(crate) fn view_in(&self, training: bool) -> Option<View> {
        self.view.filter(|_| !(training && self.computes_in_training))
    }
}

/// Values that a layer's output repeats, in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// They are those of its first input.
    Input,
    /// They are those of its first parameter, and the layer has no input.
    Weight,
}

/// The values of a layer's `forward` that its `backward` reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackwardReads {
    /// It reads only their shapes.
    Nothing,
    /// It reads the inputs.
    Inputs,
    /// It reads the output.
    Output,
    /// It reads the inputs and the output.
    Both,
}

impl BackwardReads {
    /// Describes a product with this weight, of which only the weight's gradient reads the input.
    #[inline]
    pub fn of_product(weight: &Param) -> Self {
        if weight.is_frozen() { Self::Nothing } else { Self::Inputs }
    }

    pub(crate) fn inputs(self) -> bool {
        matches!(self, Self::Inputs | Self::Both)
    }

    pub(crate) fn output(self) -> bool {
        matches!(self, Self::Output | Self::Both)
    }
}

/// A layer that keeps [running averages](Param::running_average) of its training passes.
pub trait Statistics: Sync {
    /// Writes a pass's statistics, from what `forward` has saved, to the sinks of those parameters.
    /// The layer's `backward` calls this in training. Where no gradient arrives the graph calls it
    /// instead, and then there are no sinks for inputs.
    fn observe(&self, output: &Shape, saved: &mut Buffer, sinks: &mut Sinks<'_>);
}
