//! The groups in which narrow numbers are stored, and the loops that convert them.

use crate::kernels::{prefetch_after, simd};

/// So many numbers are converted at a time. In int8 they fill a line of the cache.
pub(crate) const CHUNK: usize = 64;
const HALF: usize = CHUNK / 2;

const INT8_LIMIT: f32 = 127.0;
const UPPER_HALF: u32 = 0xffff_0000;

/// Each word holds a number of the chunk's first half and one of its second, so that a shift and a mask
/// widen them. A shuffle of neighbours would take a third longer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bf16Chunk([u32; HALF]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Int8Chunk([i8; CHUNK]);

impl Bf16Chunk {
    pub const ZERO: Self = Self([0; HALF]);

    #[inline(always)]
    pub fn of(values: &[f32; CHUNK]) -> Self {
        let mut words = [0; HALF];
        for (place, word) in words.iter_mut().enumerate() {
            *word = values[place].to_bits() >> 16 | values[HALF + place].to_bits() & UPPER_HALF;
        }
        Self(words)
    }
}

impl Int8Chunk {
    pub const ZERO: Self = Self([0; CHUNK]);

    /// Rounds values to whole multiples of a scale, of which none may need more than eight bits.
    #[inline(always)]
    pub fn of(values: &[f32; CHUNK], scale: f32) -> Self {
        /// Adding this rounds a small number, and leaves it in the sum's last bits. Unlike `as`, that
        /// compiles to vector instructions.
        const ROUNDER: f32 = (3 << 22) as f32;
        let mut integers = [0; CHUNK];
        for (integer, value) in integers.iter_mut().zip(values) {
            *integer = (value / scale + ROUNDER).to_bits() as i8;
        }
        Self(integers)
    }
}

/// Returns the scale that takes the largest of some finite values to the limit of int8.
pub(super) fn int8_scale(values: &[f32]) -> f32 {
    // The bits of magnitudes are in the order of their values.
    let largest = simd!(values.iter().fold(0, |most, value| value.abs().to_bits().max(most)));
    let scale = (f32::from_bits(largest) / INT8_LIMIT).max(f32::MIN_POSITIVE);
    if (scale * INT8_LIMIT).is_finite() { scale } else { scale.next_down() }
}

/// Fills the chunks of a row from its values, and with zeros after those.
#[inline(always)]
pub(super) fn narrow<C>(chunks: &mut [C], values: &[f32], convert: impl Fn(&[f32; CHUNK]) -> C) {
    let (whole, rest) = values.as_chunks();
    let mut last = [0.0; CHUNK];
    last[..rest.len()].copy_from_slice(rest);
    simd!(for (place, chunk) in chunks.iter_mut().enumerate() {
        *chunk = convert(whole.get(place).unwrap_or(&last));
    });
}

pub(super) fn widen_bf16(chunks: &[Bf16Chunk], to: &mut [[f32; CHUNK]]) {
    simd!(for (chunk, to) in chunks.iter().zip(to) {
        prefetch_after(chunk);
        let words = chunk.0;
        for (place, word) in words.into_iter().enumerate() {
            to[place] = f32::from_bits(word << 16);
            to[HALF + place] = f32::from_bits(word & UPPER_HALF);
        }
    });
}

pub(super) fn widen_int8(chunks: &[Int8Chunk], to: &mut [[f32; CHUNK]]) {
    simd!(for (chunk, to) in chunks.iter().zip(to) {
        prefetch_after(chunk);
        let integers = chunk.0;
        for (to, integer) in to.iter_mut().zip(integers) {
            *to = f32::from(integer);
        }
    });
}
