//! A weight that is stored in 16 or 8 bits, and widened to `f32` on its way into a product.

mod chunks;
mod multiply;

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::error::Result;
use crate::kernels::simd;
use crate::memory::filled;
pub(crate) use chunks::CHUNK;
use chunks::{Bf16Chunk, Int8Chunk};
pub(super) use multiply::NarrowTile;

/// The type of number that a parameter is stored in. All arithmetic is in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Single precision, which every parameter has while it trains.
    F32,
    /// The upper half of an `f32`.
    Bf16,
    /// Half precision.
    F16,
    /// Whole numbers from −127 to 127, times a scale for each row.
    Int8,
}

/// The values of a weight whose [`Precision`] is less than `f32`.
#[derive(Debug)]
pub struct Narrow {
    dim: (usize, usize),
    /// Each row is filled up with zeros to whole chunks.
    numbers: Numbers,
}

#[derive(Debug)]
enum Numbers {
    Bf16(Vec<Bf16Chunk>),
    F16(Vec<[f16; CHUNK]>),
    Int8 { integers: Vec<Int8Chunk>, scales: Vec<f32> },
}

impl Narrow {
    /// Makes a matrix of zeros.
    ///
    /// # Panics
    /// If the precision is `f32`.
    pub(crate) fn zeros(dim: (usize, usize), precision: Precision) -> Result<Self> {
        let subject = format_args!("a {dim:?} parameter");
        let count = dim.0 * dim.1.div_ceil(CHUNK);
        let numbers = match precision {
            Precision::F32 => unreachable!("an array holds `f32` values"),
            Precision::Bf16 => Numbers::Bf16(filled(Bf16Chunk::ZERO, count, subject)?),
            Precision::F16 => Numbers::F16(filled([f16::ZERO; CHUNK], count, subject)?),
            Precision::Int8 => Numbers::Int8 {
                integers: filled(Int8Chunk::ZERO, count, subject)?,
                scales: filled(0.0, dim.0, subject)?,
            },
        };
        Ok(Self { dim, numbers })
    }

    /// Rounds a finite matrix to int8.
    pub(crate) fn quantized(weight: ArrayView2<'_, f32>) -> Result<Self> {
        let mut narrow = Self::zeros(weight.dim(), Precision::Int8)?;
        for (row, values) in weight.rows().into_iter().enumerate() {
            narrow.set_row(row, values.as_standard_layout().as_slice().expect("it is contiguous"));
        }
        Ok(narrow)
    }

    pub(crate) fn dim(&self) -> (usize, usize) {
        self.dim
    }

    pub(crate) fn precision(&self) -> Precision {
        match self.numbers {
            Numbers::Bf16(_) => Precision::Bf16,
            Numbers::F16(_) => Precision::F16,
            Numbers::Int8 { .. } => Precision::Int8,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        match &self.numbers {
            Numbers::Bf16(chunks) => size_of_val(&chunks[..]),
            Numbers::F16(chunks) => size_of_val(&chunks[..]),
            Numbers::Int8 { integers, scales } => {
                size_of_val(&integers[..]) + size_of_val(&scales[..])
            }
        }
    }

    /// Returns what the numbers of each row are multiplied by, if they are integers.
    pub(crate) fn scales(&self) -> Option<&[f32]> {
        match &self.numbers {
            Numbers::Int8 { scales, .. } => Some(scales),
            _ => None,
        }
    }

    /// Stores a row of finite values. In int8 they are rounded, and a float must be able to hold them.
    pub(crate) fn set_row(&mut self, row: usize, values: &[f32]) {
        let places = self.chunks_of(row, 0..self.dim.1);
        match &mut self.numbers {
            Numbers::Bf16(all) => chunks::narrow(&mut all[places], values, Bf16Chunk::of),
            Numbers::F16(all) => {
                all[places].as_flattened_mut()[..values.len()].convert_from_f32_slice(values);
            }
            Numbers::Int8 { integers, scales } => {
                let scale = chunks::int8_scale(values);
                scales[row] = scale;
                chunks::narrow(&mut integers[places], values, |chunk| Int8Chunk::of(chunk, scale));
            }
        }
    }

    /// Stores a row of int8 as it is.
    pub(crate) fn set_int8_row(&mut self, row: usize, numbers: &[f32], scale: f32) {
        let places = self.chunks_of(row, 0..self.dim.1);
        if let Numbers::Int8 { integers, scales } = &mut self.numbers {
            scales[row] = scale;
            chunks::narrow(&mut integers[places], numbers, |chunk| Int8Chunk::of(chunk, 1.0));
        }
    }

    /// Writes the values of a row.
    pub(crate) fn copy_row(&self, row: usize, to: &mut [f32]) {
        self.copy_numbers(row, to);
        self.apply_scale(row, to);
    }

    /// Writes the numbers of a row without any scale.
    pub(crate) fn copy_numbers(&self, row: usize, to: &mut [f32]) {
        let (whole, rest) = to.as_chunks_mut();
        let places = self.chunks_of(row, 0..self.dim.1);
        let border = places.start + whole.len();
        self.widen(places.start..border, whole);
        if !rest.is_empty() {
            let mut last = [[0.0; CHUNK]];
            self.widen(border..places.end, &mut last);
            rest.copy_from_slice(&last[0][..rest.len()]);
        }
    }

    /// Writes all values to a row-major matrix.
    pub(crate) fn copy_to(&self, mut weight: ArrayViewMut2<'_, f32>) {
        for (row, to) in weight.rows_mut().into_iter().enumerate() {
            self.copy_row(row, to.into_slice().expect("the matrix is row-major"));
        }
    }

    /// Returns the places of the chunks that hold some columns of a row, from the start of a chunk on.
    #[inline]
    fn chunks_of(&self, row: usize, columns: Range<usize>) -> Range<usize> {
        assert!(columns.start.is_multiple_of(CHUNK));
        let first = row * self.dim.1.div_ceil(CHUNK);
        first + columns.start / CHUNK..first + columns.end.div_ceil(CHUNK)
    }

    /// Writes the numbers of some chunks without any scale.
    #[inline]
    fn widen(&self, places: Range<usize>, to: &mut [[f32; CHUNK]]) {
        match &self.numbers {
            Numbers::Bf16(all) => chunks::widen_bf16(&all[places], to),
            Numbers::F16(all) => {
                all[places].as_flattened().convert_to_f32_slice(to.as_flattened_mut());
            }
            Numbers::Int8 { integers, .. } => chunks::widen_int8(&integers[places], to),
        }
    }

    fn apply_scale(&self, row: usize, numbers: &mut [f32]) {
        if let Some(scales) = self.scales() {
            let scale = scales[row];
            simd!(numbers.iter_mut().for_each(|number| *number *= scale));
        }
    }
}
