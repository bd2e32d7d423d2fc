//! The elastic distortions of Simard, Steinkraus and Platt (2003).
//!
//! Every pixel moves by a random amount: uniform noise in [−1, 1], smoothed by a Gaussian of
//! deviation σ and scaled by α. A Gaussian is separable, so smoothing a field U is G·U·G for one
//! symmetric matrix G, and runs on sgemm like the network itself.

use gemmnet::Result;
use gemmnet::blas::{Transpose::NoTrans, gemm};
use gemmnet::ndarray::{Array2, aview_mut2, aview2};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::digits::{PIXELS, SIDE};

const SIGMA: f32 = 4.0;
const ALPHA: f32 = 34.0;

/// For each row of pixels, how far to the right and how far down each pixel looks for its ink.
pub type Field = [[[f32; SIDE]; 2]; SIDE];

pub struct Elastic {
    gaussian: Array2<f32>,
}

impl Elastic {
    pub fn new() -> Self {
        let gaussian = Array2::from_shape_fn((SIDE, SIDE), |(to, from)| {
            let deviations = to.abs_diff(from) as f32 / SIGMA;
            (-0.5 * deviations * deviations).exp() / (SIGMA * std::f32::consts::TAU.sqrt())
        });
        Self { gaussian }
    }

    /// Distorts an image of [`PIXELS`] values in place, in a way that the seed alone decides.
    pub fn distort(&self, image: &mut [f32], seed: u64) -> Result<()> {
        let mut field = noise(seed);
        self.smooth(&mut field)?;
        warp(image, &field);
        Ok(())
    }

    /// Smooths and scales both directions at once: first along the rows, then down the columns.
    pub fn smooth(&self, field: &mut Field) -> Result<()> {
        let gaussian = self.gaussian.view();
        let mut halfway = [[0.0; 2 * SIDE]; SIDE];
        let from = aview2(field.as_flattened());
        let to = aview_mut2(halfway.as_flattened_mut().as_chunks_mut::<SIDE>().0);
        gemm(NoTrans, NoTrans, 1.0, from, gaussian, 0.0, to)?;
        let to = aview_mut2(
            field.as_flattened_mut().as_flattened_mut().as_chunks_mut::<{ 2 * SIDE }>().0,
        );
        gemm(NoTrans, NoTrans, ALPHA, gaussian, aview2(&halfway), 0.0, to)
    }
}

pub fn noise(seed: u64) -> Field {
    // Sixteen bits a value are plenty, and take a quarter of a draw.
    let mut bits = [0_i16; 2 * PIXELS];
    Xoshiro256PlusPlus::seed_from_u64(seed).fill(&mut bits);
    let mut field = [[[0.0; SIDE]; 2]; SIDE];
    for (value, &bits) in field.as_flattened_mut().as_flattened_mut().iter_mut().zip(&bits) {
        *value = (f32::from(bits) + 0.5) / 32768.0;
    }
    field
}

/// The side of the image once it is framed in blank paper, on which every look outside it lands.
const FRAMED: usize = SIDE + 2 * MARGIN;
const MARGIN: usize = 2;

/// Resamples the image at the displaced positions, interpolating bilinearly.
pub fn warp(image: &mut [f32], field: &Field) {
    let (rows, _) = image.as_chunks_mut::<SIDE>();
    // The spare row and column let an index masked to the frame go without a bounds check.
    let mut framed = [[0.0; FRAMED + 1]; FRAMED + 1];
    for (framed, row) in framed[MARGIN..].iter_mut().zip(&*rows) {
        framed[MARGIN..][..SIDE].copy_from_slice(row);
    }
    for (y, (row, [right, down])) in rows.iter_mut().zip(field).enumerate() {
        let (lefts, across) = locate(right, |x| x);
        let (tops, below) = locate(down, |_| y);
        for (x, pixel) in row.iter_mut().enumerate() {
            let (left, top) = (lefts[x] as usize % FRAMED, tops[x] as usize % FRAMED);
            let along = |line: &[f32; FRAMED + 1]| blend(line[left], line[left + 1], across[x]);
            *pixel = blend(along(&framed[top]), along(&framed[top + 1]), below[x]);
        }
    }
}

/// Splits each displaced position into an index into the frame and the fraction beyond it.
fn locate(shifts: &[f32; SIDE], origin: impl Fn(usize) -> usize) -> ([u32; SIDE], [f32; SIDE]) {
    // Adding 2²³ rounds to a whole number and leaves it in the low bits. Unlike `floor` and `as`,
    // this vectorises on every CPU.
    const ROUNDER: f32 = 8_388_608.0;
    let (mut indices, mut fractions) = ([0; SIDE], [0.0; SIDE]);
    for (x, shift) in shifts.iter().enumerate() {
        let position = ((origin(x) + MARGIN) as f32 + shift).clamp(1.0, (MARGIN + SIDE) as f32);
        let whole = position - 0.5 + ROUNDER;
        indices[x] = whole.to_bits();
        fractions[x] = position - (whole - ROUNDER);
    }
    (indices, fractions)
}

fn blend(from: f32, to: f32, fraction: f32) -> f32 {
    from + (to - from) * fraction
}
