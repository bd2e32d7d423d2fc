//! NumPy's number types, and the conversion of their bytes.

use half::f16;
use ndarray::{ArrayView, Axis, ShapeBuilder};

use crate::array::{RowSelection, Scaling, convert};
use crate::kernels::simd;

/// A type of number in one byte order, such as `<f4`.
#[derive(Clone, Copy)]
pub(super) struct NumberType {
    /// Each value takes this many bytes.
    pub size: usize,
    /// Whether the values are unsigned bytes, which a network may know to be pixels.
    pub is_byte: bool,
    /// This function converts the rows that a request names.
    pub decode: fn(Encoded<'_>, Request<'_>),
}

/// An array in memory whose values are still the file's bytes.
pub(super) struct Encoded<'a> {
    pub bytes: &'a [u8],
    pub shape: &'a [usize],
    pub is_fortran: bool,
}

/// The rows to convert, and the place for their values.
pub(super) enum Request<'a> {
    /// These rows are scaled and rounded to `f32`.
    Batch(RowSelection<'a>, Option<&'a Scaling>, &'a mut [f32]),
    /// This one row is converted to `f64`.
    Exact(usize, &'a mut [f64]),
}

impl NumberType {
    /// Returns the type with this name in a header, if it is a float, an integer or a boolean.
    pub fn named(descriptor: &str) -> Option<Self> {
        let is_big_endian = descriptor.starts_with('>');
        let is_byte = descriptor.ends_with("u1");
        macro_rules! number_type {
            ($number:ty) => {
                number_type!($number, |value| value as f64)
            };
            ($number:ty, $widen:expr) => {{
                const WIDEN: fn($number) -> f64 = $widen;
                let decode: fn(Encoded<'_>, Request<'_>) = if is_big_endian {
                    |array, request| array.decode(request, |b| WIDEN(<$number>::from_be_bytes(b)))
                } else {
                    |array, request| array.decode(request, |b| WIDEN(<$number>::from_le_bytes(b)))
                };
                Self { size: size_of::<$number>(), is_byte, decode }
            }};
        }
        Some(match descriptor.trim_start_matches(['<', '>', '|']) {
            "f2" => number_type!(f16, f16::to_f64),
            "f4" => number_type!(f32),
            "f8" => number_type!(f64),
            "i1" => number_type!(i8),
            "i2" => number_type!(i16),
            "i4" => number_type!(i32),
            "i8" => number_type!(i64),
            "u1" | "b1" => number_type!(u8),
            "u2" => number_type!(u16),
            "u4" => number_type!(u32),
            "u8" => number_type!(u64),
            _ => return None,
        })
    }
}

impl Encoded<'_> {
    #[inline(always)]
    fn decode<const SIZE: usize>(self, request: Request<'_>, widen: impl Fn([u8; SIZE]) -> f64) {
        let (values, _) = self.bytes.as_chunks::<SIZE>();
        let widen = |value: &[u8; SIZE]| widen(*value);
        let shape = self.shape.set_f(self.is_fortran);
        let array = ArrayView::from_shape(shape, values).expect("the size was checked");
        match request {
            Request::Exact(row, to) => {
                let row = array.index_axis(Axis(0), row);
                to.iter_mut().zip(row).for_each(|(to, value)| *to = widen(value));
            }
            Request::Batch(rows, scaling, to) => {
                let width = to.len() / rows.len();
                let chosen = to.chunks_exact_mut(width).enumerate();
                let chosen = chosen.map(|(place, to)| (rows.get(place), to));
                if array.is_standard_layout() {
                    simd!(for (row, to) in chosen {
                        convert(values[row * width..][..width].iter().map(widen), scaling, to);
                    });
                } else {
                    for (row, to) in chosen {
                        convert(array.index_axis(Axis(0), row).iter().map(widen), scaling, to);
                    }
                }
            }
        }
    }
}
