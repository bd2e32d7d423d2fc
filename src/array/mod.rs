//! Reading users' arrays, of any number type and any strides, into f32 batches.

mod bytes;
pub(crate) mod indices;
mod lists;
mod pattern;
mod shape;

use std::ops::{Deref, Range};

use ndarray::{ArrayBase, Axis, Data, Dimension, Ix2};

use crate::error::{Error, Result};
use crate::kernels::{first_non_finite, simd};
use crate::memory::filled;
pub(crate) use bytes::{ByteMeaning, PixelBytes, PixelScaling};
pub(crate) use pattern::ShapePattern;
pub use shape::Shape;
pub(crate) use shape::Tuple;

/// Any ndarray array or view, with any strides; a `Vec`, slice or array of numbers or of rows of equal
/// length, such as `Vec<Vec<f32>>`; or a reference to one of these. The numbers may be `f32`, `f64`,
/// integers or `bool`.
///
/// Its first axis counts the examples. Values are converted to `f32` as they enter a batch, so `u8`
/// images stay `u8` and `f64` columns are standardised before they are rounded.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of numbers that gemmnet can read",
    note = "pass an ndarray array or view, or a `Vec` or slice of numbers or of rows of equal length",
    note = "the numbers may be `f32`, `f64`, integers or `bool`; for rows of different lengths see `data::Ragged`"
)]
pub trait AnyArray: ReadRows {}

#[diagnostic::do_not_recommend]
impl<T: ReadRows + ?Sized> AnyArray for T {}

/// This trait is public in name only, which seals [`AnyArray`].
#[doc(hidden)]
pub trait ReadRows: Sync {
    /// Returns the array's shape.
    fn extents(&self) -> ArrayShape<'_>;

    /// Fills `to` with the chosen rows, each flattened and scaled.
    fn read(&self, rows: RowSelection<'_>, scaling: Option<&Scaling>, to: &mut [f32])
    -> Result<()>;

    /// Fills `to` with one row, flattened and not rounded to `f32`.
    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()>;

    /// Returns these rows where they lie, if that is as row-major `f32`.
    fn in_place(&self, _rows: Range<usize>) -> Option<&[f32]> {
        None
    }

    /// Tells whether reading every row is cheap enough to do before training starts.
    fn is_in_memory(&self) -> bool {
        true
    }

    /// Returns the lengths of the rows, if they differ. [`read`](Self::read) then pads each row to
    /// whatever room `to` has for it.
    fn lengths(&self) -> Option<Lengths<'_>> {
        None
    }

    /// Tells whether the values are `u8`, which a network may know to be pixels.
    fn holds_bytes(&self) -> bool {
        false
    }

    /// Returns one row where it lies, if that is as row-major `u8`.
    fn bytes_in_place(&self, _row: usize) -> Option<&[u8]> {
        None
    }

    /// Returns what the array is made of, if it reads bytes as the brightness of pixels.
    fn as_pixels(&self) -> Option<PixelBytes<'_>> {
        None
    }
}

/// An array's extents. A list has no slice of them to lend, so it gives them by value.
#[derive(Clone, Copy, Debug)]
pub enum ArrayShape<'a> {
    Borrowed(&'a [usize]),
    Vector([usize; 1]),
    Matrix([usize; 2]),
}

impl<'a> From<&'a [usize]> for ArrayShape<'a> {
    fn from(extents: &'a [usize]) -> Self {
        Self::Borrowed(extents)
    }
}

impl Deref for ArrayShape<'_> {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        match self {
            Self::Borrowed(extents) => extents,
            Self::Vector(extents) => extents,
            Self::Matrix(extents) => extents,
        }
    }
}

/// The number of time steps in each row of an array whose rows differ in length.
#[derive(Clone, Copy, Debug)]
pub struct Lengths<'a> {
    /// The time steps before each row, and then those of all rows.
    pub(crate) starts: &'a [usize],
    /// The number of values in each time step.
    pub(crate) step_len: usize,
    /// Whether the array only tells real time steps from padding, and so must never be scaled.
    pub(crate) is_mask: bool,
}

impl Lengths<'_> {
    pub(crate) fn of(&self, row: usize) -> usize {
        self.starts[row + 1] - self.starts[row]
    }

    /// Returns the number of values of a row, without its padding.
    pub(crate) fn real_len(&self, row: usize) -> usize {
        self.of(row) * self.step_len
    }

    /// Sets the padding of these rows, which together fill `values`, to zero.
    pub(crate) fn clear_padding(&self, rows: &RowSelection<'_>, values: &mut [f32]) {
        let width = values.len().checked_div(rows.len()).unwrap_or(0).max(1);
        for (row, values) in rows.iter().zip(values.chunks_exact_mut(width)) {
            values[self.real_len(row)..].fill(0.0);
        }
    }

    /// Returns the length that these rows are padded to, which is at least 1.
    pub(crate) fn longest(&self, rows: &RowSelection<'_>) -> usize {
        rows.iter().map(|row| self.of(row)).fold(1, usize::max)
    }
}

/// Which rows of an array to read.
#[derive(Clone, Debug)]
pub enum RowSelection<'a> {
    Span(Range<usize>),
    List(&'a [u32]),
}

impl RowSelection<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::List(list) => list.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, place: usize) -> usize {
        match self {
            Self::Span(span) => span.start + place,
            Self::List(list) => list[place] as usize,
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = usize> {
        (0..self.len()).map(|place| self.get(place))
    }

    /// Iterates over the rows as a list holds them. A data set's rows fit 32 bits.
    pub(crate) fn numbers(&self) -> impl ExactSizeIterator<Item = u32> {
        self.iter().map(|row| row as u32)
    }

    /// Returns the row and the column of value number `at`, of the `len` that these rows hold.
    pub(crate) fn locate(&self, at: usize, len: usize) -> (usize, usize) {
        let width = len / self.len();
        (self.get(at / width), at % width)
    }

    pub(crate) fn part(&self, part: Range<usize>) -> Self {
        match self {
            Self::Span(span) => Self::Span(span.start + part.start..span.start + part.end),
            Self::List(list) => Self::List(&list[part]),
        }
    }
}

/// The mean and standard deviation of each column, for `(x − mean) / deviation`.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    pub(crate) mean: Vec<f64>,
    pub(crate) deviation: Vec<f64>,
}

impl Scaling {
    /// Replaces each value of these rows by `formula(value, mean, deviation)`.
    pub(crate) fn map(&self, rows: &mut [f32], formula: impl Fn(f64, f64, f64) -> f64) {
        for row in rows.chunks_exact_mut(self.mean.len()) {
            for ((value, &mean), &deviation) in row.iter_mut().zip(&self.mean).zip(&self.deviation)
            {
                *value = formula(f64::from(*value), mean, deviation) as f32;
            }
        }
    }

    pub(crate) fn apply(&self, rows: &mut [f32]) {
        self.map(rows, |x, mean, deviation| (x - mean) / deviation);
    }

    /// Returns the scaling of one column, if all columns have the same.
    pub(crate) fn shared_column(&self) -> Option<Self> {
        let shared = Self { mean: vec![*self.mean.first()?], deviation: vec![self.deviation[0]] };
        (shared.repeated(self.mean.len()) == *self).then_some(shared)
    }

    /// Returns the scaling of so many copies of these columns, side by side.
    pub(crate) fn repeated(&self, copies: usize) -> Self {
        Self { mean: self.mean.repeat(copies), deviation: self.deviation.repeat(copies) }
    }

    pub(crate) fn undo(&self, rows: &mut [f32]) {
        self.map(rows, |z, mean, deviation| z * deviation + mean);
    }
}

/// A number type that an array may hold.
pub trait Number: Copy + Sync {
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;

    fn as_f32s(_values: &[Self]) -> Option<&[f32]> {
        None
    }

    fn as_bytes(_values: &[Self]) -> Option<&[u8]> {
        None
    }

    fn is_byte() -> bool {
        Self::as_bytes(&[]).is_some()
    }
}

impl Number for f32 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }

    fn as_f32s(values: &[f32]) -> Option<&[f32]> {
        Some(values)
    }
}

macro_rules! numbers {
    ($($number:ty $({ $further_method:item })?),*) => {$(
        impl Number for $number {
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            $($further_method)?
        }
    )*};
}
numbers!(f64, u16, u32, u64, usize, i8, i16, i32, i64, isize);
numbers!(u8 {
    fn as_bytes(values: &[u8]) -> Option<&[u8]> {
        Some(values)
    }
});

impl Number for bool {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl<A: Number> Number for &A {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        (*self).to_f32()
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        (*self).to_f64()
    }
}

#[inline(always)]
pub(crate) fn convert<A: Number>(
    row: impl IntoIterator<Item = A>,
    scaling: Option<&Scaling>,
    to: &mut [f32],
) {
    let len = to.len();
    let pairs = to.iter_mut().zip(row);
    match scaling {
        None => pairs.for_each(|(to, value)| *to = value.to_f32()),
        // Along a free axis, every time step has the same scaling.
        Some(Scaling { mean, deviation }) if len > mean.len() => {
            for ((to, value), (mean, deviation)) in pairs.zip(mean.iter().zip(deviation).cycle()) {
                *to = ((value.to_f64() - mean) / deviation) as f32;
            }
        }
        Some(Scaling { mean, deviation }) => {
            for ((to, value), (mean, deviation)) in pairs.zip(mean.iter().zip(deviation)) {
                *to = ((value.to_f64() - mean) / deviation) as f32;
            }
        }
    }
}

#[inline(always)]
fn widen<A: Number>(row: impl IntoIterator<Item = A>, to: &mut [f64]) {
    to.iter_mut().zip(row).for_each(|(to, value)| *to = value.to_f64());
}

impl<A: Number, S: Data<Elem = A> + Sync, D: Dimension> ReadRows for ArrayBase<S, D> {
    fn extents(&self) -> ArrayShape<'_> {
        self.shape().into()
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        let width = to.len() / rows.len();
        let chosen = to.chunks_exact_mut(width).enumerate();
        let chosen = chosen.map(|(place, to)| (rows.get(place), to));
        if let Some(values) = self.as_slice() {
            if let RowSelection::List(rows) = rows {
                // Loads that need nothing of each other wait for memory together, not in turn.
                let firsts =
                    rows.iter().map(|&row| values[row as usize * width].to_f32().to_bits());
                std::hint::black_box(firsts.fold(0, |all, bits| all | bits));
            }
            simd!(for (row, to) in chosen {
                convert(&values[row * width..][..width], scaling, to);
            });
        } else if let Ok(matrix) = self.view().into_dimensionality::<Ix2>() {
            chosen.for_each(|(row, to)| match matrix.row(row).to_slice() {
                Some(values) => simd!(convert(values, scaling, to)),
                None => convert(matrix.row(row), scaling, to),
            });
        } else {
            let array = self.view().into_dyn();
            chosen.for_each(|(row, to)| convert(array.index_axis(Axis(0), row), scaling, to));
        }
        Ok(())
    }

    fn in_place(&self, rows: Range<usize>) -> Option<&[f32]> {
        let width: usize = self.shape().get(1..)?.iter().product();
        A::as_f32s(&self.as_slice()?[rows.start * width..rows.end * width])
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        let array = self.view().into_dyn();
        let row = array.index_axis(Axis(0), row);
        match row.as_slice() {
            Some(values) => simd!(widen(values, to)),
            None => widen(row, to),
        }
        Ok(())
    }

    fn holds_bytes(&self) -> bool {
        A::is_byte()
    }

    fn bytes_in_place(&self, row: usize) -> Option<&[u8]> {
        let width: usize = self.shape().get(1..)?.iter().product();
        A::as_bytes(&self.as_slice()?[row * width..][..width])
    }
}

impl<T: ReadRows + ?Sized> ReadRows for &T {
    fn extents(&self) -> ArrayShape<'_> {
        (**self).extents()
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        (**self).read(rows, scaling, to)
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        (**self).read_exact(row, to)
    }

    fn in_place(&self, rows: Range<usize>) -> Option<&[f32]> {
        (**self).in_place(rows)
    }

    fn is_in_memory(&self) -> bool {
        (**self).is_in_memory()
    }

    fn lengths(&self) -> Option<Lengths<'_>> {
        (**self).lengths()
    }

    fn holds_bytes(&self) -> bool {
        (**self).holds_bytes()
    }

    fn bytes_in_place(&self, row: usize) -> Option<&[u8]> {
        (**self).bytes_in_place(row)
    }

    fn as_pixels(&self) -> Option<PixelBytes<'_>> {
        (**self).as_pixels()
    }
}

/// Fills `to`, which has the array's size, with all of the array.
pub(crate) fn read_all(array: &dyn AnyArray, to: &mut [f32]) -> Result<()> {
    let rows = array.extents().first().copied().unwrap_or(1);
    array.read(RowSelection::Span(0..rows), None, to)
}

/// Returns the shape and the values of an array.
pub(crate) fn to_f32(array: &dyn AnyArray) -> Result<(Shape, Vec<f32>)> {
    let shape = Shape::new(&array.extents())?;
    let mut values = filled(0.0, shape.elements(), "a copy of an array")?;
    read_all(array, &mut values)?;
    Ok((shape, values))
}

/// Names the first NaN or infinity among `values`, which were read from `rows`.
#[inline]
pub(crate) fn check_finite(
    subject: impl std::fmt::Display,
    rows: &RowSelection<'_>,
    values: &[f32],
) -> Result<()> {
    first_non_finite(values).map_or(Ok(()), |at| {
        Err(Error::value(subject, rows.locate(at, values.len()), "a finite f32", values[at]))
    })
}
