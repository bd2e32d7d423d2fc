//! From an array's strides to the flag and leading dimension that BLAS wants.

use ndarray::{ArrayRef2, ArrayView2};

/// Whether a product reads an operand as it is or transposed. Neither copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transpose {
    /// `op(A) = A`
    NoTrans,
    /// `op(A) = Aᵀ`
    Trans,
}

impl Transpose {
    pub(crate) fn apply(self, matrix: ArrayView2<'_, f32>) -> ArrayView2<'_, f32> {
        match self {
            Self::NoTrans => matrix,
            Self::Trans => matrix.reversed_axes(),
        }
    }

    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::NoTrans => Self::Trans,
            Self::Trans => Self::NoTrans,
        }
    }
}

/// How row-major BLAS addresses a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub transpose: Transpose,
    pub leading: i32,
}

impl Layout {
    pub fn of(matrix: &ArrayRef2<f32>) -> Option<Self> {
        let strides = matrix.strides();
        Self::from_strides(matrix.dim(), (strides[0], strides[1]))
    }

    /// `None` if BLAS cannot address the matrix in place.
    fn from_strides(
        (rows, columns): (usize, usize),
        (down, across): (isize, isize),
    ) -> Option<Self> {
        let layout = |transpose, leading| Self { transpose, leading };
        let row_major = leading_dimension((rows, down), (columns, across));
        let column_major = || leading_dimension((columns, across), (rows, down));
        row_major
            .map(|leading| layout(Transpose::NoTrans, leading))
            .or_else(|| column_major().map(|leading| layout(Transpose::Trans, leading)))
    }
}

/// The distance between lines, if each line is contiguous and no two overlap.
/// The stride of an axis of length 1 means nothing, and ndarray often leaves it at 0.
fn leading_dimension(
    (lines, between): (usize, isize),
    (length, along): (usize, isize),
) -> Option<i32> {
    let length = length.max(1);
    let leading = match lines {
        0 | 1 => length,
        _ => usize::try_from(between).ok()?,
    };
    let addressable = (length == 1 || along == 1) && leading >= length;
    i32::try_from(leading).ok().filter(|_| addressable)
}

#[cfg(test)]
mod tests {
    use super::Layout;
    use super::Transpose::{NoTrans, Trans};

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
            let found = Layout::from_strides(dim, strides).map(|l| (l.transpose, l.leading));
            assert_eq!(found, expected, "{name}");
        }
    }
}
