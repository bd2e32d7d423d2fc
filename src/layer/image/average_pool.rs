//! The mean of each window.

use super::Images;
use super::max_pool::{pool_properties, pool_settings, pooled_shape};
use super::resample::{self, Blend, Resample};
use super::window::{Size2d, Slide, Window, check_setting};
use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    AxisEffect, Layer, Layouts, Pad, Properties, Record, Stepping, ValueEffect, basics,
    delegate_layer, exactly, record,
};
use crate::onnx::Setting::Int;
use crate::onnx::{Element, OnnxOperands, Program};

/// The mean of each window along sequences (B, C, T), as `nn.AvgPool1d`.
#[derive(Clone, Copy, Debug)]
pub struct AvgPool1d(AvgPool);

/// The mean of each window of images (B, C, H, W), as `nn.AvgPool2d`.
#[derive(Clone, Copy, Debug)]
pub struct AvgPool2d(AvgPool);

delegate_layer!(AvgPool1d, AvgPool2d);

impl AvgPool1d {
    /// Makes a layer with windows of this size that do not overlap.
    pub fn new(size: usize) -> Self {
        let window = Window::line(Slide::new(size, size));
        Self(AvgPool { window, ceil_mode: false, counts_padding: true })
    }

    pool_settings!(usize);

    /// Divides by the number of real values in a window, as `count_include_pad=False`.
    pub fn exclude_padding(self) -> Self {
        Self(AvgPool { counts_padding: false, ..self.0 })
    }
}

impl AvgPool2d {
    /// Makes a layer with windows of this size that do not overlap.
    pub fn new(size: impl Size2d) -> Self {
        let window = Window::plane(size.height_and_width().map(|size| Slide::new(size, size)));
        Self(AvgPool { window, ceil_mode: false, counts_padding: true })
    }

    pool_settings!(impl Size2d);

    /// Divides by the number of real pixels in a window, as `count_include_pad=False`.
    pub fn exclude_padding(self) -> Self {
        Self(AvgPool { counts_padding: false, ..self.0 })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AvgPool {
    pub window: Window,
    pub ceil_mode: bool,
    pub counts_padding: bool,
}

impl Resample for AvgPool {
    fn blend(&self, axis: usize, place: usize, extent: usize) -> Blend {
        let slide = self.window.slides[axis];
        let (taps, start) = slide.taps(place, extent);
        // What hangs over the end of the padding is never counted.
        let padded = slide.size.min(extent + 2 * slide.before() - place * slide.stride);
        Blend::mean(
            start,
            start + taps.len(),
            if self.counts_padding { padded } else { taps.len() },
        )
    }
}

impl Layer for AvgPool {
    basics!();
    resample::forward_and_backward!();

    fn kind(&self) -> &'static str {
        if self.window.axes == 1 { "AvgPool1d" } else { "AvgPool2d" }
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        pooled_shape(&self.window, self.ceil_mode, inputs)
    }

    fn properties(&self) -> Properties<'_> {
        pool_properties(&self.window)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::WITHIN_CHANNELS
    }

    fn record(&self) -> Result<Record> {
        let Self { window: Window { axes, slides: window }, ceil_mode, counts_padding } = *self;
        match axes {
            1 => Record::new(&AvgPool1dRecord { window: window[1], ceil_mode, counts_padding }),
            _ => Record::new(&AvgPool2dRecord { window, ceil_mode, counts_padding }),
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let Self { window, ceil_mode, counts_padding } = *self;
        let mut x = node.inputs[0].to_owned();
        let mut settings = match (ceil_mode, counts_padding) {
            (false, _) => window.onnx_settings([Slide::before, Slide::after]),
            (true, false) => window.onnx_settings([Slide::before, Slide::after_when_rounding_up]),
            // The padding counts and the overhang does not, so the padding becomes real zeros.
            (true, true) => {
                let amounts = window.own_slides().iter().rev().flat_map(|own| [own.before(); 2]);
                x = Pad::zeros(&amounts.collect::<Vec<_>>()).export(onnx, node)?;
                window.onnx_settings([|_| 0, |own| own.after_when_rounding_up() - own.after()])
            }
        };
        // This opset's AveragePool has no dilations.
        settings.pop();
        settings.push(("count_include_pad", Int((counts_padding && !ceil_mode).into())));
        Ok(onnx.op_with("AveragePool", &[&x], settings))
    }
}

/// Averages images (B, C, H, W) of any size down to a fixed one, as `nn.AdaptiveAvgPool2d`.
#[derive(Clone, Copy, Debug)]
pub struct AdaptiveAvgPool2d {
    size: [usize; 2],
}

impl AdaptiveAvgPool2d {
    /// Makes a layer whose output has this height and width. A size of 1 gives each channel's mean.
    pub fn new(size: impl Size2d) -> Self {
        Self { size: size.height_and_width() }
    }

    /// Appends operators that make the (out, in) matrix of the means along an axis of `x`. Pixel `j`
    /// of `n` is in window `i` of `m` if `(j + 1)·m > i·n` and `j·m < (i + 1)·n`.
    fn export_weights(&self, onnx: &mut Program, x: &str, axis: usize) -> String {
        let m = self.size[axis] as i64;
        let shape = onnx.op("Shape", &[x]);
        let [zero, one, place, m] = [0, 1, 2 + axis as i64, m].map(|value| onnx.integer(value));
        let n = onnx.op("Gather", &[&shape, &place]);
        let last_axis = onnx.integers(&[1]);
        let j = onnx.op("Range", &[&zero, &n, &one]);
        let i = onnx.op("Range", &[&zero, &m, &one]);
        let i = onnx.op("Unsqueeze", &[&i, &last_axis]);
        let pixel_start = onnx.op("Mul", &[&j, &m]);
        let window_start = onnx.op("Mul", &[&i, &n]);
        let pixel_end = onnx.op("Add", &[&pixel_start, &m]);
        let window_end = onnx.op("Add", &[&window_start, &n]);
        let after_start = onnx.op("Greater", &[&pixel_end, &window_start]);
        let before_end = onnx.op("Less", &[&pixel_start, &window_end]);
        let inside = onnx.op("And", &[&after_start, &before_end]);
        let ones = onnx.op_with("Cast", &[&inside], [("to", Int(Element::Float as i64))]);
        let counts = onnx.op("ReduceSum", &[&ones, &last_axis]);
        onnx.op("Div", &[&ones, &counts])
    }
}

impl Resample for AdaptiveAvgPool2d {
    fn blend(&self, axis: usize, place: usize, extent: usize) -> Blend {
        let start = place * extent / self.size[axis];
        let end = ((place + 1) * extent).div_ceil(self.size[axis]);
        Blend::mean(start, end, end - start)
    }
}

impl Layer for AdaptiveAvgPool2d {
    basics!("AdaptiveAvgPool2d");
    resample::forward_and_backward!();

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        self.size.iter().try_for_each(|&size| check_setting("size", size, 1))?;
        Images::checked(&x, 2)?.with_sides(self.size).shape(2)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesChannels)
            .values(ValueEffect::Keeps)
            .layouts(Layouts::PrefersChannelsLast)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::WITHIN_CHANNELS
    }

    fn record(&self) -> Result<Record> {
        Record::new(&AdaptiveAvgPool2dRecord { size: self.size })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        if self.size == [1, 1] {
            return Ok(onnx.op("GlobalAveragePool", &[x]));
        }
        let [down, across] = [0, 1].map(|axis| self.export_weights(onnx, x, axis));
        let across = onnx.transposed(&across, 2);
        let narrowed = onnx.op("MatMul", &[x, &across]);
        Ok(onnx.op("MatMul", &[&down, &narrowed]))
    }
}

record! {
    AvgPool1dRecord("avg_pool1d") {
        window: Slide,
        ceil_mode: bool,
        counts_padding: bool,
    } => AvgPool { window: Window::line(window), ceil_mode, counts_padding }
}

record! {
    AvgPool2dRecord("avg_pool2d") {
        window: [Slide; 2],
        ceil_mode: bool,
        counts_padding: bool,
    } => AvgPool { window: Window::plane(window), ceil_mode, counts_padding }
}

record! {
    AdaptiveAvgPool2dRecord("adaptive_avg_pool2d") {
        size: [usize; 2],
    } => AdaptiveAvgPool2d::new(size)
}
