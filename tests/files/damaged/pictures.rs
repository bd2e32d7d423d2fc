//! Small files that hold, or claim to hold, huge pictures.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gemmnet::models::ImageProcessor;
use image::{ImageFormat, RgbImage};
use serde_json::json;

use crate::child;
use crate::networks::assert_refused;

const LIMIT_IN_MEGABYTES: usize = 512;

/// Returns a processor for squares of this side, with the filter that takes the least time.
fn processor(folder: &Path, side: u32) -> ImageProcessor {
    let settings = json!({"input_size": [3, side, side], "interpolation": "nearest"});
    let config = json!({"architecture": "resnet18", "pretrained_cfg": settings});
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    ImageProcessor::load(folder).unwrap()
}

/// Returns a whole PNG file of a black picture, with one bit for each pixel.
fn black_png(width: u32, height: u32) -> Vec<u8> {
    let mut rows = ZlibEncoder::new(Vec::new(), Compression::fast());
    // A row starts with the byte that names its filter.
    let row = vec![0; 1 + width.div_ceil(8) as usize];
    for _ in 0..height {
        rows.write_all(&row).unwrap();
    }
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &[1, 0, 0, 0, 0]].concat();
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    for (kind, data) in [(b"IHDR", header), (b"IDAT", rows.finish().unwrap()), (b"IEND", vec![])] {
        let chunk = [&kind[..], &data].concat();
        file.extend((data.len() as u32).to_be_bytes());
        file.extend(&chunk);
        file.extend(crc32fast::hash(&chunk).to_be_bytes());
    }
    file
}

fn small_picture(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::new(8, 8).write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// Returns a progressive JPEG's claim to a square of this side.
fn progressive_jpeg(side: u16) -> Vec<u8> {
    let mut file = small_picture(ImageFormat::Jpeg);
    let frame = file.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    file[frame + 1] = 0xC2;
    file[frame + 5..][..4].copy_from_slice([side.to_be_bytes(); 2].as_flattened());
    // The first scan of a progressive file ends at coefficient 0.
    let scan = file.windows(2).position(|marker| marker == [0xFF, 0xDA]).unwrap();
    file[scan + 12] = 0;
    file
}

/// Returns a lossless WebP's claim to a square of this side.
fn webp(side: u32) -> Vec<u8> {
    let mut file = small_picture(ImageFormat::WebP);
    let sides = (side - 1) | ((side - 1) << 14);
    file[21..25].copy_from_slice(&sides.to_le_bytes());
    file
}

#[test]
fn a_picture_whose_pixels_fit_but_whose_work_does_not_is_refused() {
    child::within_memory(4, |folder| {
        for file in [black_png(23_150, 23_150), progressive_jpeg(12_000), webp(12_000)] {
            assert_refused(processor(folder, 224).decode(&[file]), &["picture 0", "limit"]);
        }
    });
}

#[test]
fn a_picture_that_is_resized_past_the_limit_is_refused() {
    child::within_memory(64, |folder| {
        let large = black_png(17_000, 17_000);
        assert_refused(processor(folder, 4096).decode(&[large]), &["picture 0", "limit"]);
    });
}

#[test]
fn a_large_picture_is_read_within_the_limit() {
    child::within_memory(LIMIT_IN_MEGABYTES, |folder| {
        processor(folder, 224).decode(&[black_png(12_000, 12_000)]).unwrap();
    });
}
