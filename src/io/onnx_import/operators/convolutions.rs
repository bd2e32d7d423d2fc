//! Convolutions along one or two axes, and their transposes.

use super::Call;
use super::pad::{Amounts, Border, padded};
use super::window::{Slide, Window, list, shared_out};
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::{Id, Weight};
use crate::io::onnx_import::size::Size;
use crate::layer::{Conv1d, Conv2d, ConvTranspose2d};

pub const ATTRIBUTES: &str = "auto_pad dilations group kernel_shape pads strides";
pub const TRANSPOSED_ATTRIBUTES: &str =
    "auto_pad dilations group kernel_shape output_padding output_shape pads strides";

struct Kernel {
    /// The weight, and any bias.
    weights: Vec<Weight>,
    /// The first two extents of the weight.
    channels: [usize; 2],
    groups: usize,
    window: Window,
}

impl Kernel {
    fn read(call: &mut Call<'_>) -> Result<Self> {
        call.input_of_rank(1, 3..=4)?;
        let mut weights = vec![call.weight(1)?];
        if call.optional(2).is_some() {
            weights.push(call.weight(2)?);
        }
        let (channels, sizes) = weights[0].values.shape().split_at(2);
        if call
            .ints("kernel_shape")?
            .is_some_and(|own| !own.into_iter().eq(sizes.iter().map(|&n| n as i64)))
        {
            return Err(Error::invalid("`kernel_shape` is not that of its weight"));
        }
        let window = Window::read(call, sizes)?;
        let channels = [channels[0], channels[1]];
        Ok(Self { weights, channels, groups: call.count("group", 1)?, window })
    }
}

/// Gives a convolution its settings. They are those of the height and the width, or of one of them.
macro_rules! configured {
    ($layer:expr, $kernel:expr, $padding:expr $(, $axis:literal)?) => {{
        let layer = $layer
            .stride($kernel.window.each(|slide| slide.stride)$([$axis])?)
            .dilation($kernel.window.each(|slide| slide.dilation)$([$axis])?)
            .padding($padding$([$axis])?)
            .groups($kernel.groups);
        if $kernel.weights.len() == 1 { layer.no_bias() } else { layer }
    }};
}

pub fn conv(call: &mut Call<'_>) -> Result<Id> {
    let mut kernel = Kernel::read(call)?;
    kernel.window = kernel.window.with_auto_pad();
    let window = &kernel.window;
    let draft = &mut *call.draft;
    let [outputs, inputs_per_group] = kernel.channels;
    let inputs = inputs_per_group.saturating_mul(kernel.groups);

    let uneven: Vec<_> =
        window.slides.iter().map(|own| own.pads_beyond(own.common_padding())).collect();
    let zero = draft.number(0.0)?;
    let x = padded(draft, window.x, &uneven, Border::Constant(zero))?;
    let mut shape = vec![draft[x].shape[0].clone(), outputs.into()];
    shape.extend(window.slides.iter().map(Slide::places));

    let size = window.each(|slide| slide.size);
    let padding = window.each(Slide::common_padding);
    if window.is_line() {
        let layer = configured!(Conv1d::new(inputs, outputs, size[0]), kernel, padding, 0);
        return draft.layer(layer, kernel.weights, &[x], shape);
    }
    let layer = configured!(Conv2d::new(inputs, outputs, size), kernel, padding);
    draft.layer(layer, kernel.weights, &[x], shape)
}

pub fn conv_transpose(call: &mut Call<'_>) -> Result<Id> {
    let mut kernel = Kernel::read(call)?;
    let axes = kernel.window.slides.len();
    let mut extra = list(call, "output_padding", axes, 0)?;
    let wanted =
        call.ints("output_shape")?.map(|_| list(call, "output_shape", axes, 1)).transpose()?;
    let pads_to_same = kernel.window.pads_to_same();
    for (axis, slide) in kernel.window.slides.iter_mut().enumerate() {
        let extent = match &wanted {
            Some(wanted) => wanted[axis].into(),
            None if pads_to_same => &slide.extent * slide.stride,
            None => continue,
        };
        let total = full_extent(slide, extra[axis]) - extent;
        // An output beyond the kernel's reach grows at its end.
        extra[axis] += (&total * -1).fixed().unwrap_or(0);
        let total = if total.number().is_some() { total.greater(0) } else { total };
        slide.pads = shared_out(&total, kernel.window.auto_pad == "SAME_UPPER");
    }

    // There is no layer for sequences, so they become images of one row.
    let draft = &mut *call.draft;
    let mut x = kernel.window.x;
    if kernel.window.is_line() {
        x = draft.unsqueeze(x, 2)?;
        kernel.weights[0].values.insert_axis_inplace(ndarray::Axis(2));
        let row =
            Slide { extent: 1.into(), size: 1, stride: 1, dilation: 1, pads: Amounts::none() };
        kernel.window.slides.insert(0, row);
        extra.insert(0, 0);
    }
    let window = &kernel.window;
    let [inputs, outputs_per_group] = kernel.channels;
    let outputs = outputs_per_group.saturating_mul(kernel.groups);
    let padding = window.each(Slide::common_padding);
    let layer = ConvTranspose2d::new(inputs, outputs, window.each(|slide| slide.size));
    let layer = configured!(layer.output_padding([extra[0], extra[1]]), kernel, padding);
    let mut shape = vec![draft[x].shape[0].clone(), outputs.into()];
    shape.extend(
        [0, 1].map(|axis| full_extent(&window.slides[axis], extra[axis]) - 2 * padding[axis]),
    );
    let mut y = draft.layer(layer, kernel.weights, &[x], shape.clone())?;

    for (axis, slide) in (2..).zip(&window.slides) {
        let Amounts { before, after } = slide.pads_beyond(slide.common_padding());
        y = draft.slice(y, axis, before..&shape[axis] - after)?;
    }
    if axes == 1 { draft.squeeze(y, &[2]) } else { Ok(y) }
}

/// Returns the extent of a transposed convolution's output before its padding is cut off.
fn full_extent(slide: &Slide, output_padding: usize) -> Size {
    (&slide.extent - 1) * slide.stride + slide.span() + output_padding
}
