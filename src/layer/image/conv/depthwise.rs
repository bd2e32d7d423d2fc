//! A filter for each channel alone. That is a stencil and no product. A strip is a row of pixels.
//!
//! A row is computed in chunks of channels. A pixel's chunk stays in registers over all its taps, and
//! the chunk's weights stay in the first-level cache along the row.

use std::ops::Range;

use super::finish::Finish;
use super::method::{Band, Geometry, Method};
use crate::error::Result;
use crate::kernels::lanes::load;
use crate::kernels::{prefetch, simd};

/// A band's output should fit the second-level cache.
const BAND_VALUES: usize = 16 << 10;

pub struct Depthwise<'a>(pub &'a Geometry);

/// Some channels of one row of the output.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    geometry: &'a Geometry,
    /// The row, counted from the first image.
    row: usize,
    first_channel: usize,
}

/// Where a chunk's channels start for one tap of one pixel.
#[derive(Clone, Copy)]
struct Tap {
    in_images: usize,
    in_weight: usize,
}

/// The taps of one pixel that fall on the image.
struct Taps {
    first: Tap,
    rows: usize,
    columns: usize,
}

/// Calls a method of [`Chunk`] for all channels of a row, in the widest chunks that fit.
macro_rules! for_chunks {
    ($geometry:expr, $row:expr, $method:ident($($argument:expr),*)) => {{
        let mut chunk = Chunk { geometry: $geometry, row: $row, first_channel: 0 };
        while chunk.first_channel < $geometry.groups {
            chunk.first_channel += match $geometry.groups - chunk.first_channel {
                64.. => chunk.$method::<64>($($argument),*),
                32.. => chunk.$method::<32>($($argument),*),
                16.. => chunk.$method::<16>($($argument),*),
                8.. => chunk.$method::<8>($($argument),*),
                4.. => chunk.$method::<4>($($argument),*),
                _ => chunk.$method::<1>($($argument),*),
            };
        }
    }};
}

impl Chunk<'_> {
    /// Writes `N` channels of the first row of `y`, and returns `N`.
    fn write<const N: usize>(
        self,
        x: &[f32],
        weight: &[f32],
        bias: Option<&[f32]>,
        y: &mut [f32],
    ) -> usize {
        let Geometry { input, output, window, .. } = *self.geometry;
        let down = window.slides[0];
        let to_next_row =
            (down.span() - 1 + down.stride).saturating_mul(input.row_len()).min(x.len());
        let bias = bias.map_or([0.0; N], |bias| load(bias, self.first_channel));
        simd!(for (start, taps) in self.pixels() {
            // The CPU does not foresee a walk that skips the other channels.
            prefetch_chunk::<N>(x, taps.first.in_images + to_next_row);
            prefetch_chunk::<N>(y, start + output.row_len());
            let mut sums = bias;
            self.for_taps(
                taps,
                #[inline(always)]
                |tap| {
                    add_products(&mut sums, &load(x, tap.in_images), &load(weight, tap.in_weight))
                },
            );
            y[start..start + N].copy_from_slice(&sums);
        });
        N
    }

    /// Adds what `N` channels of the row `dy` give to the weight's gradient, and returns `N`.
    fn add_to_dw<const N: usize>(self, x: &[f32], dy: &[f32], dw: &mut [f32]) -> usize {
        self.spread::<N>(dy, x, dw, |tap| [tap.in_images, tap.in_weight])
    }

    /// Adds what `N` channels of the row `dy` give to the images' gradient, and returns `N`.
    fn add_to_dx<const N: usize>(self, weight: &[f32], dy: &[f32], dx: &mut [f32]) -> usize {
        self.spread::<N>(dy, weight, dx, |tap| [tap.in_weight, tap.in_images])
    }

    /// Adds `factors · dy` to `sums` for each tap. `places` gives its place in those two.
    #[inline(always)]
    fn spread<const N: usize>(
        self,
        dy: &[f32],
        factors: &[f32],
        sums: &mut [f32],
        places: impl Fn(Tap) -> [usize; 2],
    ) -> usize {
        simd!(for (start, taps) in self.pixels() {
            let dy = load::<N>(dy, start);
            self.for_taps(
                taps,
                #[inline(always)]
                |tap| {
                    let [from, to] = places(tap);
                    let mut chunk = load(sums, to);
                    add_products(&mut chunk, &load(factors, from), &dy);
                    sums[to..to + N].copy_from_slice(&chunk);
                },
            );
        });
        N
    }

    /// Yields where the chunk starts in each pixel of the row, with that pixel's taps.
    #[inline(always)]
    fn pixels(self) -> impl Iterator<Item = (usize, Taps)> {
        let Geometry { input, output, window, groups: channels } = *self.geometry;
        let [down, across] = window.slides;
        let (rows, top) = down.taps(self.row % output.height, input.height);
        let top = self.row / output.height * input.height + top;
        let start_of = move |pixel: usize| pixel * channels + self.first_channel;
        (0..output.width).map(
            #[inline(always)]
            move |place| {
                let (columns, left) = across.taps(place, input.width);
                let first = Tap {
                    in_images: start_of(top * input.width + left),
                    in_weight: start_of(rows.start * across.size + columns.start),
                };
                (start_of(place), Taps { first, rows: rows.len(), columns: columns.len() })
            },
        )
    }

    #[inline(always)]
    fn for_taps(self, taps: Taps, mut visit: impl FnMut(Tap)) {
        let Geometry { input, window, groups: channels, .. } = *self.geometry;
        let [down, across] = window.slides;
        for row in 0..taps.rows {
            let in_images = taps.first.in_images + row * down.dilation * input.row_len();
            let in_weight = taps.first.in_weight + row * across.size * channels;
            for column in 0..taps.columns {
                visit(Tap {
                    in_images: in_images + column * across.dilation * channels,
                    in_weight: in_weight + column * channels,
                });
            }
        }
    }
}

#[inline(always)]
fn prefetch_chunk<const N: usize>(values: &[f32], start: usize) {
    if let Some(chunk) = values.get(start..start + N) {
        prefetch(chunk);
    }
}

/// Adds `a · b` to `sums`, value by value.
#[inline(always)]
fn add_products<const N: usize>(sums: &mut [f32; N], a: &[f32; N], b: &[f32; N]) {
    for lane in 0..N {
        sums[lane] += a[lane] * b[lane];
    }
}

impl Depthwise<'_> {
    /// Yields the number and the values of each row of a band.
    fn rows<'a>(
        &self,
        strips: &Range<usize>,
        values: &'a [f32],
    ) -> impl Iterator<Item = (usize, &'a [f32])> {
        strips.clone().zip(values.chunks_exact(self.strip_len()))
    }
}

impl Method for Depthwise<'_> {
    fn strip_len(&self) -> usize {
        self.0.output.row_len()
    }

    fn strips_per_band(&self) -> usize {
        BAND_VALUES.div_ceil(self.strip_len())
    }

    fn scratch_len(&self, _rows: usize) -> usize {
        self.0.weight_len()
    }

    fn forward(&self, band: Band<'_>, finish: &mut Finish<'_>, y: &mut [f32]) -> Result<()> {
        let Band { strips, x, weight, .. } = band;
        let bias = finish.take_bias();
        for (row, start) in strips.zip((0..).step_by(self.strip_len())) {
            for_chunks!(self.0, row, write(x, weight, bias, &mut y[start..]));
        }
        Ok(())
    }

    fn backward(
        &self,
        band: Band<'_>,
        dy: &[f32],
        dx: Option<&mut [f32]>,
        dw: Option<&mut [f32]>,
    ) -> Result<()> {
        let Band { strips, x, weight, scratch, .. } = band;
        if let Some(dw) = dw {
            // A sum for each band keeps the rounding of a long sum small.
            let sums = &mut scratch[..dw.len()];
            sums.fill(0.0);
            for (row, dy) in self.rows(&strips, dy) {
                for_chunks!(self.0, row, add_to_dw(x, dy, sums));
            }
            dw.iter_mut().zip(scratch).for_each(|(dw, sum)| *dw += *sum);
        }
        if let Some(dx) = dx {
            for (row, dy) in self.rows(&strips, dy) {
                for_chunks!(self.0, row, add_to_dx(weight, dy, dx));
            }
        }
        Ok(())
    }
}
