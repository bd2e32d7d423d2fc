//! Pools along one or two axes.

use super::Call;
use super::pad::{Border, padded};
use super::window::{Slide, Window, list};
use crate::error::{Error, Result};
use crate::formula::Binary;
use crate::io::onnx_import::draft::{Draft, Id};
use crate::io::onnx_import::size::Size;
use crate::layer::{AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d};

// `storage_order` concerns only the output of indices, which is refused.
pub const MAX_ATTRIBUTES: &str =
    "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";
pub const AVERAGE_ATTRIBUTES: &str =
    "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides";

#[derive(Clone, Copy)]
enum Kind {
    Max,
    Average { counts_padding: bool },
}

struct Pool {
    window: Window,
    rounds_up: bool,
    /// Whether the layer can add the padding itself.
    pads_itself: bool,
}

impl Pool {
    fn read(call: &Call<'_>) -> Result<Self> {
        let axes = call.draft.rank(call.input_of_rank(0, 3..=4)?) - 2;
        call.ints("kernel_shape")?.ok_or_else(|| Error::invalid("it lacks `kernel_shape`"))?;
        let window = Window::read(call, &list(call, "kernel_shape", axes, 1)?)?.with_auto_pad();
        if let Some(slide) = window.slides.iter().find(|slide| slide.dilation != 1) {
            return Err(Error::setting("dilations", 1, slide.dilation));
        }
        let rounds_up = call.flag("ceil_mode", false)? && !window.pads_to_same();
        let pads_itself = window.slides.iter().all(|slide| {
            let padding = slide.common_padding();
            slide.pads_beyond(padding).is_none() && padding <= slide.size / 2
        });
        if rounds_up && (!pads_itself || window.auto_pad == "VALID") {
            return Err(Error::invalid("`ceil_mode` needs even `pads` of at most half the kernel"));
        }
        let is_too_wide = |slide: &Slide| {
            slide.pads.before.is_at_least(slide.size) || slide.pads.after.is_at_least(slide.size)
        };
        if window.slides.iter().any(is_too_wide) {
            return Err(Error::invalid("`pads` must be smaller than the kernel"));
        }
        Ok(Self { window, rounds_up, pads_itself })
    }

    fn places(&self, slide: &Slide) -> Size {
        if !self.rounds_up {
            return slide.places();
        }
        // The last window may hang over the end, but never starts in the padding.
        let starts = (&slide.extent + &slide.pads.before).quotient_up(slide.stride);
        (slide.room().quotient_up(slide.stride) + 1).lesser(starts)
    }

    /// Pools `x`, to which this border is added first unless the layer pads.
    fn apply(&self, draft: &mut Draft, kind: Kind, mut x: Id, border: Border) -> Result<Id> {
        let window = &self.window;
        let mut padding = window.each(Slide::common_padding);
        if !self.pads_itself {
            let pads: Vec<_> = window.slides.iter().map(|slide| slide.pads.clone()).collect();
            x = padded(draft, x, &pads, border)?;
            padding = [0, 0];
        }
        let mut shape = draft[x].shape[..2].to_vec();
        shape.extend(window.slides.iter().map(|slide| self.places(slide)));
        let size = window.each(|slide| slide.size);
        let stride = window.each(|slide| slide.stride);

        macro_rules! add {
            ($layer:expr $(, $axis:literal)?) => {{
                let layer = $layer.stride(stride$([$axis])?).padding(padding$([$axis])?);
                let layer = if self.rounds_up { layer.ceil_mode() } else { layer };
                draft.layer(layer, Vec::new(), &[x], shape)
            }};
        }
        match (kind, window.is_line()) {
            (Kind::Max, true) => add!(MaxPool1d::new(size[0]), 0),
            (Kind::Max, false) => add!(MaxPool2d::new(size)),
            (Kind::Average { counts_padding: true }, true) => add!(AvgPool1d::new(size[0]), 0),
            (Kind::Average { counts_padding: true }, false) => add!(AvgPool2d::new(size)),
            (Kind::Average { .. }, true) => add!(AvgPool1d::new(size[0]).exclude_padding(), 0),
            (Kind::Average { .. }, false) => add!(AvgPool2d::new(size).exclude_padding()),
        }
    }
}

/// A window that reaches the padding also holds the pixel at that edge, so its copies change nothing.
pub fn max(call: &mut Call<'_>) -> Result<Id> {
    let pool = Pool::read(call)?;
    pool.apply(call.draft, Kind::Max, pool.window.x, Border::Edge)
}

pub fn average(call: &mut Call<'_>) -> Result<Id> {
    let pool = Pool::read(call)?;
    let counts_padding = call.flag("count_include_pad", false)?;
    let kind = Kind::Average { counts_padding };
    let draft = &mut *call.draft;
    let zeros = Border::Constant(draft.number(0.0)?);
    let x = pool.window.x;
    let means = pool.apply(draft, kind, x, zeros)?;
    if counts_padding || pool.pads_itself {
        return Ok(means);
    }
    // The same pool of ones gives the share of real pixels in each window.
    let ones = draft.filled(1.0, [&[1.into(), 1.into()], &draft[x].shape[2..]].concat())?;
    let shares = pool.apply(draft, kind, ones, zeros)?;
    draft.binary(Binary::Div, means, shares)
}
