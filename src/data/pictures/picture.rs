//! A decoded picture, and the limit on the memory that it takes.

use image::DynamicImage;
use image::metadata::Orientation;

/// Decoding and resizing one picture may take this much memory in all.
pub const MAX_BYTES: u64 = 512 << 20;
/// A decoder has at most this many rows in progress.
const WORKING_ROWS: u64 = 128;

/// A problem is the cause of a refusal, without the name of the file.
pub type Problem = Box<dyn std::error::Error>;

/// A picture has its pixels as they were stored, and the turn that makes them upright.
pub struct Picture {
    pub pixels: DynamicImage,
    pub orientation: Orientation,
}

/// A size is what a file's header says of its pixels.
#[derive(Clone, Copy)]
pub struct Size {
    pub width: u32,
    pub height: u32,
    pub bytes_a_pixel: u64,
}

impl Size {
    pub fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub fn bytes(self) -> u64 {
        self.pixels().saturating_mul(self.bytes_a_pixel)
    }
}

/// A budget knows how much memory the work after decoding takes, for a picture of any size.
pub struct Budget<'a> {
    pub for_resizing: &'a dyn Fn(Size) -> u64,
}

impl Budget<'_> {
    /// Returns the bytes that are spare while a decoder holds these bytes of its own beside the
    /// pixels, or refuses the picture.
    pub fn admit(&self, size: Size, decoders_own: u64) -> Result<u64, Problem> {
        let Size { width, height, bytes_a_pixel } = size;
        if size.pixels() == 0 {
            return Err("it has no pixels".into());
        }
        let too_large = || {
            let limit = MAX_BYTES >> 20;
            format!("its {width} × {height} pixels would take more than the limit of {limit} MiB")
        };
        let beside_pixels = MAX_BYTES.checked_sub(size.bytes()).ok_or_else(too_large)?;
        if (self.for_resizing)(size) > beside_pixels {
            return Err(too_large().into());
        }
        let rows = WORKING_ROWS * u64::from(width) * bytes_a_pixel;
        let spare = beside_pixels.checked_sub(decoders_own.saturating_add(rows));
        Ok(spare.ok_or_else(too_large)?)
    }
}
