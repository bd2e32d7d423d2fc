//! Decodes a file in any of the common formats, within a limit on all the memory that it takes.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use super::jpeg;
use super::picture::{Budget, Picture, Problem, Size};
use crate::error::{Error, Result};

const FORMATS: &str = "BMP, GIF, TIFF, WebP, PNG or JPEG";
/// The WebP decoder takes no limit. An animation is its worst case, with a canvas, a frame, the
/// frame's planes and its alpha.
const WEBP_BYTES_A_PIXEL: u64 = 15;

/// Opens and decodes a file.
pub fn read(path: &Path, budget: &Budget<'_>) -> Result<Picture> {
    let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
    decode(BufReader::new(file), path.display(), budget)
}

/// Decodes a file, whose content tells its format. An animation gives its first frame.
pub fn decode(
    file: impl BufRead + Seek,
    name: impl Display,
    budget: &Budget<'_>,
) -> Result<Picture> {
    decode_any_format(file, budget).map_err(|problem| {
        Error::format(name, format_args!("it cannot be read as a {FORMATS} picture: {problem}"))
    })
}

fn decode_any_format(
    mut file: impl BufRead + Seek,
    budget: &Budget<'_>,
) -> Result<Picture, Problem> {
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
