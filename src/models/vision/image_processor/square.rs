//! Makes the square that a model takes from a picture of any size.

use image::imageops::FilterType;
use image::{DynamicImage, RgbImage};

use crate::data::pictures::{Picture, Size};

/// A picture that is longer than this for its breadth loses its ends before it is resized.
const MAX_ASPECT: u32 = 16;
/// Between its two passes, resizing holds four `f32`s for each pixel.
const BYTES_BETWEEN_PASSES: u64 = 16;

/// A square is cut from the centre of a resized picture. Sizes and offsets are rounded as
/// torchvision rounds them.
#[derive(Clone, Debug)]
pub struct Square {
    pub side: u32,
    /// A picture's shorter side is resized to this length.
    pub resized: u32,
    pub filter: FilterType,
}

impl Square {
    /// Turning a picture and changing its colours each make a copy, so they wait until it is small.
    pub fn of(&self, picture: Picture) -> RgbImage {
        let mut pixels = picture.pixels;
        let (width, height) = without_ends(pixels.width(), pixels.height());
        pixels = centre(pixels, width, height);
        let (width, height) = self.resized_sides(width, height);
        pixels = pixels.resize_exact(width, height, self.filter);
        pixels.apply_orientation(picture.orientation);
        centre(pixels, self.side, self.side).into_rgb8()
    }

    /// Returns the most memory that [`of`](Self::of) takes beside a picture of this size.
    pub fn bytes_for(&self, size: Size) -> u64 {
        let (width, height) = without_ends(size.width, size.height);
        let kept = Size { width, height, ..size };
        let copy = if kept.pixels() < size.pixels() { kept.bytes() } else { 0 };
        let (width, height) = self.resized_sides(width, height);
        let between_passes = u64::from(kept.width) * u64::from(height) * BYTES_BETWEEN_PASSES;
        // The resized picture is held beside one copy, which may have three bytes where it has one.
        let resized = Size { width, height, bytes_a_pixel: 2 * size.bytes_a_pixel.max(2) };
        copy + between_passes + resized.bytes()
    }

    fn resized_sides(&self, width: u32, height: u32) -> (u32, u32) {
        let shorter = u64::from(width.min(height));
        let scaled = |side| (u64::from(self.resized) * u64::from(side) / shorter) as u32;
        (scaled(width), scaled(height))
    }
}

fn without_ends(width: u32, height: u32) -> (u32, u32) {
    let longest = width.min(height).saturating_mul(MAX_ASPECT);
    (width.min(longest), height.min(longest))
}

fn centre(picture: DynamicImage, width: u32, height: u32) -> DynamicImage {
    if picture.width() == width && picture.height() == height {
        return picture;
    }
    let margin = |spare: u32| (f64::from(spare) / 2.0).round_ties_even() as u32;
    let left = margin(picture.width() - width);
    let top = margin(picture.height() - height);
    picture.crop_imm(left, top, width, height)
}
