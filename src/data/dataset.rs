//! Inputs, targets and weights, checked once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::field::{Field, SharedArray, SourceInput, Values, check_values};
use super::{Example, ImageAugmentation};
use crate::array::{AnyArray, Lengths, RowSelection, Shape};
use crate::error::{Error, Result};
use crate::loss::check_weights;
use crate::memory::filled;

type Filler<'a> = Arc<dyn Fn(&mut Example<'_>) -> Result<()> + Send + Sync + 'a>;

/// Examples with their targets. It borrows or shares its arrays, so clones and splits copy no data.
///
/// Arrays in memory are checked for NaN and infinity here; mapped files and sources, batch by batch.
#[derive(Clone, Default)]
pub struct Dataset<'a> {
    /// There are no inputs here if the source writes them.
    pub(crate) inputs: Vec<Field<'a>>,
    /// The inputs that have no rows, and are the same for every batch.
    pub(crate) fixed_inputs: Vec<Field<'a>>,
    pub(crate) targets: Vec<Field<'a>>,
    pub(crate) weights: Option<SharedArray<'a>>,
    pub(crate) source: Option<Filler<'a>>,
    /// The shapes that were declared for the source, by the number of the network's input.
    pub(crate) source_inputs: BTreeMap<usize, SourceInput>,
    pub(crate) augmentations: Vec<Filler<'a>>,
    /// The settings of those that `augment_images` added.
    pub(crate) image_changes: Vec<ImageAugmentation>,
    /// The number of rows of the arrays, whatever the subset.
    pub(super) all_rows: usize,
    pub(super) subset: Option<Arc<Vec<u32>>>,
    pub(crate) groups_by_length: bool,
}

impl<'a> Dataset<'a> {
    /// Makes a data set for a network of one input and one output. The first axis of each array
    /// counts the examples; one-dimensional targets, such as class indices, are one column.
    pub fn new(x: impl AnyArray + Send + 'a, targets: impl AnyArray + Send + 'a) -> Result<Self> {
        Self::of_fields(Field::of_array(None, x), Field::of_array(None, targets))
    }

    pub(super) fn of_fields(input: Field<'a>, target: Field<'a>) -> Result<Self> {
        DatasetBuilder(Self { inputs: vec![input], targets: vec![target], ..Self::default() })
            .build()
    }

    /// Starts a data set for a network of several inputs or outputs, which it names.
    pub fn builder() -> DatasetBuilder<'a> {
        DatasetBuilder(Self::default())
    }

    /// Gives every batch this whole array, for the network's
    /// [`fixed_input`](crate::network::GraphBuilder::fixed_input) of this name. The edges of a graph
    /// are such an input. Subsets and splits keep it, and it is never standardised or augmented.
    pub fn fixed_input(mut self, name: &str, array: impl AnyArray + Send + 'a) -> Result<Self> {
        let shape = Shape::new(&array.extents())?;
        if shape.is_empty() || shape.elements() == 0 {
            let subject = format_args!("fixed input `{name}`");
            return Err(Error::shape(subject, "at least one axis and one value", shape));
        }
        self.fixed_inputs.push(Field::of_array(Some(name), array));
        Ok(self)
    }

    /// Gives each row of the arrays a weight. An example of weight 2 counts as if it stood twice.
    ///
    /// Weights of shape (rows, T), which may be [`Ragged`](super::Ragged), give one to each position of the
    /// targets instead, and those of shape (rows, H, W) one to each pixel.
    pub fn weighted(self, weights: impl AnyArray + Send + 'a) -> Result<Self> {
        let rows = self.all_rows;
        if weights.extents().first() != Some(&rows) || weights.extents().contains(&0) {
            return Err(Error::shape(
                "weights",
                format!("({rows}) or ({rows}, T, …)"),
                Shape::new(&weights.extents())?,
            ));
        }
        if weights.is_in_memory() {
            for_chunks(&weights, RowSelection::Span(0..rows), |rows, values| {
                check_weights(values, values.len() / rows.len())
                    .map_err(|error| error.map_row(|row| rows.get(row)))
            })?;
        }
        Ok(Self { weights: Some(Arc::new(weights)), ..self })
    }

    /// Changes each example on the trainer's threads before it is trained on, never for validation.
    /// Draw any randomness from [`Example::seed`], and the run stays reproducible.
    pub fn augment(
        mut self,
        change: impl Fn(&mut Example<'_>) -> Result<()> + Send + Sync + 'a,
    ) -> Self {
        self.augmentations.push(Arc::new(change));
        self
    }

    /// Returns the number of examples, which is at least 1 and below 2³².
    pub fn rows(&self) -> usize {
        self.own_rows().len()
    }

    /// Returns the rows of the arrays that belong to it.
    pub(crate) fn own_rows(&self) -> RowSelection<'_> {
        self.subset
            .as_deref()
            .map_or(RowSelection::Span(0..self.all_rows), |rows| RowSelection::List(rows))
    }
}

impl fmt::Debug for Dataset<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("rows", &self.rows()).finish_non_exhaustive()
    }
}

/// Builds a [`Dataset`] for named inputs and outputs. An output without a target has no loss.
#[derive(Clone, Debug)]
pub struct DatasetBuilder<'a>(Dataset<'a>);

impl<'a> DatasetBuilder<'a> {
    /// Adds the examples for the input of this name.
    pub fn input(mut self, name: &str, x: impl AnyArray + Send + 'a) -> Self {
        self.0.inputs.push(Field::of_array(Some(name), x));
        self
    }

    /// Adds the targets for the output of this name.
    pub fn target(self, output: &str, targets: impl AnyArray + Send + 'a) -> Self {
        self.push_target(Field::of_array(Some(output), targets))
    }

    /// Adds targets in which NaN marks a value that is missing. It adds nothing to the loss, the
    /// accuracy or the standardisation of this output, and the example still trains the others.
    ///
    /// A loss that [treats each value alone](crate::loss::Loss::is_elementwise) leaves out just that
    /// value. Any other leaves out all of that example's values or, where the output has positions or
    /// pixels, those of that one.
    ///
    /// ```
    /// use gemmnet::{Dataset, ndarray::array};
    ///
    /// let data = Dataset::builder()
    ///     .input("features", array![[0.5, 1.0], [1.5, 0.0], [2.0, 2.5]])
    ///     .target("kind", array![0, 1, 1])
    ///     .partial_target("price", array![9.5, f32::NAN, 12.0])
    ///     .build()?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn partial_target(self, output: &str, targets: impl AnyArray + Send + 'a) -> Self {
        self.push_target(Field { is_partial: true, ..Field::of_array(Some(output), targets) })
    }

    /// Makes each row's class its own place in the batch, for a B × B output such as `X·Yᵀ`.
    pub fn own_place_target(self, output: &str) -> Self {
        self.push_target(Field::new(Some(output), Values::OwnPlace))
    }

    /// Checks that the arrays have the same rows, at least one, and hold only finite values.
    pub fn build(self) -> Result<Dataset<'a>> {
        if self.0.targets.is_empty() {
            return Err(Error::invalid(
                "a data set needs at least one input and one target, or `build_without_targets`",
            ));
        }
        self.build_without_targets()
    }

    /// Does what [`build`](Self::build) does, and needs no target. Such data suits a network that computes
    /// its own loss, for [`Trainer::penalty`](crate::Trainer::penalty).
    pub fn build_without_targets(self) -> Result<Dataset<'a>> {
        let Dataset { inputs, targets, .. } = &self.0;
        if inputs.is_empty() {
            return Err(Error::invalid("a data set needs at least one input"));
        }
        let mut all_rows = None;
        let kinds = inputs.iter().map(|field| ("input", field));
        for (kind, field) in kinds.chain(targets.iter().map(|field| ("targets", field))) {
            let Some(array) = field.array() else { continue };
            let subject =
                field.name.as_ref().map_or(kind.to_owned(), |name| format!("{kind} `{name}`"));
            let shape = Shape::new(&array.extents())?;
            if shape.is_empty() || shape.elements() == 0 {
                return Err(Error::shape(subject, "at least one row of at least one value", shape));
            }
            check_row_count(&subject, shape[0])?;
            let rows = *all_rows.get_or_insert(shape[0]);
            if shape[0] != rows {
                return Err(Error::shape(
                    subject,
                    format!("{rows} rows, as the input has"),
                    shape[0],
                ));
            }
            if array.is_in_memory() {
                for_chunks(array, RowSelection::Span(0..rows), |rows, values| {
                    check_values(&subject, rows, values, field.is_partial)
                })?;
            }
        }
        Ok(Dataset { all_rows: all_rows.unwrap_or(0), ..self.0 })
    }

    fn push_target(mut self, field: Field<'a>) -> Self {
        self.0.targets.push(field);
        self
    }
}

pub(super) fn check_row_count(subject: &str, rows: usize) -> Result<()> {
    u32::try_from(rows).map(drop).map_err(|_| Error::shape(subject, "fewer than 2³² rows", rows))
}

/// Shows `visit` these rows of an array, a few at a time.
pub(crate) fn for_chunks(
    array: &dyn AnyArray,
    rows: RowSelection<'_>,
    mut visit: impl FnMut(&RowSelection<'_>, &[f32]) -> Result<()>,
) -> Result<()> {
    const VALUES_PER_CHUNK: usize = 1 << 13;
    let width: usize = array.extents()[1..].iter().product();
    let chunk = VALUES_PER_CHUNK.div_ceil(width).min(rows.len());
    let mut values = filled(0.0, chunk * width, "a row of the data")?;
    for start in (0..rows.len()).step_by(chunk) {
        let part = rows.part(start..rows.len().min(start + chunk));
        let in_place =
            if let RowSelection::Span(span) = &part { array.in_place(span.clone()) } else { None };
        let padded = |own: Lengths<'_>| width / array.extents()[1] * own.longest(&part);
        let values = &mut values[..part.len() * array.lengths().map_or(width, padded)];
        if in_place.is_none() {
            array.read(part.clone(), None, values)?;
        }
        let values = in_place.unwrap_or(values);
        visit(&part, values)?;
    }
    Ok(())
}
