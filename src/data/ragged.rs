//! Examples of different lengths.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::array::indices::{FIRST_LONG, LIMIT};
use crate::array::{
    AnyArray, ArrayShape, Lengths, ReadRows, RowSelection, Scaling, Shape, Tuple, check_finite,
    convert, read_all,
};
use crate::error::{Error, Result};
use crate::memory::filled;

/// Examples whose first axes differ in length, such as sentences or time series. It goes wherever an
/// array does, and a clone shares its values.
///
/// For an input whose first extent is [`Shape::ANY`], a [`Trainer`](crate::Trainer) pads each batch
/// with zeros to the length of its longest example, and a prediction does the same for each chunk of
/// rows. Anywhere else, every example is padded to the longest of all. An
/// [optional mask](crate::network::GraphBuilder::optional_input) that is left out hides the padding.
/// As a target, its padding counts in no loss and no accuracy.
///
/// ```
/// use gemmnet::{Dataset, data::Ragged, ndarray::{array, aview1}};
///
/// let sentences = [vec![4, 1], vec![7, 7, 2, 9], vec![3]];
/// let tokens = Ragged::new(sentences.iter().map(|sentence| aview1(sentence)))?;
/// let data = Dataset::builder()
///     .input("mask", tokens.mask())
///     .input("tokens", tokens)
///     .target("output", array![0, 1, 0])
///     .build()?
///     .group_by_length()?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone)]
pub struct Ragged {
    /// The positions of all examples, one after another. A mask stores none.
    values: Option<Arc<Vec<f32>>>,
    /// The values that may be long indices and that `f32` has rounded, by their places in `values`.
    rounded: Arc<BTreeMap<usize, u32>>,
    starts: Arc<Vec<usize>>,
    /// The shape that it has when every example is padded to the longest.
    shape: Shape,
}

impl Ragged {
    /// Copies the examples, as `f32`. They must be finite, and may differ in their first axis only.
    /// Whole numbers stay exact as the indices of an [`Embedding`](crate::layer::Embedding).
    pub fn new<A: AnyArray>(examples: impl IntoIterator<Item = A>) -> Result<Self> {
        let examples: Vec<_> = examples.into_iter().collect();
        let first = examples.first().map(A::extents);
        let Some([_, features @ ..]) = first.as_deref() else {
            return Err(Error::shape("examples", "at least one, with at least one axis", "none"));
        };
        let mut starts = filled(0_usize, examples.len() + 1, "the lengths")?;
        for (row, example) in examples.iter().enumerate() {
            let extents = example.extents();
            if extents.get(1..) != Some(features) {
                let expected = Tuple(&[&[Shape::ANY], features].concat()).to_string();
                return Err(Error::shape(format_args!("example {row}"), expected, Tuple(&extents)));
            }
            starts[row + 1] = starts[row].saturating_add(extents[0]);
        }
        let longest = starts.windows(2).map(|pair| pair[1] - pair[0]).fold(1, usize::max);
        let shape = Shape::joined(&[examples.len(), longest], features)?;

        let width: usize = features.iter().product();
        let mut values = filled(0.0, starts[examples.len()] * width, "the examples")?;
        let mut rounded = BTreeMap::new();
        for (row, example) in examples.iter().enumerate() {
            let values = &mut values[starts[row] * width..starts[row + 1] * width];
            read_all(example, values)?;
            check_finite("examples", &RowSelection::Span(row..row + 1), values)?;
            note_rounded_indices(example, values, starts[row] * width, &mut rounded)?;
        }
        Ok(Self {
            values: Some(Arc::new(values)),
            rounded: Arc::new(rounded),
            starts: Arc::new(starts),
            shape,
        })
    }

    /// Returns the (B, T) mask of the examples: 1 for each real position, and 0 for padding.
    pub fn mask(&self) -> Self {
        let shape = Shape::new(&self.shape[..2]).expect("it is part of a valid shape");
        Self { values: None, rounded: Arc::default(), starts: Arc::clone(&self.starts), shape }
    }

    /// Returns the number of values that a row really has and, unless this is a mask, those values.
    fn row(&self, row: usize) -> (usize, Option<&[f32]>) {
        let width: usize = self.shape[2..].iter().product();
        let span = self.starts[row] * width..self.starts[row + 1] * width;
        (span.len(), self.values.as_ref().map(|values| &values[span]))
    }
}

/// Keeps each index of an example that its `values`, which start at place `start`, have rounded.
fn note_rounded_indices(
    example: &dyn AnyArray,
    values: &[f32],
    start: usize,
    rounded: &mut BTreeMap<usize, u32>,
) -> Result<()> {
    let may_be_long = |&value: &f32| (FIRST_LONG..=LIMIT).contains(&(value as usize));
    if !values.iter().any(may_be_long) {
        return Ok(());
    }
    let width = values.len() / example.extents()[0];
    let mut exact = filled(0.0, width, "a position of an example")?;
    for (position, values) in values.chunks_exact(width).enumerate() {
        example.read_exact(position, &mut exact)?;
        for (column, (value, &exact)) in values.iter().zip(&exact).enumerate() {
            if may_be_long(value) && exact.fract() == 0.0 && exact != f64::from(*value) {
                rounded.insert(start + position * width + column, exact as u32);
            }
        }
    }
    Ok(())
}

impl ReadRows for Ragged {
    fn extents(&self) -> ArrayShape<'_> {
        ArrayShape::Borrowed(&self.shape)
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        let width = to.len().checked_div(rows.len()).unwrap_or(0).max(1);
        for (row, to) in rows.iter().zip(to.chunks_exact_mut(width)) {
            let (len, values) = self.row(row);
            let (real, padding) = to.split_at_mut(len);
            match values {
                Some(values) => convert(values, scaling, real),
                None => convert(std::iter::repeat(1.0_f32), scaling, real),
            }
            padding.fill(0.0);
        }
        Ok(())
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        let (len, values) = self.row(row);
        for (at, to) in to.iter_mut().enumerate() {
            *to = if at < len { values.map_or(1.0, |values| values[at].into()) } else { 0.0 };
        }
        let start = self.starts[row] * self.shape.step_len();
        for (place, &index) in self.rounded.range(start..start + len.min(to.len())) {
            to[place - start] = index.into();
        }
        Ok(())
    }

    fn lengths(&self) -> Option<Lengths<'_>> {
        let step_len = self.shape[2..].iter().product();
        Some(Lengths { starts: &self.starts, step_len, is_mask: self.values.is_none() })
    }
}

impl fmt::Debug for Ragged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ragged").field("padded_shape", &self.shape).finish_non_exhaustive()
    }
}
