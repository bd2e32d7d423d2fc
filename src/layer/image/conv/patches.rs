//! The general method: gather a band of patches (im2col), and multiply. A strip is one pixel.

use std::ops::Range;

use super::finish::Finish;
use super::method::{Band, Geometry, Method, WEIGHT_COST};
use super::products;
use crate::blas::{Matrix, MatrixMut, Tile};
use crate::error::Result;
use crate::kernels::lanes::add_run;
use crate::kernels::simd;
use crate::layer::image::window::Slide;

/// A band's patches and output should fit the second-level cache.
const BAND_VALUES: usize = 48 << 10;
/// Each band packs the weight again, which this many pixels repay.
const MIN_BAND_PIXELS: usize = 256;
/// The longest run that is copied as whole vectors, as that of a 7 × 7 kernel on three colours is.
const SHORT_RUN: usize = 24;

pub struct Patches<'a>(pub &'a Geometry);

/// Values that lie together both in a patch and in the images.
#[derive(Clone, Copy)]
struct Run {
    in_patches: usize,
    in_images: usize,
    len: usize,
}

impl Run {
    /// Returns the run so much further on. One past the last is never used, and so may wrap.
    #[inline(always)]
    fn moved(self, in_patches: usize, in_images: usize) -> Self {
        let in_images = self.in_images.wrapping_add(in_images);
        Self { in_patches: self.in_patches + in_patches, in_images, ..self }
    }

    #[inline(always)]
    fn repeated(
        self,
        count: usize,
        in_patches: usize,
        in_images: usize,
    ) -> impl Iterator<Item = Self> {
        (0..count).map(move |index| self.moved(index * in_patches, index * in_images))
    }
}

impl Patches<'_> {
    /// Estimates the time of a forward pass, in multiplications.
    pub fn cost(geometry: &Geometry) -> f64 {
        const GATHERING: f64 = 12.0;
        let pixels = (geometry.output.count * geometry.output.pixels()) as f64;
        let outputs = geometry.output.channels as f64;
        geometry.patch_len() as f64 * (pixels * (outputs + GATHERING) + outputs * WEIGHT_COST)
    }

    /// Tells whether the input is its own matrix of patches.
    fn is_pointwise(&self) -> bool {
        let is_plain = |slide: &Slide| (slide.size, slide.stride, slide.before()) == (1, 1, 0);
        self.0.window.slides.iter().all(is_plain) && self.0.input.sides() == self.0.output.sides()
    }

    /// Returns a group's share of `channels`.
    fn share(&self, group: usize, channels: usize) -> Range<usize> {
        let count = channels / self.0.groups;
        group * count..(group + 1) * count
    }

    /// Returns a group's columns of a matrix with a column for each output channel.
    fn columns<'a>(&self, group: usize, values: &'a [f32]) -> Matrix<'a> {
        let channels = self.0.output.channels;
        let rows = values.len() / channels;
        Matrix::new(values, (rows, channels)).part(0..rows, self.share(group, channels))
    }

    /// Returns a group's patches for the pixels of a band.
    fn gather<'a>(&self, group: usize, band: &'a mut Band<'_>) -> Matrix<'a> {
        let x = band.x;
        let pixels = band.strips.clone();
        let channels = self.0.input.channels;
        if self.is_pointwise() {
            return Matrix::new(x, (pixels.end, channels))
                .part(pixels, self.share(group, channels));
        }
        let dim = (pixels.len(), self.0.patch_len());
        let patches = &mut *band.scratch;
        // A short run is copied as whole vectors, which needs no call and no loop.
        match self.0.window.slides[1].size * self.0.input.channels {
            ..=8 => self.copy_patches::<8>(group, pixels, x, patches),
            9..=16 => self.copy_patches::<16>(group, pixels, x, patches),
            _ => self.copy_patches::<SHORT_RUN>(group, pixels, x, patches),
        }
        Matrix::new(patches, dim)
    }

    /// Fills `to` with patches, and copies each run of up to `N` values as exactly so many.
    fn copy_patches<const N: usize>(
        &self,
        group: usize,
        pixels: Range<usize>,
        x: &[f32],
        to: &mut [f32],
    ) {
        let end = pixels.len() * self.0.patch_len();
        simd!({
            // Runs come in order, so each puts right what the one before wrote past its end.
            let mut filled = 0;
            self.for_runs(
                group,
                pixels,
                #[inline(always)]
                |Run { in_patches, in_images, len }| {
                    if filled < in_patches {
                        to[filled..in_patches].fill(0.0);
                    }
                    match x.get(in_images..in_images + N) {
                        Some(run) if len <= N => {
                            to[in_patches..in_patches + N].copy_from_slice(run)
                        }
                        _ => copy_run(&mut to[in_patches..][..len], &x[in_images..]),
                    }
                    filled = in_patches + len;
                },
            );
            to[filled..end].fill(0.0);
        });
    }

    /// Adds the gradient of a group's patches to that of the images (col2im).
    fn scatter(&self, group: usize, pixels: Range<usize>, patches: &[f32], dx: &mut [f32]) {
        simd!(self.for_runs(
            group,
            pixels,
            #[inline(always)]
            |Run { in_patches, in_images, len }| {
                add_run(&mut dx[in_images..][..len], &patches[in_patches..][..len]);
            },
        ));
    }

    /// Visits the runs of these output pixels' patches in order. Padding lies between runs.
    #[inline(always)]
    fn for_runs(&self, group: usize, pixels: Range<usize>, mut visit: impl FnMut(Run)) {
        let Geometry { input, output, window, groups } = *self.0;
        let [down, across] = window.slides;
        let channels = self.share(group, input.channels);
        let tap_len = channels.len();
        let patch_len = self.0.patch_len();
        let row_len = across.size * tap_len;
        let row_step = down.dilation.wrapping_mul(input.row_len());
        let taps_touch = groups == 1 && across.dilation == 1;
        let inner = if taps_touch { across.inner_places(input.width) } else { 0..0 };
        for row in pixels.start / output.width..pixels.end.div_ceil(output.width) {
            let (tap_rows, top) = down.taps(row % output.height, input.height);
            let corner = row / output.height * input.image_len() + top * input.row_len();
            let first = row * output.width;
            let mut place = pixels.start.saturating_sub(first);
            let end = output.width.min(pixels.end - first);
            while place < end {
                // Away from the edges, many patches in a row have the same runs.
                let count = if inner.contains(&place) { inner.end.min(end) - place } else { 1 };
                let (taps, left) = across.taps(place, input.width);
                let first_tap = tap_rows.start * across.size + taps.start;
                let mut run = Run {
                    in_patches: (first + place - pixels.start) * patch_len + first_tap * tap_len,
                    in_images: corner + left * input.channels + channels.start,
                    len: if taps_touch { taps.len() * tap_len } else { tap_len },
                };
                place += count;
                if taps.is_empty() {
                    continue;
                }
                if taps_touch {
                    for _ in 0..count {
                        for run in run.repeated(tap_rows.len(), row_len, row_step) {
                            visit(run);
                        }
                        run = run.moved(patch_len, across.stride * input.channels);
                    }
                    continue;
                }
                for run in run.repeated(tap_rows.len(), row_len, row_step) {
                    let step = across.dilation * input.channels;
                    for run in run.repeated(taps.len(), tap_len, step) {
                        visit(run);
                    }
                }
            }
        }
    }
}

/// Stays out of line, so that the compiler cannot merge the copy of a short run into this call.
#[inline(never)]
fn copy_run(to: &mut [f32], from: &[f32]) {
    to.copy_from_slice(&from[..to.len()]);
}

impl Method for Patches<'_> {
    fn strip_len(&self) -> usize {
        self.0.output.channels
    }

    fn strips_per_band(&self) -> usize {
        (BAND_VALUES / (self.0.patch_len() + self.0.output.channels)).max(MIN_BAND_PIXELS)
    }

    fn scratch_len(&self, pixels: usize) -> usize {
        if self.is_pointwise() { 0 } else { pixels * self.0.patch_len() + SHORT_RUN }
    }

    fn forward(&self, mut band: Band<'_>, finish: &mut Finish<'_>, y: &mut [f32]) -> Result<()> {
        let workers = band.workers;
        let weight = band.weight;
        let pixels = band.strips.len();
        let outputs = self.0.output.channels;
        let mut beta = 0.0;
        if let Some(bias) = finish.take_bias() {
            y.chunks_mut(bias.len()).for_each(|run| run.copy_from_slice(&bias[..run.len()]));
            beta = 1.0;
        }
        let mut y = MatrixMut::new(y, (pixels, outputs));
        for group in 0..self.0.groups {
            let product =
                products::output(self.gather(group, &mut band), self.columns(group, weight));
            let tile = Tile { rows: 0..pixels, columns: self.share(group, outputs) };
            workers.write(product, beta, y.tile(&tile))?;
        }
        Ok(())
    }

    fn backward(
        &self,
        mut band: Band<'_>,
        dy: &[f32],
        mut dx: Option<&mut [f32]>,
        mut dw: Option<&mut [f32]>,
    ) -> Result<()> {
        let workers = band.workers;
        let pixels = band.strips.clone();
        let patch_len = self.0.patch_len();
        let inputs = self.0.input.channels;
        let outputs = self.0.output.channels;
        for group in 0..self.0.groups {
            let dy = self.columns(group, dy);
            if let Some(dw) = &mut dw {
                let product = products::weight_gradient(self.gather(group, &mut band), dy);
                let tile = Tile { rows: 0..patch_len, columns: self.share(group, outputs) };
                workers.write(
                    product,
                    1.0,
                    MatrixMut::new(dw, (patch_len, outputs)).tile(&tile),
                )?;
            }
            let Some(dx) = &mut dx else { continue };
            let product = products::patch_gradient(dy, self.columns(group, band.weight));
            if self.is_pointwise() {
                let tile = Tile { rows: pixels.clone(), columns: self.share(group, inputs) };
                workers.write(
                    product,
                    1.0,
                    MatrixMut::new(dx, (pixels.end, inputs)).tile(&tile),
                )?;
            } else {
                workers.write(product, 0.0, MatrixMut::new(band.scratch, product.dim()))?;
                self.scatter(group, pixels.clone(), band.scratch, dx);
            }
        }
        Ok(())
    }
}
