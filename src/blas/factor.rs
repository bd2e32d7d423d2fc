//! The right operand of a product, which is a plain matrix or a weight in another form.

use std::ops::Range;

use super::matrix::{Matrix, Transpose};
use super::narrow::Narrow;
use super::panels::Panels;

/// The right operand of a product, however it is stored.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Factor<'a> {
    /// A plain matrix.
    Matrix(Matrix<'a>),
    /// The weight as it is, (out, in).
    Panels(&'a Panels),
    /// The weight as (in, out), which is how its panels lie.
    TransposedPanels(&'a Panels),
    /// A narrow weight as it is, (out, in).
    Narrow(&'a Narrow),
    /// A narrow weight as (in, out).
    TransposedNarrow(&'a Narrow),
}

impl<'a> Factor<'a> {
    #[inline]
    pub(super) fn dim(self) -> (usize, usize) {
        match self {
            Self::Matrix(matrix) => matrix.dim(),
            Self::Panels(panels) => panels.dim(),
            Self::TransposedPanels(panels) => (panels.dim().1, panels.dim().0),
            Self::Narrow(narrow) => narrow.dim(),
            Self::TransposedNarrow(narrow) => (narrow.dim().1, narrow.dim().0),
        }
    }

    #[inline]
    pub(super) fn with_flag(self, flag: Transpose) -> Self {
        match (self, flag) {
            (Self::Matrix(matrix), _) => Self::Matrix(flag.apply(matrix)),
            (_, Transpose::NoTrans) => self,
            (Self::Panels(panels), Transpose::Trans) => Self::TransposedPanels(panels),
            (Self::TransposedPanels(panels), Transpose::Trans) => Self::Panels(panels),
            (Self::Narrow(narrow), Transpose::Trans) => Self::TransposedNarrow(narrow),
            (Self::TransposedNarrow(narrow), Transpose::Trans) => Self::Narrow(narrow),
        }
    }

    /// Returns the operand if one call can read all of it.
    #[inline]
    pub(super) fn whole(self) -> Option<Matrix<'a>> {
        match self {
            Self::Matrix(matrix) => Some(matrix),
            _ => None,
        }
    }

    /// Returns a rectangle of an operand in `f32`, which must not cross the edge of a panel.
    #[inline(always)]
    pub(super) fn part(self, rows: Range<usize>, columns: Range<usize>) -> Matrix<'a> {
        match self {
            Self::Matrix(matrix) => matrix.part(rows, columns),
            Self::Panels(panels) => panels.part(columns, rows).transposed(),
            Self::TransposedPanels(panels) => panels.part(rows, columns),
            Self::Narrow(_) | Self::TransposedNarrow(_) => unreachable!("it must be widened first"),
        }
    }
}

impl<'a> From<Matrix<'a>> for Factor<'a> {
    #[inline]
    fn from(matrix: Matrix<'a>) -> Self {
        Self::Matrix(matrix)
    }
}
