//! Layers whose output pixels are fixed blends of input pixels, with weights that are a product of
//! one for the row and one for the column: average pooling, upsampling and padding.

use super::{ImageBackward, ImageForward, Images};
use crate::error::Result;
use crate::kernels::lanes::{LANES, add_scaled, chunk_starts, load};
use crate::kernels::{ELEMENT_WORK, simd};
use crate::layer::{Backward, Forward};

/// The consecutive input pixels that one output pixel blends along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Blend {
    pub start: usize,
    pub count: usize,
    /// The weight of the first pixel, and that of each other one.
    pub weights: [f32; 2],
}

impl Blend {
    pub fn copy(pixel: usize) -> Self {
        Self { start: pixel, count: 1, weights: [1.0; 2] }
    }

    /// Adds the pixels from `start` to before `end`, and divides by `divisor`.
    pub fn mean(start: usize, end: usize, divisor: usize) -> Self {
        Self { start, count: end - start, weights: [(divisor as f32).recip(); 2] }
    }

    #[inline(always)]
    fn terms(self) -> impl Iterator<Item = (usize, f32)> {
        (0..self.count).map(move |term| (self.start + term, self.weights[term.min(1)]))
    }
}

/// A layer that resamples each axis on its own.
pub(crate) trait Resample: Sync {
    /// Returns the blend for a `place` of the output, on axis 0 (down) or 1 (across) of an input of
    /// this `extent`.
    fn blend(&self, axis: usize, place: usize, extent: usize) -> Blend;
}

pub(crate) fn forward(layer: &dyn Resample, pass: &mut Forward<'_>) -> Result<()> {
    super::forward(pass, &|ImageForward { threads, input, output, x, y, .. }| {
        let work = input.image_len().max(output.image_len()) / output.height * 2 * ELEMENT_WORK;
        threads.for_rows(output.count * output.height, work, y, |rows, y| {
            for (row, y) in rows.zip(y.chunks_exact_mut(output.row_len())) {
                let x = &x[row / output.height * input.image_len()..];
                let down = layer.blend(0, row % output.height, input.height);
                match input.channels {
                    ..LANES => blend_row::<1>(layer, input, down, x, y),
                    _ => simd!(blend_row::<LANES>(layer, input, down, x, y)),
                }
            }
        });
        Ok(())
    })
}

#[inline(always)]
fn blend_row<const N: usize>(
    layer: &dyn Resample,
    input: Images,
    down: Blend,
    x: &[f32],
    y: &mut [f32],
) {
    for (place, y) in y.chunks_exact_mut(input.channels).enumerate() {
        let across = layer.blend(1, place, input.width);
        for start in chunk_starts::<N>(input.channels) {
            let mut total = [0.0; N];
            for (row, row_weight) in down.terms() {
                let mut sum = [0.0; N];
                for (column, weight) in across.terms() {
                    let at = (row * input.width + column) * input.channels + start;
                    add_scaled(&mut sum, weight, &load(x, at));
                }
                add_scaled(&mut total, row_weight, &sum);
            }
            y[start..start + N].copy_from_slice(&total);
        }
    }
}

pub(crate) fn backward(layer: &dyn Resample, pass: &mut Backward<'_>) -> Result<()> {
    super::backward(pass, false, &|ImageBackward { threads, input, output, dy, dx, .. }| {
        let Some(dx) = dx else { return Ok(()) };
        let work = input.image_len().max(output.image_len()) * 2 * ELEMENT_WORK;
        threads.for_rows(input.count, work, dx, |images, dx| {
            for (image, dx) in images.zip(dx.chunks_exact_mut(input.image_len())) {
                dx.fill(0.0);
                let dy = &dy[image * output.image_len()..][..output.image_len()];
                for (row, dy) in dy.chunks_exact(output.row_len()).enumerate() {
                    spread_row(layer, input, layer.blend(0, row, input.height), dy, dx);
                }
            }
        });
        Ok(())
    })
}

/// Adds the gradient of one output row to those of the pixels that it blended.
fn spread_row(layer: &dyn Resample, input: Images, down: Blend, dy: &[f32], dx: &mut [f32]) {
    simd!(for (place, dy) in dy.chunks_exact(input.channels).enumerate() {
        let across = layer.blend(1, place, input.width);
        for (row, row_weight) in down.terms() {
            for (column, weight) in across.terms() {
                let dx = &mut dx[(row * input.width + column) * input.channels..];
                dx.iter_mut().zip(dy).for_each(|(dx, dy)| *dx += row_weight * weight * dy);
            }
        }
    });
}

/// Writes `forward` and `backward` for a layer that implements [`Resample`].
macro_rules! forward_and_backward {
    () => {
        fn forward(&self, pass: &mut $crate::layer::Forward<'_>) -> $crate::Result<()> {
            $crate::layer::image::resample::forward(self, pass)
        }

        fn backward(&self, pass: &mut $crate::layer::Backward<'_>) -> $crate::Result<()> {
            $crate::layer::image::resample::backward(self, pass)
        }
    };
}
pub(crate) use forward_and_backward;
