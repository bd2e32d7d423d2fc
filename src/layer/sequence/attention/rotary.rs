//! Rotary positions: each pair of a head's values turns by an angle that grows with the step.

use super::Attention;
use super::scaling::RotaryScaling;
use super::sizes::Sizes;
use crate::blas::MatrixMut;
use crate::error::Result;
use crate::kernels::simd;
use crate::layer::Caches;
use crate::layer::sequence::positions::frequency;
use crate::memory::Buffer;
use crate::threads::Borders;

/// How fast each pair of a head's values turns.
#[derive(Clone, Copy)]
pub(super) struct Frequencies {
    pub base: f32,
    pub scaling: Option<RotaryScaling>,
}

impl Frequencies {
    /// Returns the frequencies of a layer that has rotary positions.
    pub fn of(layer: &Attention) -> Option<Self> {
        layer.rotary.map(|base| Self { base, scaling: layer.rotary_scaling })
    }

    /// Returns the radians that a pair turns from one step to the next.
    fn of_pair(self, pair: usize, width: usize) -> f64 {
        let plain = frequency(self.base, pair, width);
        self.scaling.map_or(plain, |scaling| scaling.apply(plain, pair))
    }
}

/// The angles of the steps of one pass.
#[derive(Clone, Copy)]
pub(super) struct Rotation<'a> {
    /// Each step has a row of its cosines and then its sines.
    table: &'a [f32],
    width: usize,
    /// Whether all sequences share the table, or each of their steps has its own row.
    is_shared: bool,
}

impl<'a> Rotation<'a> {
    /// Computes the angles for whole sequences, which end for the queries where they do for the keys.
    pub fn new(frequencies: Frequencies, sizes: &Sizes, table: &'a mut Buffer) -> Result<Self> {
        let steps = sizes.queries.max(sizes.keys);
        let first = sizes.keys as f64 - steps as f64;
        let table = table.resize(steps * sizes.width, "the rotary angles")?;
        write_angles(table, frequencies, sizes.width, |step| first + step as f64);
        Ok(Self { table, width: sizes.width, is_shared: true })
    }

    /// Computes the angles for steps that follow those in each sequence's cache.
    pub fn after(
        frequencies: Frequencies,
        sizes: &Sizes,
        borders: Borders<'_>,
        caches: &Caches<'_>,
        table: &'a mut Buffer,
    ) -> Result<Self> {
        let table = table.resize(borders.all_rows() * sizes.width, "the rotary angles")?;
        write_angles(table, frequencies, sizes.width, |row| {
            let (sequence, step) = borders.locate(row);
            (caches.first_position(sequence) + step) as f64
        });
        Ok(Self { table, width: sizes.width, is_shared: false })
    }

    /// Turns the heads in a row of the pass, whose step stands `from_end` before the padded end.
    pub fn turn(&self, heads: &mut [f32], row: usize, from_end: usize) {
        let row = if self.is_shared { self.table.len() / self.width - from_end } else { row };
        self.turn_by(heads, row, 1.0);
    }

    /// Makes the gradient of one whole sequence's turned heads that of the heads themselves.
    pub fn turn_back(&self, mut gradient: MatrixMut<'_>, padded_steps: usize) {
        let first_row = self.table.len() / self.width - padded_steps;
        (first_row..).zip(gradient.rows()).for_each(|(row, heads)| self.turn_by(heads, row, -1.0));
    }

    /// Turns heads by a row of the table: forward for a `direction` of 1, and back for −1.
    fn turn_by(&self, heads: &mut [f32], row: usize, direction: f32) {
        let width = self.width;
        let (cosines, sines) = self.table[row * width..][..width].split_at(width / 2);
        simd!(for head in heads.chunks_exact_mut(width) {
            let (first, second) = head.split_at_mut(width / 2);
            for ((x, y), (cosine, sine)) in
                first.iter_mut().zip(second).zip(cosines.iter().zip(sines))
            {
                let sine = direction * sine;
                (*x, *y) = (*x * cosine - *y * sine, *y * cosine + *x * sine);
            }
        });
    }
}

fn write_angles(
    table: &mut [f32],
    frequencies: Frequencies,
    width: usize,
    position: impl Fn(usize) -> f64,
) {
    for pair in 0..width / 2 {
        let frequency = frequencies.of_pair(pair, width);
        for (row, angles) in table.chunks_exact_mut(width).enumerate() {
            let (sine, cosine) = (position(row) * frequency).sin_cos();
            angles[pair] = cosine as f32;
            angles[width / 2 + pair] = sine as f32;
        }
    }
}
