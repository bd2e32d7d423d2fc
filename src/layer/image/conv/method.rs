//! What all ways to compute a convolution have in common.

use std::ops::Range;

use super::finish::Finish;
use super::products::Workers;
use crate::error::Result;
use crate::layer::image::Images;
use crate::layer::image::window::Window;

/// Bringing one weight to a product takes about as long as this many multiplications.
pub const WEIGHT_COST: f64 = 24.0;

/// Everything about a convolution but its values.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub input: Images,
    pub output: Images,
    pub window: Window,
    pub groups: usize,
}

impl Geometry {
    /// Returns the number of input values that one output value depends on.
    pub fn patch_len(&self) -> usize {
        self.window.tap_count().saturating_mul(self.input.channels / self.groups)
    }

    pub fn weight_len(&self) -> usize {
        self.patch_len() * self.output.channels
    }

    /// Counts the multiplications of the direct method.
    pub fn multiplications(&self) -> usize {
        (self.output.count * self.output.image_len()).saturating_mul(self.patch_len())
    }
}

/// A way to compute a band of a convolution. A band is some consecutive strips of the output.
pub trait Method: Sync {
    /// Returns the number of output values in a strip.
    fn strip_len(&self) -> usize;

    /// Returns how many strips are best computed together.
    fn strips_per_band(&self) -> usize;

    /// Returns the scratch memory for a band of this many strips.
    fn scratch_len(&self, strips: usize) -> usize;

    /// Overwrites `y`, which is the band's part of the output. A method that can start its sums from
    /// the bias takes that out of `finish`, which saves a pass.
    fn forward(&self, band: Band<'_>, finish: &mut Finish<'_>, y: &mut [f32]) -> Result<()>;

    /// Adds to the gradients of all the images and of the weight. `dy` is the band's part.
    fn backward(
        &self,
        band: Band<'_>,
        dy: &[f32],
        dx: Option<&mut [f32]>,
        dw: Option<&mut [f32]>,
    ) -> Result<()>;
}

/// What a method needs for one band.
pub struct Band<'a> {
    pub workers: Workers<'a>,
    /// The strips, counted from the first image of `x`.
    pub strips: Range<usize>,
    pub x: &'a [f32],
    pub weight: &'a [f32],
    pub scratch: &'a mut [f32],
}
