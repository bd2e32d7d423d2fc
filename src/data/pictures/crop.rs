//! Cutting a part out of a picture, and resizing it to the size that a network takes.

use std::path::Path;

use image::RgbImage;
use image::imageops::FilterType;
use image::metadata::Orientation;

use super::decode;
use super::picture::{Budget, Size};
use crate::error::Result;
use crate::random::Key;

/// A random crop is stretched by at most this factor, as in torchvision's `RandomResizedCrop`.
const MAX_STRETCH: f32 = 4.0 / 3.0;
/// After this many crops that do not fit into the picture, its centre is taken.
const TRIES: u64 = 10;
/// Between its two sweeps, resizing holds four `f32`s for each pixel.
const BYTES_BETWEEN_SWEEPS: u64 = 16;

/// The width and the height of a picture, or of a part of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sides {
    pub width: u32,
    pub height: u32,
}

/// Which part of a picture is taken.
#[derive(Clone, Copy)]
pub(super) enum Crop {
    /// It is the largest part in the centre that has the proportions of the result.
    Centre,
    /// Its place is random, and so is its share of the picture's area, between these bounds.
    Random { shares: [f32; 2], key: Key },
}

struct Rectangle {
    left: u32,
    top: u32,
    sides: Sides,
}

impl Crop {
    /// Decodes a file, and returns this part of it, upright and resized.
    pub fn read(self, path: &Path, result: Sides) -> Result<RgbImage> {
        let picture =
            decode::read(path, &Budget { for_resizing: &|size| bytes_for(size, result) })?;
        // Turning a picture makes a copy, so it waits until the picture is small.
        let result = if swaps_sides(picture.orientation) { result.swapped() } else { result };
        let whole = Sides { width: picture.pixels.width(), height: picture.pixels.height() };
        let Rectangle { left, top, sides } = self.within(whole, result);
        let part = picture.pixels.crop_imm(left, top, sides.width, sides.height);
        let mut resized = part.resize_exact(result.width, result.height, FilterType::Triangle);
        resized.apply_orientation(picture.orientation);
        Ok(resized.into_rgb8())
    }

    fn within(self, whole: Sides, result: Sides) -> Rectangle {
        let aspect = result.width as f32 / result.height as f32;
        let Self::Random { shares, key } = self else { return centre(whole, aspect) };
        let mut tries = (0..TRIES).map(|attempt| random(whole, aspect, shares, key.child(attempt)));
        tries.find_map(|fitting| fitting).unwrap_or_else(|| centre(whole, aspect))
    }
}

impl Sides {
    fn swapped(self) -> Self {
        Self { width: self.height, height: self.width }
    }
}

fn centre(whole: Sides, aspect: f32) -> Rectangle {
    let width = ((whole.height as f32 * aspect).round() as u32).clamp(1, whole.width);
    let height = ((whole.width as f32 / aspect).round() as u32).clamp(1, whole.height);
    let left = (whole.width - width) / 2;
    let top = (whole.height - height) / 2;
    Rectangle { left, top, sides: Sides { width, height } }
}

/// Draws a rectangle of about this aspect, and returns it if it fits.
fn random(whole: Sides, aspect: f32, shares: [f32; 2], key: Key) -> Option<Rectangle> {
    let area = key.between(0, shares) * whole.width as f32 * whole.height as f32;
    let aspect = aspect * MAX_STRETCH.powf(key.between(1, [-1.0, 1.0]));
    let width = ((area * aspect).sqrt().round() as u32).max(1);
    let height = ((area / aspect).sqrt().round() as u32).max(1);
    let left = key.up_to(2, whole.width.checked_sub(width)?.into()) as u32;
    let top = key.up_to(3, whole.height.checked_sub(height)?.into()) as u32;
    Some(Rectangle { left, top, sides: Sides { width, height } })
}

fn swaps_sides(orientation: Orientation) -> bool {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
}

/// Returns the most memory that any crop takes beside a picture of this size.
fn bytes_for(size: Size, result: Sides) -> u64 {
    let longer_side = u64::from(result.width.max(result.height));
    let between_sweeps = u64::from(size.width) * longer_side * BYTES_BETWEEN_SWEEPS;
    // The result is held beside one copy, which may have three bytes where it has one.
    let resized = longer_side * longer_side * 2 * size.bytes_a_pixel.max(2);
    size.bytes() + between_sweeps + resized
}
