//! A filter for each channel alone. That is a stencil and no product. A strip is a row of pixels.

use std::ops::Range;

use super::method::{Band, Geometry, Method};
use crate::error::Result;
use crate::kernels::lanes::LANES;
use crate::kernels::simd;

/// A band's output should fit the second-level cache.
const BAND_VALUES: usize = 16 << 10;

pub struct Depthwise<'a>(pub &'a Geometry);

impl Depthwise<'_> {
    /// Calls `visit` for each tap of each pixel of these output rows, with the places of the
    /// channels in the input, in the weight and in the rows.
    #[inline(always)]
    fn for_taps(&self, rows: Range<usize>, mut visit: impl FnMut([Range<usize>; 3])) {
        let Geometry { input, output, window, groups: channels } = *self.0;
        let [down, across] = window.slides;
        let channels_of = |pixel: usize| pixel * channels..(pixel + 1) * channels;
        for (own_row, row) in rows.enumerate() {
            let (tap_rows, top) = down.taps(row % output.height, input.height);
            for (step, tap_row) in tap_rows.enumerate() {
                let input_row = row / output.height * input.height + top + step * down.dilation;
                for column in 0..output.width {
                    let (taps, left) = across.taps(column, input.width);
                    for (step, tap) in taps.enumerate() {
                        visit([
                            channels_of(input_row * input.width + left + step * across.dilation),
                            channels_of(tap_row * across.size + tap),
                            channels_of(own_row * output.width + column),
                        ]);
                    }
                }
            }
        }
    }
}

/// Adds `a · b` to `sums`, value by value.
#[inline(always)]
fn add_products(sums: &mut [f32], a: &[f32], b: &[f32]) {
    let (sums, last_sums) = sums.as_chunks_mut::<LANES>();
    let (a, last_a) = a.as_chunks::<LANES>();
    let (b, last_b) = b.as_chunks::<LANES>();
    for (sums, (a, b)) in sums.iter_mut().zip(a.iter().zip(b)) {
        let mut chunk = *sums;
        for lane in 0..LANES {
            chunk[lane] += a[lane] * b[lane];
        }
        *sums = chunk;
    }
    last_sums.iter_mut().zip(last_a.iter().zip(last_b)).for_each(|(sum, (a, b))| *sum += a * b);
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

    fn forward(&self, band: Band<'_>, y: &mut [f32]) -> Result<()> {
        let Band { strips, x, weight, .. } = band;
        y.fill(0.0);
        simd!(self.for_taps(
            strips,
            #[inline(always)]
            |[input, tap, output]| add_products(&mut y[output], &x[input], &weight[tap]),
        ));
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
            let strips = strips.clone();
            let sums = &mut scratch[..dw.len()];
            sums.fill(0.0);
            simd!(self.for_taps(
                strips,
                #[inline(always)]
                |[input, tap, output]| add_products(&mut sums[tap], &x[input], &dy[output]),
            ));
            dw.iter_mut().zip(scratch).for_each(|(dw, sum)| *dw += *sum);
        }
        if let Some(dx) = dx {
            simd!(self.for_taps(
                strips,
                #[inline(always)]
                |[input, tap, output]| add_products(&mut dx[input], &dy[output], &weight[tap]),
            ));
        }
        Ok(())
    }
}
