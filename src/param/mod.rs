//! A layer's learned values.

mod forms;
mod gradients;
mod init;
mod revision;
mod rows;
mod stored;

use ndarray::{Array2, ArrayView2, ArrayViewMut2};

pub(crate) use forms::{Form, Forms};
pub use gradients::Gradients;
pub(crate) use gradients::{ParamGradient, Storage};
pub use init::Init;
pub(crate) use revision::Revision;
pub(crate) use rows::fetch_rows;
pub(crate) use stored::Stored;

use crate::array::{AnyArray, RowSelection, Shape, Tuple, check_finite, to_f32};
use crate::blas::{CHUNK, Factor, Matrix, Narrow, Precision};
use crate::error::{Error, Result, require};
use crate::kernels::first_non_finite;
use crate::memory::{aligned, as_matrix};
use crate::random::Key;

/// How a training step changes a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// The optimizer moves it along its gradient.
    Learned,
    /// It moves towards the mean of what the step's passes observed.
    RunningAverage { momentum: f32 },
    /// It grows by one.
    StepCounter,
}

/// A named `Array2<f32>` that training changes. A weight is (out, in) and a bias (1, out).
#[derive(Clone, Debug)]
pub struct Param {
    name: String,
    /// Its whole name in a network, if that is not its layer's name and its own.
    pub(crate) given_name: Option<String>,
    shape: Vec<usize>,
    /// The values are empty until they are drawn or set, so that declaring a layer cannot fail.
    value: Stored,
    allows_narrow: bool,
    /// Only a parameter that is served keeps other forms of its values.
    forms: Option<Forms>,
    pub(crate) revision: Revision,
    pub(crate) init: Init,
    pub(crate) role: Role,
    pub(crate) frozen: bool,
    pub(crate) learning_rate_multiplier: f32,
    pub(crate) decay_multiplier: f32,
}

impl Param {
    /// Declares a parameter, which gets its values when its network is built.
    ///
    /// `shape` is what model files record. In memory its first axis gives the rows and all others
    /// the columns, except that a bias of shape `[out]` is a (1, out) matrix.
    pub fn new(name: &str, shape: &[usize], init: Init) -> Self {
        Self {
            name: name.to_owned(),
            given_name: None,
            shape: shape.to_vec(),
            value: Stored::Array(Array2::zeros((0, 0))),
            allows_narrow: false,
            forms: None,
            revision: Revision::fresh(),
            init,
            role: Role::Learned,
            frozen: false,
            learning_rate_multiplier: 1.0,
            decay_multiplier: 1.0,
        }
    }

    /// Lets a matrix stay in the 16 bits of a file, or be [quantised](crate::Network::quantize_to_int8).
    /// Its layer should read it only as a [`factor`](Self::factor) or by [`copy_rows`](Self::copy_rows).
    pub fn allow_narrow(self) -> Self {
        Self { allows_narrow: true, ..self }
    }

    /// Tells whether the parameter allows narrow numbers, and has rows that are long enough to gain.
    pub(crate) fn can_be_narrow(&self) -> bool {
        self.allows_narrow && matches!(self.shape[..], [_, columns] if columns >= CHUNK)
    }

    /// Returns the type of number that the values are stored in. Changing or training the parameter
    /// makes that `f32`.
    pub fn precision(&self) -> Precision {
        self.value.precision()
    }

    /// Returns the memory that the values take in their [`precision`](Self::precision).
    pub fn bytes(&self) -> usize {
        self.value.narrow().map_or(self.len() * size_of::<f32>(), Narrow::bytes)
    }

    /// Returns the number of values, without reading them.
    pub(crate) fn len(&self) -> usize {
        let (rows, columns) = self.stored_dim();
        rows * columns
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.value
    }

    /// Returns the name of the parameter within its layer, such as `weight`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the name that a network knows the parameter by, in a layer of this name.
    pub(crate) fn full_name(&self, layer: &str) -> String {
        self.given_name.clone().unwrap_or_else(|| self.usual_name(layer))
    }

    /// Returns the full name that the parameter has unless it was given another.
    pub(crate) fn usual_name(&self, layer: &str) -> String {
        format!("{layer}.{}", self.name)
    }

    /// Returns the shape of the parameter in model files, which is PyTorch's.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Returns the values of the parameter. A narrow one keeps this array beside its own numbers.
    pub fn value(&self) -> ArrayView2<'_, f32> {
        self.value.array().view()
    }

    /// Borrows the values of the parameter, to change them in place.
    pub fn value_mut(&mut self) -> ArrayViewMut2<'_, f32> {
        self.note_change();
        self.value.array_mut().view_mut()
    }

    /// Replaces the values of the parameter by a finite array, shaped as [`shape`](Self::shape) or as
    /// [`value`](Self::value).
    pub fn set(&mut self, value: &(impl AnyArray + ?Sized)) -> Result<()> {
        let dim = self.dim()?;
        if *value.extents() != *self.shape && *value.extents() != [dim.0, dim.1] {
            return Err(Error::shape(&self.name, Tuple(&self.shape), Tuple(&value.extents())));
        }
        let (_, values) = to_f32(&value)?;
        check_finite(&self.name, &RowSelection::Span(0..dim.0), &values)?;
        if !self.is_initialized() {
            self.value = Stored::Array(aligned::zeros(dim)?);
        }
        self.value_mut().assign(&as_matrix(&values, dim));
        Ok(())
    }

    /// Stores a served weight in panels of 64 outputs each, which OpenBLAS's AVX-512 kernels read in
    /// the order of memory. Other kernels gain nothing, and predictions may change in their last bits.
    ///
    /// A Linear, a tied head and an embedding read the panels. Anything else that reads the values, as
    /// [`value`](Self::value) and saving do, keeps an array beside them. Changing or training the
    /// parameter stores it as an array again.
    pub fn store_in_panels(&mut self) -> Result<()> {
        if !self.is_initialized() {
            return Err(Error::invalid(format!("`{}` has no values yet", self.name)));
        }
        if let Stored::Array(array) = &self.value {
            self.value = Stored::in_panels(array.view())?;
        }
        Ok(())
    }

    /// Tells whether training leaves the parameter alone.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Keeps training from changing the parameter, or lets it again. A frozen weight costs no
    /// gradient product.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }

    /// Multiplies the learning rate for this parameter: Caffe's `lr_mult`.
    pub fn set_learning_rate_multiplier(&mut self, multiplier: f32) -> Result<()> {
        require::non_negative("learning-rate multiplier", multiplier)?;
        self.learning_rate_multiplier = multiplier;
        Ok(())
    }

    /// Multiplies L1 and L2 decay for this parameter: Caffe's `decay_mult`.
    pub fn set_decay_multiplier(&mut self, multiplier: f32) -> Result<()> {
        require::non_negative("decay multiplier", multiplier)?;
        self.decay_multiplier = multiplier;
        Ok(())
    }

    pub(crate) fn prefix_name(&mut self, prefix: &str) {
        self.name.insert_str(0, prefix);
    }

    /// Makes the parameter a running statistic, which no optimizer moves. What its layer writes in
    /// the place of its gradient is an observation, and each training step moves it by this share,
    /// from 0 to 1, towards the mean of those.
    pub fn running_average(self, momentum: f32) -> Self {
        self.with_role(Role::RunningAverage { momentum })
    }

    pub(crate) fn with_role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }

    /// Tells whether an optimizer moves the parameter, which it does unless that is frozen or is a
    /// running statistic.
    pub fn is_trainable(&self) -> bool {
        self.role == Role::Learned && !self.frozen
    }

    pub(crate) fn is_initialized(&self) -> bool {
        self.stored_dim() != (0, 0)
    }

    /// Returns the rows and columns that the parameter holds, without reading its values.
    #[inline]
    pub(crate) fn stored_dim(&self) -> (usize, usize) {
        self.value.dim()
    }

    /// Returns the values row by row.
    ///
    /// # Panics
    /// If its layer has called [`store_column_major`](Self::store_column_major).
    #[inline]
    pub fn values(&self) -> &[f32] {
        let values = self.value.array().as_slice();
        values.expect("only a weight that products read is ever column-major")
    }

    /// Returns the values as the right operand of a product, however they are stored.
    #[inline]
    pub fn factor(&self) -> Factor<'_> {
        self.value.factor()
    }

    /// Returns the values as a matrix that a product can take any part of.
    #[inline]
    pub(crate) fn matrix(&self) -> Matrix<'_> {
        self.value.matrix()
    }

    /// Writes the rows of these numbers, one after another, however the values are stored.
    ///
    /// # Panics
    /// If the parameter has no such row, or is stored by columns.
    #[inline]
    pub fn copy_rows(&self, rows: impl Iterator<Item = usize> + Clone, to: &mut [f32]) {
        self.value.copy_rows(rows, to);
    }

    /// Makes the parameter keep the other forms that layers derive from it, until its values change.
    pub(crate) fn keep_forms(&mut self) {
        self.forms.get_or_insert_default();
    }

    pub(crate) fn forms(&self) -> Option<&Forms> {
        self.forms.as_ref()
    }

    /// Takes values that were read for this parameter, without copying them.
    pub(crate) fn adopt(&mut self, value: impl Into<Stored>) {
        self.value = value.into();
        self.note_change();
    }

    fn note_change(&mut self) {
        self.revision = Revision::fresh();
        self.forms = None;
    }

    pub(crate) fn is_finite(&self) -> bool {
        // Only finite values are ever made narrow.
        if self.value.narrow().is_some() {
            return true;
        }
        let array = self.value.array();
        match array.as_slice() {
            Some(values) => first_non_finite(values).is_none(),
            None => array.iter().all(|value| value.is_finite()),
        }
    }

    /// Draws the values, unless there are some.
    pub(crate) fn initialize(&mut self, key: Key) -> Result<()> {
        if !self.is_initialized() {
            let mut value = aligned::zeros(self.dim()?)?;
            self.init.fill(&mut value, self.shape.iter().skip(2).product(), key)?;
            self.adopt(value);
        }
        Ok(())
    }

    /// Stores an array column by column, which flips the flag of every product that reads it. Only a
    /// weight that is read as a [`factor`](Self::factor) can take this, and training undoes it.
    pub fn store_column_major(&mut self) -> Result<()> {
        if let Stored::Array(array) = &self.value {
            self.value = Stored::by_columns(array.view())?;
        }
        Ok(())
    }

    pub(crate) fn store_row_major(&mut self) -> Result<()> {
        if let Some(by_rows) = self.value.by_rows()? {
            self.value = by_rows;
        }
        Ok(())
    }

    pub(crate) fn dim(&self) -> Result<(usize, usize)> {
        let shape = Shape::new(&self.shape)?;
        let (rows, columns) = if shape.len() > 2 { shape.examples() } else { shape.matrix() };
        if rows.min(columns) == 0 || i32::try_from(rows.max(columns)).is_err() {
            let expected = "extents of at least 1 and below 2³¹";
            return Err(Error::shape(&self.name, expected, Tuple(&self.shape)));
        }
        Ok((rows, columns))
    }
}

/// A set of parameters that an optimizer can step. Only [`Network`](crate::Network) implements it.
pub trait Parameters: NumberedParams {}

/// This trait is public in name only, which seals [`Parameters`].
#[doc(hidden)]
pub trait NumberedParams {
    /// Returns the full name of every parameter, such as `0.weight`.
    fn full_names(&self) -> &[String];

    /// Returns the parameter at this place of [`full_names`](Self::full_names).
    fn numbered_mut(&mut self, index: usize) -> &mut Param;
}
