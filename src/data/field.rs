//! One input or target of a data set.

use std::fmt::Display;
use std::sync::Arc;

use crate::array::{AnyArray, Lengths, RowSelection, Shape, check_finite};
use crate::error::{Error, Result};
use crate::memory::reserve;
use crate::random::Key;

pub(super) type SharedArray<'a> = Arc<dyn AnyArray + Send + 'a>;

/// An array with a file for each row, which is slow to read and may vary from epoch to epoch.
pub(crate) trait Files: AnyArray + Send {
    /// Returns the array as the training epoch of this key sees it.
    fn in_epoch(&self, epoch: Key) -> Box<dyn AnyArray>;

    /// Returns a text that tells a row's file from others, without reading it.
    fn identity(&self, row: usize) -> Result<String>;

    /// Describes how the files are read.
    fn saved_settings(&self) -> String;
}

/// Where the values of an input or a target come from.
#[derive(Clone)]
pub(crate) enum Values<'a> {
    Array(SharedArray<'a>),
    #[cfg_attr(not(feature = "image"), expect(dead_code, reason = "only pictures are files"))]
    Files(Arc<dyn Files>),
    /// The value is the row's place in its batch.
    OwnPlace,
    /// The data set's source writes `width` values or, with lengths, that many for each position.
    Supplied {
        width: usize,
        lengths: Option<SourceLengths>,
    },
}

#[derive(Clone)]
pub(crate) struct Field<'a> {
    /// The input or output of the network. Without names, fields go by their order.
    pub name: Option<String>,
    pub values: Values<'a>,
    /// Whether NaN stands for a missing value, as it may in a target.
    pub is_partial: bool,
}

impl<'a> Field<'a> {
    pub fn new(name: Option<&str>, values: Values<'a>) -> Self {
        Self { name: name.map(str::to_owned), values, is_partial: false }
    }

    pub fn of_array(name: Option<&str>, array: impl AnyArray + Send + 'a) -> Self {
        Self::new(name, Values::Array(Arc::new(array)))
    }

    pub fn array(&self) -> Option<&dyn AnyArray> {
        match &self.values {
            Values::Array(array) => Some(&**array),
            Values::Files(files) => Some(&**files),
            _ => None,
        }
    }

    pub fn files(&self) -> Option<&dyn Files> {
        match &self.values {
            Values::Files(files) => Some(&**files),
            _ => None,
        }
    }

    pub fn lengths(&self) -> Option<Lengths<'_>> {
        match &self.values {
            Values::Supplied { width, lengths } => Some(lengths.as_ref()?.with_width(*width)),
            _ => self.array()?.lengths(),
        }
    }

    /// Returns the shape of the largest example.
    pub fn example(&self) -> Result<Shape> {
        match &self.values {
            Values::Array(array) => Shape::new(&array.extents()[1..]),
            Values::Files(files) => Shape::new(&files.extents()[1..]),
            Values::OwnPlace => Shape::new(&[1]),
            Values::Supplied { width, lengths: None } => Shape::new(&[*width]),
            Values::Supplied { width, lengths: Some(own) } => Shape::new(&[own.longest, *width]),
        }
    }
}

/// Names the first infinity among `values`, which were read from `rows`. So it does with NaN, unless
/// they are those of a partial target.
#[inline]
pub(crate) fn check_values(
    subject: impl Display,
    rows: &RowSelection<'_>,
    values: &[f32],
    is_partial: bool,
) -> Result<()> {
    if !is_partial {
        return check_finite(subject, rows, values);
    }
    let Some(at) = values.iter().position(|value| value.is_infinite()) else { return Ok(()) };
    let expected = "a finite f32, or NaN for a missing value";
    Err(Error::value(subject, rows.locate(at, values.len()), expected, values[at]))
}

/// What a data set knows of the shapes that its source writes to an input.
#[derive(Clone, Default)]
pub(crate) struct SourceInput {
    pub extents: Option<Vec<usize>>,
    pub lengths: Option<SourceLengths>,
}

/// The length of each example that a source writes.
#[derive(Clone)]
pub(crate) struct SourceLengths {
    /// The positions before each row, and then those of all rows.
    starts: Arc<Vec<usize>>,
    /// The length that holds any example, which is at least 1.
    pub longest: usize,
}

impl SourceLengths {
    pub fn new(rows: usize, mut length_of: impl FnMut(usize) -> usize) -> Result<Self> {
        let mut starts = Vec::new();
        reserve(&mut starts, rows + 1, "the lengths")?;
        starts.push(0_usize);
        let mut longest = 1;
        for row in 0..rows {
            let length = length_of(row);
            longest = longest.max(length);
            starts.push(starts[row].saturating_add(length));
        }
        Shape::new(&[rows, longest]).map_err(|error| error.within("the lengths"))?;
        Ok(Self { starts: Arc::new(starts), longest })
    }

    /// Returns the lengths of examples that have `width` values at each position.
    pub fn with_width(&self, width: usize) -> Lengths<'_> {
        Lengths { starts: &self.starts, step_len: width, is_mask: false }
    }
}
