//! Borrowed matrices as BLAS addresses them: a start, a leading dimension and a flag.
//!
//! An ndarray view becomes one of these once. Slicing and calling then derive and check nothing
//! more, which matters where a product takes under a microsecond.

use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

/// A rectangle of a matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The rows that it covers.
    pub rows: Range<usize>,
    /// The columns that it covers.
    pub columns: Range<usize>,
}

impl Tile {
    /// Returns the numbers of rows and columns.
    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        (self.rows.len(), self.columns.len())
    }
}

/// Whether a product reads an operand as it is or transposed. Neither copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transpose {
    /// `op(A) = A`
    NoTrans,
    /// `op(A) = Aᵀ`
    Trans,
}

impl Transpose {
    #[inline]
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::NoTrans => Self::Trans,
            Self::Trans => Self::NoTrans,
        }
    }

    #[inline]
    pub(crate) fn apply(self, matrix: Matrix<'_>) -> Matrix<'_> {
        if self == Self::Trans { matrix.transposed() } else { matrix }
    }
}

/// A matrix to read, whose rows or columns are contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    start: *const f32,
    dim: (usize, usize),
    /// The distance between rows or, under `Trans`, between columns.
    leading: usize,
    flag: Transpose,
    borrow: PhantomData<&'a [f32]>,
}

// SAFETY: it is a shared borrow of `f32` values.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// Views the start of a slice as a row-major matrix.
    ///
    /// # Panics
    /// If the slice is too short.
    #[inline]
    pub fn new(values: &'a [f32], dim: (usize, usize)) -> Self {
        assert!(dim.0.checked_mul(dim.1).is_some_and(|len| len <= values.len()));
        let start = values.as_ptr();
        let flag = Transpose::NoTrans;
        Self { start, dim, leading: dim.1.max(1), flag, borrow: PhantomData }
    }

    /// Returns `None` if BLAS cannot address the view in place.
    #[inline]
    pub fn from_view(view: ArrayView2<'a, f32>) -> Option<Self> {
        let (flag, leading) = addressing(view.dim(), (view.strides()[0], view.strides()[1]))?;
        Some(Self { start: view.as_ptr(), dim: view.dim(), leading, flag, borrow: PhantomData })
    }

    /// Returns the numbers of rows and columns.
    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        self.dim
    }

    /// Swaps the axes. A single row or column is read as row-major wherever it can be, because that
    /// chooses OpenBLAS's kernel.
    #[inline]
    pub fn transposed(self) -> Self {
        Self { dim: (self.dim.1, self.dim.0), flag: self.flag.flipped(), ..self }.normalized()
    }

    #[inline]
    fn normalized(self) -> Self {
        let flag = Transpose::NoTrans;
        match (self.flag, self.dim) {
            (Transpose::Trans, (_, 1)) => Self { flag, leading: 1, ..self },
            (Transpose::Trans, (1, columns)) if self.leading == 1 => {
                Self { flag, leading: columns.max(1), ..self }
            }
            _ => self,
        }
    }

    /// Returns a rectangle of the matrix.
    ///
    /// # Panics
    /// If the rectangle does not lie within it.
    #[inline]
    pub fn part(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.dim.0 && columns.end <= self.dim.1);
        let offset = match self.flag {
            Transpose::NoTrans => rows.start * self.leading + columns.start,
            Transpose::Trans => columns.start * self.leading + rows.start,
        };
        let start = self.start.wrapping_add(offset);
        let dim = (rows.len(), columns.len());
        Self { start, dim, ..self }.normalized()
    }

    #[inline]
    pub(super) fn flag(&self) -> Transpose {
        self.flag
    }

    /// Returns the pointer and the leading dimension that a call takes.
    #[inline]
    pub(super) fn address(&self) -> (*const f32, usize) {
        (self.start, self.leading)
    }

    /// Returns the values of a matrix that is one contiguous row.
    #[inline]
    pub(super) fn as_row(&self) -> Option<&'a [f32]> {
        let is_row = self.dim.0 == 1 && self.flag == Transpose::NoTrans;
        // SAFETY: the matrix borrows these values, and a row without the flag has no gaps.
        is_row.then(|| unsafe { std::slice::from_raw_parts(self.start, self.dim.1) })
    }
}

/// A matrix to write, whose rows are contiguous but may lie apart.
#[derive(Debug)]
pub struct MatrixMut<'a> {
    start: *mut f32,
    dim: (usize, usize),
    leading: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: a shared reference reaches no value, except through `tile_unchecked`, whose caller keeps
// the tiles of different threads apart.
unsafe impl Sync for MatrixMut<'_> {}

impl<'a> MatrixMut<'a> {
    /// Views the start of a slice as a row-major matrix.
    ///
    /// # Panics
    /// If the slice is too short.
    #[inline]
    pub fn new(values: &'a mut [f32], dim: (usize, usize)) -> Self {
        assert!(dim.0.checked_mul(dim.1).is_some_and(|len| len <= values.len()));
        Self { start: values.as_mut_ptr(), dim, leading: dim.1.max(1), borrow: PhantomData }
    }

    /// Returns `None` unless the rows of the view are contiguous and in order.
    pub fn from_view(mut view: ArrayViewMut2<'a, f32>) -> Option<Self> {
        let strides = (view.strides()[0], view.strides()[1]);
        let (Transpose::NoTrans, leading) = addressing(view.dim(), strides)? else { return None };
        Some(Self { start: view.as_mut_ptr(), dim: view.dim(), leading, borrow: PhantomData })
    }

    /// Views the same values as an array.
    #[inline]
    pub fn into_view(self) -> ArrayViewMut2<'a, f32> {
        let strides = if self.dim.0 * self.dim.1 == 0 { (0, 0) } else { (self.leading, 1) };
        // SAFETY: these are the values that the matrix borrows exclusively.
        unsafe { ArrayViewMut2::from_shape_ptr(self.dim.strides(strides), self.start) }
    }

    /// Returns the numbers of rows and columns.
    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        self.dim
    }

    /// Lends the matrix, which can be used again afterwards.
    #[inline]
    pub fn reborrow(&mut self) -> MatrixMut<'_> {
        MatrixMut { borrow: PhantomData, ..*self }
    }

    #[inline]
    pub(crate) fn tile(&mut self, tile: &Tile) -> MatrixMut<'_> {
        // SAFETY: the result keeps `self` borrowed exclusively.
        unsafe { self.tile_unchecked(tile) }
    }

    /// Borrows a tile for as long as the whole is borrowed.
    ///
    /// # Safety
    /// Nothing else may use the tile's values meanwhile.
    #[inline]
    pub(super) unsafe fn tile_unchecked(&self, tile: &Tile) -> Self {
        assert!(tile.rows.end <= self.dim.0 && tile.columns.end <= self.dim.1);
        let offset = tile.rows.start * self.leading + tile.columns.start;
        Self { start: self.start.wrapping_add(offset), dim: tile.dim(), ..*self }
    }

    /// Iterates over the rows.
    #[inline(always)]
    pub fn rows(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.lines(self.dim)
    }

    /// Iterates over the longest runs of values that lie together: the whole matrix, or each row.
    #[inline(always)]
    pub fn runs(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let (rows, columns) = self.dim;
        self.lines(if self.leading == columns { (1, rows * columns) } else { self.dim })
    }

    #[inline(always)]
    fn lines(&mut self, dim: (usize, usize)) -> impl Iterator<Item = &mut [f32]> {
        let (count, len) = dim;
        let start = self.start;
        let leading = self.leading;
        // SAFETY: the lines are disjoint, and lie in the values that the matrix borrows exclusively.
        let line =
            move |at| unsafe { std::slice::from_raw_parts_mut(start.add(at * leading), len) };
        (0..if len == 0 { 0 } else { count }).map(line)
    }

    /// Returns the pointer and the leading dimension that a call takes.
    #[inline]
    pub(super) fn address(&mut self) -> (*mut f32, usize) {
        (self.start, self.leading)
    }
}

/// Returns the flag and the leading dimension of a matrix with these strides, if BLAS has any.
#[inline]
fn addressing(dim: (usize, usize), strides: (isize, isize)) -> Option<(Transpose, usize)> {
    let (rows, columns) = dim;
    let (down, across) = strides;
    let row_major = leading_dimension(rows, down, columns, across);
    let column_major = || leading_dimension(columns, across, rows, down);
    row_major
        .map(|leading| (Transpose::NoTrans, leading))
        .or_else(|| column_major().map(|leading| (Transpose::Trans, leading)))
}

/// Returns the distance between lines, if each line is contiguous and no two overlap.
/// The stride of an axis of length 1 means nothing, and ndarray often leaves it at 0.
#[inline]
fn leading_dimension(lines: usize, between: isize, length: usize, along: isize) -> Option<usize> {
    let length = length.max(1);
    let leading = match lines {
        0 | 1 => length,
        _ => usize::try_from(between).ok()?,
    };
    let addressable = (length == 1 || along == 1) && leading >= length;
    (addressable && i32::try_from(leading).is_ok()).then_some(leading)
}

#[cfg(test)]
mod tests {
    use super::Transpose::{NoTrans, Trans};
    use super::addressing;

    #[test]
    fn strides_give_the_flag_and_leading_dimension() {
        let cases = [
            ("row-major", (3, 4), (4, 1), Some((NoTrans, 4))),
            ("some columns", (3, 4), (9, 1), Some((NoTrans, 9))),
            ("column-major", (3, 4), (1, 3), Some((Trans, 3))),
            ("one sliced row", (1, 4), (0, 1), Some((NoTrans, 4))),
            ("one stepped row", (1, 4), (0, 5), Some((Trans, 5))),
            ("one sliced column", (3, 1), (7, 0), Some((NoTrans, 7))),
            ("a transposed column", (1, 16), (1, 1), Some((NoTrans, 16))),
            ("one value", (1, 1), (0, -3), Some((NoTrans, 1))),
            ("reversed rows", (3, 4), (-4, 1), None),
            ("stepped columns", (3, 4), (8, 2), None),
            ("broadcast", (3, 4), (0, 1), None),
            ("overlapping rows", (3, 4), (2, 1), None),
            ("a stride past i32", (2, 4), (isize::MAX, 1), None),
        ];
        for (name, dim, strides, expected) in cases {
            let found = addressing(dim, strides);
            assert_eq!(found, expected, "{name}");
        }
    }
}
