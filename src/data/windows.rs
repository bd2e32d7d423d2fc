//! Overlapping stretches of one series, as examples.

use ndarray::{ArrayBase, ArrayView, Axis, Data, Dimension, Slice};

use crate::array::{ArrayShape, Number, ReadRows, RowSelection, Scaling, Shape, Tuple, convert};
use crate::error::{Error, Result, require};
use crate::kernels::simd;

/// The sliding windows of a series, which are read where they lie. A series of (T, F) gives examples
/// of (length, F). It goes wherever an array does.
///
/// Neighbouring windows share values, so a random split puts the same values on both sides. To
/// validate, cut the series itself in two.
///
/// ```
/// use gemmnet::{Dataset, data::Windows, ndarray::Array2};
///
/// let series = Array2::<f32>::zeros((1000, 3));
/// // Each example is 48 rows of all columns, and its target the next 12 of the first column.
/// let (past, future) = Windows::new(series.view(), 48)?.followed_by(series.column(0), 12)?;
/// assert_eq!(Dataset::new(past, future)?.rows(), 941);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Windows<A> {
    series: A,
    /// The position at which the first window starts.
    start: usize,
    stride: usize,
    /// The number of windows, their length, and the series' other axes.
    shape: Shape,
}

impl<S: Data, D: Dimension> Windows<ArrayBase<S, D>> {
    /// Makes a window of this length at each position of an array or a view, whose first axis is time.
    pub fn new(series: ArrayBase<S, D>, length: usize) -> Result<Self> {
        require::at_least_one("the length of a window", length)?;
        let shape = match series.shape() {
            [positions, features @ ..] if *positions >= length => {
                Shape::joined(&[positions - length + 1, length], features)?
            }
            other => {
                let expected = format!("at least {length} positions, for one window");
                return Err(Error::shape("series", expected, Tuple(other)));
            }
        };
        Ok(Self { series, start: 0, stride: 1, shape })
    }

    /// Keeps one in every `stride` of these windows, from the first on.
    pub fn stride(self, stride: usize) -> Result<Self> {
        require::at_least_one("the stride of windows", stride)?;
        let shape = self.shape.with_extent(0, self.shape[0].div_ceil(stride))?;
        Ok(Self { stride: self.stride.saturating_mul(stride), shape, ..self })
    }

    /// Pairs each window with the `horizon` positions of `targets` that come right after it, and drops
    /// the windows that have too few. `targets` runs along the same time as the series.
    pub fn followed_by<T: Data, E: Dimension>(
        self,
        targets: ArrayBase<T, E>,
        horizon: usize,
    ) -> Result<(Self, Windows<ArrayBase<T, E>>)> {
        require::at_least_one("the horizon", horizon)?;
        let positions = self.series.shape()[0];
        if targets.shape().first() != Some(&positions) {
            let expected = format!("{positions} positions, as the series has");
            return Err(Error::shape("targets", expected, Tuple(targets.shape())));
        }
        let start = self.start + self.shape[1];
        let Some(spare) = (positions - start).checked_sub(horizon) else {
            let expected = format!("{start} positions and {horizon} more to follow them");
            return Err(Error::shape("series", expected, positions));
        };
        let count = self.shape[0].min(spare / self.stride + 1);
        let shape = Shape::joined(&[count, horizon], &targets.shape()[1..])?;
        let future = Windows { series: targets, start, stride: self.stride, shape };
        Ok((Self { shape: self.shape.with_extent(0, count)?, ..self }, future))
    }

    fn window(&self, row: usize) -> ArrayView<'_, S::Elem, D> {
        let first = self.start + row * self.stride;
        self.series.slice_axis(Axis(0), Slice::from(first..first + self.shape[1]))
    }
}

impl<A: Number, S: Data<Elem = A> + Sync, D: Dimension> ReadRows for Windows<ArrayBase<S, D>> {
    fn extents(&self) -> ArrayShape<'_> {
        ArrayShape::Borrowed(&self.shape)
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        for (row, to) in rows.iter().zip(to.chunks_exact_mut(self.shape.examples().1.max(1))) {
            let window = self.window(row);
            match window.as_slice() {
                Some(values) => simd!(convert(values, scaling, to)),
                None => convert(window, scaling, to),
            }
        }
        Ok(())
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        to.iter_mut().zip(self.window(row)).for_each(|(to, value)| *to = value.to_f64());
        Ok(())
    }

    fn holds_bytes(&self) -> bool {
        A::is_byte()
    }
}
