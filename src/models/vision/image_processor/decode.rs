//! Decodes a file in any of the common formats, within a limit on all the memory that it takes.

use std::io::{BufRead, Seek};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::jpeg;

/// Decoding and resizing one picture may take this much memory in all.
pub const MAX_BYTES: u64 = 512 << 20;
/// A decoder has at most this many rows in progress.
const WORKING_ROWS: u64 = 128;
/// The WebP decoder takes no limit. An animation is its worst case, with a canvas, a frame, the
/// frame's planes and its alpha.
const WEBP_BYTES_A_PIXEL: u64 = 15;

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

/// Decodes a file, whose content tells its format. An animation gives its first frame.
pub fn decode(mut file: impl BufRead + Seek, budget: &Budget<'_>) -> Result<Picture, Problem> {
    let reader = ImageReader::new(&mut file).with_guessed_format()?;
    let format = reader.format().ok_or("it starts as none of them does")?;
    if format == ImageFormat::Jpeg {
        return jpeg::decode(file, budget);
    }
    let size = size_of(&reader.into_decoder()?);
    let decoders_own = match format {
        ImageFormat::WebP => size.pixels().saturating_mul(WEBP_BYTES_A_PIXEL),
        _ => 0,
    };
    let mut limits = Limits::default();
    // The other decoders count only their largest buffers against a limit, so they get half.
    limits.max_alloc = Some(budget.admit(size, decoders_own)? / 2);

    // The PNG decoder takes its limit before it reads the header.
    file.rewind()?;
    let mut reader = ImageReader::with_format(file, format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let orientation = decoder.orientation()?;
    Ok(Picture { pixels: DynamicImage::from_decoder(decoder)?, orientation })
}

fn size_of(decoder: &impl ImageDecoder) -> Size {
    let (width, height) = decoder.dimensions();
    Size { width, height, bytes_a_pixel: decoder.color_type().bytes_per_pixel().into() }
}
