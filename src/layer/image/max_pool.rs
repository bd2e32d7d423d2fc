//! The largest value of each window.

use super::window::{Size2d, Slide, Window};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::lanes::{LANES, chunk_starts, load};
use crate::kernels::{ELEMENT_WORK, simd};
use crate::layer::image::{self, ImageBackward, ImageForward, Images};
use crate::layer::{
    AxisEffect, Backward, BackwardReads, Forward, Layer, Layouts, Properties, Record, Stepping,
    ValueEffect, basics, delegate_layer, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// The largest value of each window along sequences (B, C, T), as `nn.MaxPool1d`.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool1d(MaxPool);

/// The largest value of each window of images (B, C, H, W), as `nn.MaxPool2d`.
///
/// Padding never wins, NaN always does, and of equal values the first gets the gradient.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool2d(MaxPool);

delegate_layer!(MaxPool1d, MaxPool2d);

/// Writes the settings that all pooling layers have. Sizes are of this type.
macro_rules! pool_settings {
    ($size:ty) => {
        /// Sets the distance between two windows, which is their size by default.
        pub fn stride(mut self, stride: $size) -> Self {
            self.0.window.set(stride, |slide, stride| slide.stride = stride);
            self
        }

        /// Sets the padding at both ends of an axis, which is at most half the window's size.
        pub fn padding(mut self, padding: $size) -> Self {
            self.0.window.set(padding, |slide, padding| slide.padding = Some(padding));
            self
        }

        /// Keeps a last window that hangs over the end, unless it would start in the padding.
        pub fn ceil_mode(mut self) -> Self {
            self.0.ceil_mode = true;
            self
        }
    };
}
pub(crate) use pool_settings;

impl MaxPool1d {
    /// Makes a layer with windows of this size that do not overlap.
    pub fn new(size: usize) -> Self {
        Self(MaxPool { window: Window::line(Slide::new(size, size)), ceil_mode: false })
    }

    pool_settings!(usize);
}

impl MaxPool2d {
    /// Makes a layer with windows of this size that do not overlap.
    pub fn new(size: impl Size2d) -> Self {
        let window = Window::plane(size.height_and_width().map(|size| Slide::new(size, size)));
        Self(MaxPool { window, ceil_mode: false })
    }

    pool_settings!(impl Size2d);
}

/// Checks a pooling window, and returns the shape of its output. Every window then has a pixel.
pub(crate) fn pooled_shape(window: &Window, ceil_mode: bool, inputs: &[Shape]) -> Result<Shape> {
    let [x] = exactly(inputs)?;
    window.check()?;
    for slide in window.slides {
        if slide.padding.is_none_or(|padding| padding > slide.size / 2) {
            let expected = format!("at most half of the size {}", slide.size);
            return Err(Error::setting("padding", expected, slide.after()));
        }
        if slide.dilation != 1 {
            return Err(Error::setting("dilation", "1", slide.dilation));
        }
    }
    let input = Images::checked(&x, window.axes)?;
    let too_small = || Error::shape("input", window.least_image(), x);
    input
        .with_sides(window.places(input.sides(), ceil_mode).ok_or_else(too_small)?)
        .shape(window.axes)
}

/// Returns the properties that all layers with a pooling window have.
pub(super) fn pool_properties(window: &Window) -> Properties<'static> {
    // Along sequences the axis before the pooled one need not hold channels.
    let axes = if window.axes == 1 { AxisEffect::Keeps } else { AxisEffect::MakesChannels };
    Properties::new().axes(axes).values(ValueEffect::Keeps).layouts(Layouts::PrefersChannelsLast)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MaxPool {
    pub window: Window,
    pub ceil_mode: bool,
}

impl MaxPool {
    /// Pools one row of an image, and notes the pixel that each value came from, as the bits of a `u32`.
    #[inline(always)]
    fn pool_row<const N: usize>(
        &self,
        input: Images,
        x: &[f32],
        row: usize,
        y: &mut [f32],
        winners: &mut [f32],
    ) {
        let [down, across] = self.window.slides;
        let channels = input.channels;
        let (rows, top) = down.taps(row, input.height);
        let outputs = y.chunks_exact_mut(channels).zip(winners.chunks_exact_mut(channels));
        for (place, (y, winners)) in outputs.enumerate() {
            let (columns, left) = across.taps(place, input.width);
            let corner = top * input.width + left;
            for start in chunk_starts::<N>(channels) {
                let mut best = [f32::NEG_INFINITY; N];
                let mut at = [corner as u32; N];
                for first in (0..rows.len()).map(|row| corner + row * input.width) {
                    for pixel in first..first + columns.len() {
                        let values = load::<N>(x, pixel * channels + start);
                        for lane in 0..N {
                            let wins = (values[lane] > best[lane]) | values[lane].is_nan();
                            best[lane] = if wins { values[lane] } else { best[lane] };
                            at[lane] = if wins { pixel as u32 } else { at[lane] };
                        }
                    }
                }
                y[start..start + N].copy_from_slice(&best);
                for (winner, at) in winners[start..start + N].iter_mut().zip(&at) {
                    *winner = f32::from_bits(*at);
                }
            }
        }
    }

    fn forward_images(&self, pass: ImageForward<'_>) -> Result<()> {
        let ImageForward { threads, input, output, x, y, saved, .. } = pass;
        let winners = saved.resize(y.len(), "the largest values' places")?;
        let len = output.row_len();
        let work = self.window.tap_count().saturating_mul(len * ELEMENT_WORK);
        threads.for_rows(output.count * output.height, work, (y, winners), |rows, (y, winners)| {
            let outputs = y.chunks_exact_mut(len).zip(winners.chunks_exact_mut(len));
            for (row, (y, winners)) in rows.zip(outputs) {
                let image = &x[row / output.height * input.image_len()..];
                let row = row % output.height;
                match input.channels {
                    ..LANES => self.pool_row::<1>(input, image, row, y, winners),
                    _ => simd!(self.pool_row::<LANES>(input, image, row, y, winners)),
                }
            }
        });
        Ok(())
    }

    fn backward_images(&self, pass: ImageBackward<'_>) -> Result<()> {
        let ImageBackward { threads, input, output, dy, dx: Some(dx), saved, .. } = pass else {
            return Ok(());
        };
        let winners = saved.values();
        let len = output.image_len();
        let is_tiling = (0..2).all(|axis| {
            let Slide { size, stride, padding, .. } = self.window.slides[axis];
            (stride, padding) == (size, Some(0))
                && output.sides()[axis] * size == input.sides()[axis]
        });
        threads.for_rows(input.count, input.image_len() * 2 * ELEMENT_WORK, dx, |images, dx| {
            for (image, dx) in images.zip(dx.chunks_exact_mut(input.image_len())) {
                let pooled = [dy, winners].map(|all| &all[image * len..][..len]);
                match is_tiling && input.channels >= LANES {
                    true => simd!(self.fill_windows(input, pooled, dx)),
                    false => scatter(input.channels, pooled, dx),
                }
            }
        });
        Ok(())
    }

    /// Writes the gradient of an image that the windows cover exactly once, in vector loops.
    #[inline(always)]
    fn fill_windows(&self, input: Images, pooled: [&[f32]; 2], dx: &mut [f32]) {
        let [dy, winners] = pooled;
        let [height, width] = self.window.slides.map(|own| own.size);
        let channels = input.channels;
        let len = input.row_len() / width;
        for (row, (dy, winners)) in dy.chunks_exact(len).zip(winners.chunks_exact(len)).enumerate()
        {
            for place in 0..input.width / width {
                let corner = row * height * input.width + place * width;
                for start in chunk_starts::<LANES>(channels) {
                    let at = place * channels + start;
                    let dy = load::<LANES>(dy, at);
                    let winners = load::<LANES>(winners, at);
                    for first in (0..height).map(|row| corner + row * input.width) {
                        for pixel in first..first + width {
                            let mut values = [0.0; LANES];
                            for lane in 0..LANES {
                                let won = winners[lane].to_bits() == pixel as u32;
                                values[lane] = if won { dy[lane] } else { 0.0 };
                            }
                            dx[pixel * channels + start..][..LANES].copy_from_slice(&values);
                        }
                    }
                }
            }
        }
    }
}

/// Writes the gradient of an image by adding each of its output's to the pixel that won.
fn scatter(channels: usize, pooled: [&[f32]; 2], dx: &mut [f32]) {
    let [dy, winners] = pooled;
    dx.fill(0.0);
    for (dy, winners) in dy.chunks_exact(channels).zip(winners.chunks_exact(channels)) {
        for (channel, (dy, winner)) in dy.iter().zip(winners).enumerate() {
            dx[winner.to_bits() as usize * channels + channel] += dy;
        }
    }
}

impl Layer for MaxPool {
    basics!();

    fn kind(&self) -> &'static str {
        if self.window.axes == 1 { "MaxPool1d" } else { "MaxPool2d" }
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let y = pooled_shape(&self.window, self.ceil_mode, inputs)?;
        match u32::try_from(Images::of(&inputs[0]).pixels()) {
            Ok(_) => Ok(y),
            Err(_) => Err(Error::shape("input", "fewer than 2³² pixels", inputs[0])),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        image::forward(pass, &|pass| self.forward_images(pass))
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        image::backward(pass, false, &|pass| self.backward_images(pass))
    }

    fn properties(&self) -> Properties<'_> {
        pool_properties(&self.window).backward_reads(BackwardReads::Nothing)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::WITHIN_CHANNELS
    }

    fn record(&self) -> Result<Record> {
        let Self { window: Window { axes, slides: window }, ceil_mode } = *self;
        match axes {
            1 => Record::new(&MaxPool1dRecord { window: window[1], ceil_mode }),
            _ => Record::new(&MaxPool2dRecord { window, ceil_mode }),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let after = if self.ceil_mode { Slide::after_when_rounding_up } else { Slide::after };
        Ok(onnx.op_with("MaxPool", &node.inputs, self.window.onnx_settings([Slide::before, after])))
    }
}

record! {
    MaxPool1dRecord("max_pool1d") {
        window: Slide,
        ceil_mode: bool,
    } => MaxPool { window: Window::line(window), ceil_mode }
}

record! {
    MaxPool2dRecord("max_pool2d") {
        window: [Slide; 2],
        ceil_mode: bool,
    } => MaxPool { window: Window::plane(window), ceil_mode }
}
