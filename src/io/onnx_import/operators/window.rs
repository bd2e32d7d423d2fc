//! The settings that convolutions and pools share.

use super::Call;
use super::call::positive;
use super::pad::Amounts;
use crate::error::{Error, Result};
use crate::io::onnx_import::draft::Id;
use crate::io::onnx_import::size::Size;

/// How a window slides along one axis of the input.
pub struct Slide {
    pub extent: Size,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: Amounts,
}

impl Slide {
    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// Returns how far the window can move.
    pub fn room(&self) -> Size {
        &self.extent + &self.pads.before + &self.pads.after - self.span()
    }

    pub fn places(&self) -> Size {
        self.room().quotient(self.stride) + 1
    }

    /// Returns the padding that both ends have, which a layer can add itself.
    pub fn common_padding(&self) -> usize {
        self.pads.before.fixed().zip(self.pads.after.fixed()).map_or(0, |(a, b)| a.min(b))
    }

    /// Returns what is left of the padding once both ends have so much.
    pub fn pads_beyond(&self, padding: usize) -> Amounts {
        Amounts { before: &self.pads.before - padding, after: &self.pads.after - padding }
    }
}

/// A window over sequences (B, C, T) or images (B, C, H, W).
pub struct Window {
    pub x: Id,
    pub slides: Vec<Slide>,
    pub auto_pad: &'static str,
}

impl Window {
    /// Reads the settings for a kernel of these sizes. The padding is only that of `pads`.
    pub fn read(call: &Call<'_>, sizes: &[usize]) -> Result<Self> {
        let x = call.input_of_rank(0, 3..=4)?;
        let extents = &call.draft[x].shape[2..];
        if sizes.len() != extents.len() || sizes.contains(&0) {
            return Err(Error::shape(
                "the kernel",
                format!("{} sizes", extents.len()),
                format!("{sizes:?}"),
            ));
        }
        let auto_pad = call.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
        let strides = list(call, "strides", extents.len(), 1)?;
        let dilations = list(call, "dilations", extents.len(), 1)?;
        let pads = list(call, "pads", 2 * extents.len(), 0)?;
        if auto_pad != "NOTSET" && pads.iter().any(|&pad| pad > 0) {
            return Err(Error::invalid("it has both `auto_pad` and `pads`"));
        }
        let slides = extents.iter().enumerate().map(|(axis, extent)| Slide {
            extent: extent.clone(),
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            pads: Amounts { before: pads[axis].into(), after: pads[extents.len() + axis].into() },
        });
        Ok(Self { x, slides: slides.collect(), auto_pad })
    }

    pub fn pads_to_same(&self) -> bool {
        self.auto_pad.starts_with("SAME")
    }

    /// Gives each axis the padding that `auto_pad` asks of a convolution or a pool.
    pub fn with_auto_pad(mut self) -> Self {
        if self.pads_to_same() {
            for slide in &mut self.slides {
                let last_start = (slide.extent.quotient_up(slide.stride) - 1) * slide.stride;
                let total = (last_start + slide.span() - &slide.extent).greater(0);
                slide.pads = shared_out(&total, self.auto_pad == "SAME_UPPER");
            }
        }
        self
    }

    pub fn is_line(&self) -> bool {
        self.slides.len() == 1
    }

    /// Returns a setting for the height and for the width. A line has its one setting twice.
    pub fn each(&self, setting: impl Fn(&Slide) -> usize) -> [usize; 2] {
        [0, self.slides.len() - 1].map(|axis| setting(&self.slides[axis]))
    }
}

/// Splits padding between the two ends, of which one gets any odd place.
pub fn shared_out(total: &Size, is_extra_at_end: bool) -> Amounts {
    let half = total.quotient(2);
    let before = if is_extra_at_end { half } else { total - half };
    Amounts { after: total - &before, before }
}

/// Reads an attribute of `len` numbers, whose default is also the least that they may be.
pub fn list(call: &Call<'_>, name: &str, len: usize, least: i64) -> Result<Vec<usize>> {
    let list = call.ints(name)?.unwrap_or_else(|| vec![least; len]);
    if list.len() != len {
        return Err(Error::shape(name, format!("{len} numbers"), list.len()));
    }
    list.into_iter().map(|n| if n == least { Ok(n as usize) } else { positive(name, n) }).collect()
}
