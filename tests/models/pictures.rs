//! Pictures, against timm's transform for evaluation.

use std::fs;
use std::io::Cursor;

use gemmnet::Network;
use gemmnet::data::Pixels;
use gemmnet::layer::{Layer, Scale};
use gemmnet::models::ImageProcessor;
use gemmnet::ndarray::{Array4, Axis};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, GrayImage, ImageEncoder, ImageFormat, Luma, Rgb, RgbImage};
use serde_json::json;

use crate::common::{assert_close, assert_refused};
use crate::expected::Expected;
use crate::folders::{fixture, with_settings};
use crate::tiny::load;

/// One of a byte's 255 steps is at most this after ImageNet's normalisation.
const LEVEL: f32 = 1.0 / 255.0 / 0.224;

const LOSSLESS: [ImageFormat; 5] =
    [ImageFormat::Bmp, ImageFormat::Gif, ImageFormat::Png, ImageFormat::Tiff, ImageFormat::WebP];
/// This marker ends a JPEG file.
const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];

fn processor() -> ImageProcessor {
    ImageProcessor::load(fixture("resnet-basic")).unwrap()
}

fn encoded(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn png(picture: impl Into<DynamicImage>) -> Vec<u8> {
    encoded(picture, ImageFormat::Png)
}

/// Returns a small picture with few enough colours for a GIF.
fn pattern() -> RgbImage {
    let level = |step: u32| (step % 6 * 50) as u8;
    RgbImage::from_fn(40, 24, |x, y| Rgb([level(x), level(y), level(x * y)]))
}

/// Returns EXIF data whose one entry, with the tag 0x0112, is this orientation.
fn exif(orientation: u8) -> Vec<u8> {
    let start = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&start[..], &[orientation], &[0; 6]].concat()
}

fn pixels(file: &[u8]) -> Array4<f32> {
    values(&processor().decode(&[file]).unwrap())
}

/// Returns what a network sees of some pictures.
pub fn values(pictures: &Pixels<Array4<u8>>) -> Array4<f32> {
    Scale::new(1.0).apply(&[pictures]).unwrap().into_dimensionality().unwrap()
}

/// The cat must have Python's pixels, and its likeliest class.
pub fn check_cat(processor: &ImageProcessor, net: &Network, expected: &Expected) {
    let pictures = processor.read(&[fixture("cat.png")]).unwrap();
    let error = expected.distance("cat/pixel_values", &values(&pictures));
    assert!(error < 1e-6, "off by {} levels", error / LEVEL);
    assert_eq!(net.predict_classes(&pictures).unwrap()[0], expected.numbers("cat/classes")[0]);
}

#[test]
fn a_picture_is_resized_cropped_and_normalised_as_timm_does() {
    check_cat(&processor(), &load("resnet-basic"), &Expected::of("resnet-basic"));
}

#[test]
fn grey_and_very_long_pictures_give_their_centre_in_colour() {
    let middle = |x, _| Luma([if (20_000..40_000).contains(&x) { 255 } else { 0 }]);
    let found = pixels(&png(GrayImage::from_fn(60_000, 1, middle)));
    let white = [(1.0 - 0.485) / 0.229, (1.0 - 0.456) / 0.224, (1.0 - 0.406) / 0.225];
    let expected = Array4::from_shape_fn((1, 3, 48, 48), |(_, colour, ..)| white[colour]);
    assert_close("white", &found, &expected, 1e-6);
}

#[test]
fn a_photograph_is_turned_as_its_exif_data_says() {
    let cat = image::open(fixture("cat.png")).unwrap();
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut file, 98);
    // Orientation 6 is a quarter turn clockwise.
    encoder.set_exif_metadata(exif(6)).unwrap();
    cat.rotate270().write_with_encoder(encoder).unwrap();
    let difference = (pixels(&file) - pixels(&png(cat))).abs().mean().unwrap();
    assert!(difference < LEVEL, "off by {} levels", difference / LEVEL);
}

#[test]
fn every_orientation_gives_the_upright_picture() {
    let upright = DynamicImage::from(pattern());
    for (orientation, stored) in [
        (2, upright.fliph()),
        (3, upright.rotate180()),
        (4, upright.flipv()),
        (5, upright.rotate90().fliph()),
        (6, upright.rotate270()),
        (7, upright.rotate270().fliph()),
        (8, upright.rotate90()),
    ] {
        let mut file = Vec::new();
        let mut encoder = PngEncoder::new(&mut file);
        encoder.set_exif_metadata(exif(orientation)).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        assert!(pixels(&file) == pixels(&png(pattern())), "orientation {orientation}");
    }
}

#[test]
fn pictures_keep_their_order() {
    let files = [fs::read(fixture("cat.png")).unwrap(), png(GrayImage::new(9, 9))];
    let both = values(&processor().decode(&files).unwrap());
    for (file, found) in files.iter().zip(both.axis_chunks_iter(Axis(0), 1)) {
        assert_eq!(found, pixels(file));
    }
}

#[test]
fn a_picture_that_cannot_be_read_is_named() {
    let (cat, processor) = (fs::read(fixture("cat.png")).unwrap(), processor());
    assert_refused(processor.read(&[fixture("texts.json")]), &["texts.json", "PNG or JPEG"]);
    assert_refused(processor.read(&[fixture("absent.png")]), &["absent.png"]);
    assert_refused(processor.decode(&[&cat, &cat[..9000]]), &["picture 1", "cannot be read"]);
    assert_refused(processor.decode(&[b""]), &["picture 0", "cannot be read"]);

    let mut huge = cat;
    huge[16..24].copy_from_slice([60_000_u32.to_be_bytes(); 2].as_flattened());
    let checksum = crc32fast::hash(&huge[12..29]);
    huge[29..33].copy_from_slice(&checksum.to_be_bytes());
    assert_refused(processor.decode(&[huge]), &["picture 0", "limit"]);
}

#[test]
fn every_common_format_is_read_under_the_name_of_a_jpeg() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture.jpg");
    for format in LOSSLESS {
        fs::write(&path, encoded(pattern(), format)).unwrap();
        let found = values(&processor().read(&[&path]).unwrap());
        assert_eq!(found, pixels(&png(pattern())), "{format:?}");
    }
}

#[test]
fn a_picture_that_is_cut_short_is_refused_unless_no_pixel_is_lost() {
    let processor = processor();
    for format in LOSSLESS.into_iter().chain([ImageFormat::Jpeg]) {
        let file = encoded(pattern(), format);
        let whole = pixels(&file);
        for length in 0..file.len() {
            if let Ok(found) = processor.decode(&[&file[..length]]) {
                assert!(values(&found) == whole, "{format:?}: {length} of {} bytes", file.len());
            }
        }
    }
}

#[test]
fn a_jpeg_that_lacks_rows_is_refused_even_if_it_ends_properly() {
    let file = encoded(pattern(), ImageFormat::Jpeg);
    let start = &file[..file.len() - 200];
    assert_refused(processor().decode(&[start]), &["picture 0", "cut short"]);
    let closed = [start, &END_OF_IMAGE].concat();
    assert_refused(processor().decode(&[closed]), &["picture 0", "cut short"]);
}

#[test]
fn spare_bytes_in_a_jpeg_do_no_harm() {
    let file = encoded(pattern(), ImageFormat::Jpeg);
    let first_table = file.windows(2).position(|marker| marker == [0xFF, 0xDB]).unwrap();
    for place in [first_table, file.len() - END_OF_IMAGE.len(), file.len()] {
        let padded = [&file[..place], &[0; 40], &file[place..]].concat();
        assert!(pixels(&padded) == pixels(&file), "at {place} of {}", file.len());
    }
}

#[test]
fn a_setting_that_is_not_implemented_is_refused() {
    for (key, value) in [
        ("crop_mode", json!("squash")),
        ("interpolation", json!("box")),
        ("input_size", json!([3, 100_000, 100_000])),
        ("std", json!([1, 0, 1])),
    ] {
        let mut settings = json!({"input_size": [3, 48, 48]});
        settings[key] = value;
        let folder = with_settings("resnet-basic", json!({"pretrained_cfg": settings}));
        assert_refused(ImageProcessor::load(folder), &["config.json", key]);
    }
}
