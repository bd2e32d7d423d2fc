//! The `image` crate fills the lost part of a JPEG with grey, and has no setting against that. So
//! this calls the decoder that it uses directly.

use std::io::{Cursor, Read, Seek, SeekFrom};

use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, RgbImage};
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{ImageInfo, JpegDecoder};

use super::picture::{Budget, MAX_BYTES, Picture, Problem, Size};

const START_OF_SCAN: [u8; 2] = [0xFF, 0xDA];
/// A block of 64 coefficients takes two bytes for each, and eight more for a mask.
const BYTES_A_BLOCK: u64 = 136;
/// A file's metadata is held in the file's bytes, by the decoder, and in the decoder's report.
const COPIES_OF_HEADERS: u64 = 3;

/// This is what a file says before its first pixels.
struct Headers {
    info: ImageInfo,
    bytes: usize,
}

pub fn decode(mut file: impl Read + Seek, budget: &Budget<'_>) -> Result<Picture, Problem> {
    let length = file.seek(SeekFrom::End(0))?;
    if length > MAX_BYTES / COPIES_OF_HEADERS {
        return Err(format!("its {length} bytes are more than the limit for a JPEG file").into());
    }
    let mut bytes = vec![0; length as usize];
    file.rewind()?;
    file.read_exact(&mut bytes)?;

    let headers = Headers::read(&bytes)?;
    let is_grey = headers.info.components == 1;
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    let size = Size {
        width: headers.info.width.into(),
        height: headers.info.height.into(),
        bytes_a_pixel: colours.num_components() as u64,
    };
    let metadata = (COPIES_OF_HEADERS - 1) * headers.bytes as u64;
    budget.admit(size, length + metadata + headers.coefficient_bytes(&bytes, size))?;

    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&bytes), lenient());
    decoder.decode_headers().map_err(damaged)?;
    // Spare bytes between the headers are common and lose nothing, so only the pixels are strict.
    decoder.set_options(lenient().set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let values = decoder.decode().map_err(damaged)?;
    let pixels = match is_grey {
        true => GrayImage::from_raw(size.width, size.height, values).map(DynamicImage::from),
        false => RgbImage::from_raw(size.width, size.height, values).map(DynamicImage::from),
    };
    let orientation = headers.info.exif_data.as_deref().and_then(Orientation::from_exif_chunk);
    Ok(Picture {
        pixels: pixels.ok_or("it has fewer pixels than its header says")?,
        orientation: orientation.unwrap_or(Orientation::NoTransforms),
    })
}

impl Headers {
    fn read(file: &[u8]) -> Result<Self, Problem> {
        let mut cursor = Cursor::new(file);
        let mut decoder = JpegDecoder::new_with_options(&mut cursor, lenient());
        decoder.decode_headers().map_err(damaged)?;
        let info = decoder.info().ok_or("its headers do not fit in memory")?;
        drop(decoder);
        Ok(Self { info, bytes: cursor.position() as usize })
    }

    /// Returns the memory for the coefficients, which are all kept unless one scan has every bit of
    /// every component.
    fn coefficient_bytes(&self, file: &[u8], size: Size) -> u64 {
        // The last header is that of the first scan, with eight bytes and two for each component.
        let full_scan_header = 8 + 2 * usize::from(self.info.components);
        let start = self.bytes.saturating_sub(full_scan_header);
        let has_every_component = file[start..].starts_with(&START_OF_SCAN);
        if has_every_component && !self.info.sof.is_progressive() {
            return 0;
        }
        let blocks = u64::from(size.width.div_ceil(8)) * u64::from(size.height.div_ceil(8));
        blocks * u64::from(self.info.components) * BYTES_A_BLOCK
    }
}

/// The budget limits the size, and so the decoder need not.
fn lenient() -> DecoderOptions {
    let options = DecoderOptions::default().set_strict_mode(false);
    options.set_max_width(usize::MAX).set_max_height(usize::MAX)
}

fn damaged(cause: DecodeErrors) -> Problem {
    format!("the JPEG is cut short or damaged: {}", cause.to_string().trim_end()).into()
}
