//! The extents of an N-d array, held inline so that inferring shapes allocates nothing.

use std::fmt;
use std::ops::Deref;

use crate::error::{Error, Result};

const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

/// The extents of an array of up to six axes. It dereferences to `[usize]`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    axes: usize,
    extents: [usize; Shape::MAX_AXES],
}

impl Shape {
    pub(crate) const MAX_AXES: usize = 6;

    /// Marks an extent of an input that may differ from batch to batch, such as the length of a
    /// sequence. In a [`Reshape`](crate::layer::Reshape) it marks the extent that the others leave.
    ///
    /// ```
    /// use gemmnet::layer::{Linear, Mean};
    /// use gemmnet::{Network, Shape, ndarray::Array3};
    ///
    /// let steps = Network::sequential(&[Shape::ANY, 4]).layer(Linear::new(4, 2));
    /// let net = steps.layer(Mean::new(1)).build()?;
    /// for length in [3, 50] {
    ///     assert_eq!(net.predict(&Array3::<f32>::ones((8, length, 4)))?.dim(), (8, 2));
    /// }
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    // It is not `usize::MAX`, which an overflowed size often is.
    pub const ANY: usize = usize::MAX - 0xA7;

    /// Makes a shape with these extents, or returns an error if there are too many axes or elements.
    pub fn new(extents: &[usize]) -> Result<Self> {
        Self::joined(extents, &[])
    }

    pub(crate) fn joined(leading: &[usize], trailing: &[usize]) -> Result<Self> {
        let all = || leading.iter().chain(trailing);
        let axes = leading.len() + trailing.len();
        let elements = all().fold(1_usize, |product, &n| product.saturating_mul(n.max(1)));
        if axes > Self::MAX_AXES || elements > MAX_ELEMENTS {
            let expected =
                format!("at most {} axes and a size that memory can address", Self::MAX_AXES);
            let found = Tuple(&[leading, trailing].concat()).to_string();
            return Err(Error::shape("shape", expected, found));
        }
        let mut extents = [0; Self::MAX_AXES];
        for (extent, &n) in extents.iter_mut().zip(all()) {
            *extent = n;
        }
        Ok(Self { axes, extents })
    }

    /// Returns the shape that `a` and `b` broadcast to, as in NumPy, if they do.
    pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Self> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = Self::new(long).ok()?;
        for (axis, &extent) in (long.len() - short.len()..).zip(short) {
            if extent == 1 || extent == long[axis] {
                continue;
            }
            if long[axis] != 1 {
                return None;
            }
            shape = shape.with_extent(axis, extent).ok()?;
        }
        Some(shape)
    }

    /// Returns the product of the extents.
    #[inline]
    pub fn elements(&self) -> usize {
        self.iter().product()
    }

    /// Returns the shape as a matrix: the last axis gives the columns, all others the rows.
    #[inline]
    pub fn matrix(&self) -> (usize, usize) {
        match self.split_last() {
            Some((&columns, leading)) => (leading.iter().product(), columns),
            None => (1, 1),
        }
    }

    /// Returns the shape as a matrix: the first axis gives the rows, all others the columns.
    #[inline]
    pub fn examples(&self) -> (usize, usize) {
        match self.split_first() {
            Some((&rows, trailing)) => (rows, trailing.iter().product()),
            None => (1, 1),
        }
    }

    /// Returns the shape with another extent on one axis, or an error if it would be too large.
    ///
    /// # Panics
    /// If the shape has no such axis.
    pub fn with_extent(&self, axis: usize, extent: usize) -> Result<Self> {
        let mut extents = self.extents;
        extents[..self.axes][axis] = extent;
        Self::new(&extents[..self.axes])
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.extents[..self.axes]
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Tuple(self).fmt(f)
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Prints extents as `(32, 784)`.
pub(crate) struct Tuple<'a>(pub &'a [usize]);

impl fmt::Display for Tuple<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text =
            |&extent| if extent == Shape::ANY { "any".to_owned() } else { format!("{extent}") };
        let extents: Vec<_> = self.0.iter().map(text).collect();
        f.pad(&format!("({})", extents.join(", ")))
    }
}
