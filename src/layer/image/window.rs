//! A window that slides over an image: the geometry of convolution and of pooling.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::onnx::Setting;

/// A setting of a 2-D layer: `3` for both axes, or `[3, 2]` for the height and the width.
pub trait Size2d {
    /// Returns the setting for the height and for the width.
    fn height_and_width(self) -> [usize; 2];
}

impl Size2d for usize {
    fn height_and_width(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Size2d for [usize; 2] {
    fn height_and_width(self) -> [usize; 2] {
        self
    }
}

/// How a window slides along one axis. Model files hold this, so it is frozen as records are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Slide {
    pub size: usize,
    pub stride: usize,
    /// The padding at each end, or `None` for as much as keeps the extent.
    pub padding: Option<usize>,
    pub dilation: usize,
}

impl Slide {
    pub fn new(size: usize, stride: usize) -> Self {
        Self { size, stride, padding: Some(0), dilation: 1 }
    }

    /// Returns the distance that the window covers, with the gaps between its taps.
    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// Returns the padding before the first pixel. An odd total leaves the extra one at the end.
    #[inline(always)]
    pub fn before(&self) -> usize {
        self.padding.unwrap_or_else(|| (self.span() - 1) / 2)
    }

    pub fn after(&self) -> usize {
        self.padding.unwrap_or_else(|| self.span() / 2)
    }

    /// Returns the padding after the last pixel with which rounding down finds the places that
    /// rounding up does. ONNX's own `ceil_mode` also counts a window that starts in the padding.
    pub fn after_when_rounding_up(&self) -> usize {
        (self.after() + self.stride - 1).min(self.size - 1)
    }

    /// Returns the number of places of the window on an axis of this extent, unless there is none.
    /// With `round_up` the last may hang over the end, but it never starts in the padding there.
    pub fn places(&self, extent: usize, round_up: bool) -> Option<usize> {
        let overhang = if round_up { self.stride - 1 } else { 0 };
        let room = (extent + self.before() + self.after() + overhang).checked_sub(self.span())?;
        let last = room / self.stride;
        Some(last + usize::from(!round_up || last * self.stride < extent + self.before()))
    }

    /// Returns the taps that fall on an axis of this extent with the window at `place`, and the pixel
    /// under the first of them.
    #[inline(always)]
    pub fn taps(&self, place: usize, extent: usize) -> (Range<usize>, usize) {
        let start = place * self.stride;
        let before = self.before();
        if start >= before && start + self.span() <= before + extent {
            return (0..self.size, start - before);
        }
        let taps_below = |end: usize| match self.dilation {
            1 => end.saturating_sub(start).min(self.size),
            dilation => end.saturating_sub(start).div_ceil(dilation).min(self.size),
        };
        let taps = taps_below(before)..taps_below(before + extent);
        let pixel = if taps.is_empty() { 0 } else { start + taps.start * self.dilation - before };
        (taps, pixel)
    }

    /// Returns the places at which every tap falls on an axis of this extent.
    pub fn inner_places(&self, extent: usize) -> Range<usize> {
        let room = (extent + self.before()).checked_sub(self.span());
        self.before().div_ceil(self.stride)..room.map_or(0, |room| room / self.stride + 1)
    }

    fn check(&self) -> Result<()> {
        let Self { size, stride, padding, dilation } = *self;
        check_setting("size", size, 1)?;
        check_setting("stride", stride, 1)?;
        check_setting("dilation", dilation, 1)?;
        check_setting("padding", padding.unwrap_or(0), 0)?;
        if padding.is_none() && stride != 1 {
            return Err(Error::setting("the stride of \"same\" padding", "1", stride));
        }
        Ok(())
    }
}

/// Checks a number of pixels. The upper limit keeps all arithmetic on it from overflowing.
pub(crate) fn check_setting(name: &str, value: usize, least: usize) -> Result<()> {
    if value < least || i32::try_from(value).is_err() {
        return Err(Error::setting(name, format!("at least {least} and below 2³¹"), value));
    }
    Ok(())
}

/// A number of pixels that a slide decides.
type Measure = fn(&Slide) -> usize;

/// A window with one or two axes. One of a single axis stands still in an image of height 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub axes: usize,
    /// How it slides down, and how it slides across.
    pub slides: [Slide; 2],
}

impl Window {
    pub fn line(slide: Slide) -> Self {
        Self { axes: 1, slides: [Slide::new(1, 1), slide] }
    }

    pub fn plane(slides: [Slide; 2]) -> Self {
        Self { axes: 2, slides }
    }

    /// Returns the slides of the axes that the user sees.
    pub fn own_slides(&self) -> &[Slide] {
        &self.slides[2 - self.axes..]
    }

    /// Changes one setting on each of the window's own axes.
    pub fn set(&mut self, values: impl Size2d, change: fn(&mut Slide, usize)) {
        let slides = self.slides.iter_mut().zip(values.height_and_width());
        slides.skip(2 - self.axes).for_each(|(slide, value)| change(slide, value));
    }

    pub fn tap_count(&self) -> usize {
        self.slides[0].size.saturating_mul(self.slides[1].size)
    }

    pub fn check(&self) -> Result<()> {
        self.slides.iter().try_for_each(Slide::check)
    }

    /// Returns the height and width of the output, unless the window does not fit.
    pub fn places(&self, sides: [usize; 2], round_up: bool) -> Option<[usize; 2]> {
        let [height, width] = sides;
        Some([self.slides[0].places(height, round_up)?, self.slides[1].places(width, round_up)?])
    }

    /// Describes the smallest image that the window fits.
    pub fn least_image(&self) -> String {
        let least = |slide: &Slide| slide.span().saturating_sub(slide.before() + slide.after());
        let sides: Vec<_> = self.own_slides().iter().map(|s| least(s).max(1).to_string()).collect();
        format!("({}) of at least ({})", super::axis_names(self.axes), sides.join(", "))
    }

    /// Returns ONNX's attributes for the window, with this padding before and after each axis. The
    /// dilations come last.
    pub fn onnx_settings(&self, paddings: [Measure; 2]) -> Vec<(&'static str, Setting)> {
        let [before, after] = paddings;
        let each = |get: Measure| self.own_slides().iter().map(move |slide| get(slide) as i64);
        vec![
            ("kernel_shape", Setting::Ints(each(|slide| slide.size).collect())),
            ("strides", Setting::Ints(each(|slide| slide.stride).collect())),
            ("pads", Setting::Ints(each(before).chain(each(after)).collect())),
            ("dilations", Setting::Ints(each(|slide| slide.dilation).collect())),
        ]
    }
}
