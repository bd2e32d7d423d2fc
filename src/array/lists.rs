//! `Vec`s, slices and arrays, of numbers or of rows, read as arrays of one or two axes.

use std::ops::Range;
use std::slice;

use super::{ArrayShape, Number, ReadRows, RowSelection, Scaling, convert, widen};
use crate::error::{Error, Result};

/// What a list may hold: a number, or a row of numbers.
pub trait ListRow: Sync + Sized {
    type Value: Number;

    fn values(&self) -> &[Self::Value];

    /// Returns the extents of a list of these, which its first row decides.
    fn extents_of(list: &[Self]) -> ArrayShape<'static> {
        ArrayShape::Matrix([list.len(), list.first().map_or(0, |row| row.values().len())])
    }

    /// Returns all the values of a list, if they are `f32` and lie side by side.
    fn as_f32s(_list: &[Self]) -> Option<&[f32]> {
        None
    }
}

impl<A: Number> ListRow for A {
    type Value = A;

    fn values(&self) -> &[A] {
        slice::from_ref(self)
    }

    fn extents_of(list: &[A]) -> ArrayShape<'static> {
        ArrayShape::Vector([list.len()])
    }
}

impl<A: Number, const N: usize> ListRow for [A; N] {
    type Value = A;

    fn values(&self) -> &[A] {
        self
    }

    fn extents_of(list: &[Self]) -> ArrayShape<'static> {
        ArrayShape::Matrix([list.len(), N])
    }

    fn as_f32s(list: &[Self]) -> Option<&[f32]> {
        A::as_f32s(list.as_flattened())
    }
}

impl<A: Number> ListRow for Vec<A> {
    type Value = A;

    fn values(&self) -> &[A] {
        self
    }
}

impl<A: Number> ListRow for &[A] {
    type Value = A;

    fn values(&self) -> &[A] {
        self
    }
}

/// Returns one row's values, which must be as many as the first row's.
fn row_of<R: ListRow>(list: &[R], row: usize) -> Result<&[R::Value]> {
    let values = list[row].values();
    let width = list[0].values().len();
    if values.len() != width {
        let expected = format!("{width} values, as row 0 has (`data::Ragged` takes any lengths)");
        return Err(Error::shape(format_args!("row {row}"), expected, values.len()));
    }
    Ok(values)
}

macro_rules! lists {
    ($([$($parameters:tt)*] $list:ty),*) => {$(
        impl<R: ListRow, $($parameters)*> ReadRows for $list {
            fn extents(&self) -> ArrayShape<'_> {
                R::extents_of(self)
            }

            fn read(&self, rows: RowSelection<'_>, scaling: Option<&Scaling>, to: &mut [f32]) -> Result<()> {
                for (place, row) in rows.iter().enumerate() {
                    let values = row_of(self, row)?;
                    convert(values, scaling, &mut to[place * values.len()..][..values.len()]);
                }
                Ok(())
            }

            fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
                widen(row_of(self, row)?, to);
                Ok(())
            }

            fn in_place(&self, rows: Range<usize>) -> Option<&[f32]> {
                R::as_f32s(&self[rows])
            }

            fn holds_bytes(&self) -> bool {
                R::Value::is_byte()
            }
        }
    )*};
}
lists!([] [R], [] Vec<R>, [const N: usize] [R; N]);
