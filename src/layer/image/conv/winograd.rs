//! Winograd's method, for 3 × 3 and 5 × 5 kernels at stride 1. A strip is a row of tiles.
//!
//! Each tile of m × m outputs needs n × n inputs. Transformed, they give one row to each of n² planes,
//! and every plane is multiplied by its own (in, out) matrix. The backward pass runs the same stages
//! in reverse, with each transform transposed.
//!
//! The rounding error follows the size of the terms, |weight · input|, and not that of their sum. It
//! is therefore large beside an output whose terms cancel.

use std::array::from_fn;
use std::ops::Range;

use super::finish::Finish;
use super::method::{Band, Geometry, Method, WEIGHT_COST};
use super::products;
use crate::blas::Matrix;
use crate::error::Result;
use crate::kernels::lanes::{LANES, add_run};
use crate::kernels::simd;
use crate::kernels::winograd::{Runs, Scheme, Transform};
use crate::layer::image::Images;
use crate::layer::image::window::Slide;

/// A band's planes should fit the second-level cache.
const BAND_VALUES: usize = 96 << 10;
/// Each band packs the weight again, which this many tiles repay.
const MIN_BAND_TILES: usize = 64;
const CACHE_LINE: usize = 16;

pub struct Winograd<'a> {
    geometry: &'a Geometry,
    scheme: &'a Scheme,
    /// The number of tiles down an image.
    down: usize,
    /// The number of tiles in a strip.
    across: usize,
}

/// A band's n² matrices, with a row for each tile and a column for each channel.
struct Planes<'a> {
    values: &'a mut [f32],
    stride: usize,
    dim: (usize, usize),
}

impl Planes<'_> {
    fn matrix(&self, plane: usize) -> Matrix<'_> {
        Matrix::new(&self.values[plane * self.stride..], self.dim)
    }
}

/// A band's scratch memory.
struct Memory<'a> {
    inputs: Planes<'a>,
    outputs: Planes<'a>,
    /// One strip that is transformed along one axis only.
    halfway: &'a mut [f32],
    /// One strip of tiles that lie side by side, where those of the input would overlap.
    tiles: &'a mut [f32],
}

impl<'a> Winograd<'a> {
    pub fn new(geometry: &'a Geometry, scheme: &'a Scheme) -> Self {
        let [down, across] = geometry.output.sides().map(|side| side.div_ceil(scheme.tile));
        Self { geometry, scheme, down, across }
    }

    /// Estimates the time of a forward pass in multiplications, if the scheme applies.
    pub fn cost(geometry: &Geometry, scheme: &Scheme) -> Option<f64> {
        const TRANSFORMING: f64 = 20.0;
        let inputs = geometry.input.channels;
        let outputs = geometry.output.channels;
        let fits =
            |slide: &Slide| (slide.size, slide.stride, slide.dilation) == (scheme.taps, 1, 1);
        let applies = geometry.window.slides.iter().all(fits) && geometry.groups == 1;
        (applies && inputs.min(outputs) >= LANES).then(|| {
            let Winograd { down, across, .. } = Winograd::new(geometry, scheme);
            let tiles = (geometry.output.count * down * across) as f64;
            let matrix = inputs as f64 * outputs as f64;
            let channels = (inputs + outputs) as f64;
            let plane = tiles * (matrix + channels * TRANSFORMING) + matrix * WEIGHT_COST;
            scheme.points().pow(2) as f64 * plane
        })
    }

    fn planes(&self) -> usize {
        self.scheme.points().pow(2)
    }

    /// Returns the distance between planes. An odd number of cache lines keeps them from crowding
    /// into a few of the cache's sets.
    fn plane_stride(&self, strips: usize, channels: usize) -> usize {
        ((strips * self.across * channels).div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    /// Returns the number of values in one strip of untransformed tiles.
    fn tiles_len(&self) -> usize {
        let channels = self.geometry.input.channels.max(self.geometry.output.channels);
        (self.planes() * self.across * channels).next_multiple_of(CACHE_LINE)
    }

    fn memory<'s>(&self, strips: usize, scratch: &'s mut [f32]) -> Memory<'s> {
        let (halfway, rest) = scratch.split_at_mut(self.tiles_len());
        let (tiles, mut rest) = rest.split_at_mut(self.tiles_len());
        let [inputs, outputs] = [self.geometry.input, self.geometry.output].map(|images| {
            let stride = self.plane_stride(strips, images.channels);
            let values = rest.split_off_mut(..self.planes() * stride).unwrap_or_default();
            Planes { values, stride, dim: (strips * self.across, images.channels) }
        });
        Memory { inputs, outputs, halfway, tiles }
    }

    /// Transforms the tiles of some strips of images into planes.
    fn fill_planes(
        &self,
        transform: &Transform,
        source: TiledImages<'_>,
        strips: Range<usize>,
        planes: &mut Planes<'_>,
        halfway: &mut [f32],
        zeros: &mut [f32],
    ) {
        let TiledImages { images, padding, values, skipped } = source;
        let tile = self.scheme.tile;
        let points = self.scheme.points();
        let channels = images.channels;
        let padded_len = ((self.across - 1) * tile + transform.inputs) * channels;
        let len = images.row_len();
        let left = padding[1] * channels;
        zeros[..len].fill(0.0);
        for row in halfway.chunks_exact_mut(padded_len).take(points) {
            row[..left].fill(0.0);
            row[left + len..].fill(0.0);
        }
        for (own, strip) in strips.enumerate() {
            let image = strip / self.down;
            let top = strip % self.down * tile;
            let from = from_fn(|row| match (top + row).checked_sub(padding[0]) {
                Some(at) if at < images.height && row < transform.inputs => {
                    &values[(image * images.height + at) * len - skipped..]
                }
                _ => &*zeros,
            });
            (transform.apply)(once(len, from, &mut halfway[left..], padded_len, points));
            for (row, halfway) in halfway.chunks_exact(padded_len).take(points).enumerate() {
                let start = row * points * planes.stride + own * self.across * channels;
                let from = spaced(halfway, channels);
                let to = &mut planes.values[start..];
                (transform.apply)(Runs {
                    repeats: self.across,
                    from_step: tile * channels,
                    to_step: channels,
                    ..once(channels, from, to, planes.stride, points)
                });
            }
        }
    }

    /// Transforms the band's strip number `own` out of the planes, into rows of `len` values. Tiles
    /// lie side by side there, and whatever does not fit into `rows` is dropped.
    fn read_planes(
        &self,
        transform: &Transform,
        planes: &Planes<'_>,
        own: usize,
        halfway: &mut [f32],
        rows: &mut [f32],
        len: usize,
    ) {
        let points = self.scheme.points();
        let channels = planes.dim.1;
        let full_len = self.across * transform.outputs * channels;
        for (row, to) in halfway.chunks_exact_mut(full_len).take(points).enumerate() {
            let start = row * points * planes.stride + own * self.across * channels;
            let from = spaced(&planes.values[start..], planes.stride);
            (transform.apply)(Runs {
                repeats: self.across,
                from_step: channels,
                to_step: transform.outputs * channels,
                ..once(channels, from, to, channels, transform.outputs)
            });
        }
        let kept = rows.len() / len;
        (transform.apply)(once(len, spaced(halfway, full_len), rows, len, kept));
    }

    fn transform_input(&self, x: &[f32], strips: Range<usize>, memory: &mut Memory<'_>) {
        let Memory { inputs, halfway, tiles, .. } = memory;
        let padding = self.geometry.window.slides.map(|slide| slide.before());
        let source = TiledImages { images: self.geometry.input, padding, values: x, skipped: 0 };
        self.fill_planes(&self.scheme.data[0], source, strips, inputs, halfway, tiles);
    }

    /// Adds one strip of tiles, which lie side by side, to the overlapping places that they came from.
    fn add_tiles(&self, strip: usize, tiles: &[f32], dx: &mut [f32]) {
        let input = self.geometry.input;
        let tile = self.scheme.tile;
        let points = self.scheme.points();
        let [down, across] = self.geometry.window.slides;
        let channels = input.channels;
        let as_window =
            |slide: Slide| Slide { padding: Some(slide.before()), ..Slide::new(points, tile) };
        let across = as_window(across);
        let (rows, top) = as_window(down).taps(strip % self.down, input.height);
        let dx = &mut dx[strip / self.down * input.image_len() + top * input.row_len()..];
        simd!(for (row, dx) in rows.zip(dx.chunks_exact_mut(input.row_len())) {
            for place in 0..self.across {
                let (columns, left) = across.taps(place, input.width);
                let start = ((row * self.across + place) * points + columns.start) * channels;
                let len = columns.len() * channels;
                add_run(&mut dx[left * channels..][..len], &tiles[start..][..len]);
            }
        });
    }

    fn weight_plane<'w>(&self, weight: &'w [f32], plane: usize) -> Matrix<'w> {
        let dim = (self.geometry.input.channels, self.geometry.output.channels);
        Matrix::new(&weight[plane * dim.0 * dim.1..], dim)
    }
}

impl Method for Winograd<'_> {
    fn strip_len(&self) -> usize {
        self.scheme.tile * self.geometry.output.row_len()
    }

    fn strips_per_band(&self) -> usize {
        let channels = self.geometry.input.channels + self.geometry.output.channels;
        (BAND_VALUES / (self.planes() * channels)).max(MIN_BAND_TILES).div_ceil(self.across)
    }

    fn scratch_len(&self, strips: usize) -> usize {
        let stride = |images: Images| self.plane_stride(strips, images.channels);
        let strides = stride(self.geometry.input) + stride(self.geometry.output);
        self.planes() * strides + 2 * self.tiles_len()
    }

    fn forward(&self, band: Band<'_>, _: &mut Finish<'_>, mut y: &mut [f32]) -> Result<()> {
        let Band { workers, strips, x, weight, scratch } = band;
        let mut memory = self.memory(strips.len(), scratch);
        self.transform_input(x, strips.clone(), &mut memory);
        let Memory { inputs, outputs, halfway, .. } = memory;
        let product =
            |plane| products::output(inputs.matrix(plane), self.weight_plane(weight, plane));
        workers.write_planes(self.planes(), inputs.dim.1, &product, 0.0, outputs.values)?;

        let output = self.geometry.output;
        let tile = self.scheme.tile;
        for (own, strip) in strips.enumerate() {
            let height = tile.min(output.height - strip % self.down * tile);
            let len = output.row_len();
            let rows = y.split_off_mut(..height * len).unwrap_or_default();
            self.read_planes(&self.scheme.output[0], &outputs, own, halfway, rows, len);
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
        let Band { workers, strips, x, weight, scratch } = band;
        let output = self.geometry.output;
        let mut memory = self.memory(strips.len(), scratch);
        let skipped = strips.start / self.down * output.image_len()
            + strips.start % self.down * self.strip_len();
        self.fill_planes(
            &self.scheme.output[1],
            TiledImages { images: output, padding: [0, 0], values: dy, skipped },
            strips.clone(),
            &mut memory.outputs,
            memory.halfway,
            memory.tiles,
        );
        if let Some(dw) = dw {
            self.transform_input(x, strips.clone(), &mut memory);
            let Memory { inputs, outputs, .. } = &memory;
            let product =
                |plane| products::weight_gradient(inputs.matrix(plane), outputs.matrix(plane));
            workers.write_planes(self.planes(), inputs.dim.0, &product, 1.0, dw)?;
        }
        let Some(dx) = dx else { return Ok(()) };
        let Memory { inputs, outputs, halfway, tiles } = memory;
        let product = |plane| {
            products::patch_gradient(outputs.matrix(plane), self.weight_plane(weight, plane))
        };
        workers.write_planes(self.planes(), outputs.dim.1, &product, 0.0, inputs.values)?;
        let len = self.across * self.scheme.points() * inputs.dim.1;
        let tiles = &mut tiles[..self.scheme.points() * len];
        for (own, strip) in strips.enumerate() {
            self.read_planes(&self.scheme.data[1], &inputs, own, halfway, tiles, len);
            self.add_tiles(strip, tiles, dx);
        }
        Ok(())
    }
}

/// Images to cut into tiles.
struct TiledImages<'a> {
    images: Images,
    /// The first tile starts so far before the corner of an image.
    padding: [usize; 2],
    values: &'a [f32],
    /// The number of the images' values before the first of `values`.
    skipped: usize,
}

/// Describes one application of a transform, to runs of `len` values.
pub fn once<'a>(
    len: usize,
    from: Inputs<'a>,
    to: &'a mut [f32],
    to_stride: usize,
    kept: usize,
) -> Runs<'a> {
    Runs { len, repeats: 1, from, from_step: 0, to, to_stride, to_step: 0, kept }
}

/// Returns the inputs of a transform that start `stride` apart.
pub fn spaced(values: &[f32], stride: usize) -> Inputs<'_> {
    from_fn(|input| values.get(input * stride..).unwrap_or_default())
}

type Inputs<'a> = [&'a [f32]; crate::kernels::winograd::MAX_POINTS];
