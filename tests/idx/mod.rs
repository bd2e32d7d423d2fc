//! The IDX reader.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use gemmnet::Error;
use gemmnet::data::idx;
use gemmnet::ndarray::array;

fn file(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0, 0, code, shape.len() as u8];
    bytes.extend(shape.iter().flat_map(|extent| extent.to_be_bytes()));
    bytes.extend(data);
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], words: &str) {
    let error = idx::from_bytes::<u8>(bytes).unwrap_err();
    assert!(matches!(error, Error::Format { .. }), "{error:?}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn every_number_type_is_big_endian() {
    let cases: [(u8, &[u8], f64); 6] = [
        (0x08, &[0xfe], 254.0),
        (0x09, &[0xfe], -2.0),
        (0x0b, &[0xfe, 0x01], -511.0),
        (0x0c, &[0x01, 0, 0, 0x01], 16_777_217.0),
        (0x0d, &[0xbf, 0xc0, 0, 0], -1.5),
        (0x0e, &[0x3f, 0xb9, 0x99, 0x99, 0x99, 0x99, 0x99, 0x9a], 0.1),
    ];
    for (code, data, value) in cases {
        let bytes = file(code, &[1], data);
        assert_eq!(idx::from_bytes::<f64>(&bytes).unwrap()[0], value);
        assert_eq!(idx::from_bytes::<f32>(&bytes).unwrap()[0], value as f32);
    }
}

#[test]
fn contents_decide_whether_a_file_is_gzipped() {
    let folder = tempfile::tempdir().unwrap();
    let plain = file(0x08, &[2, 1, 3], &[1, 2, 3, 4, 5, 255]);
    let in_two_members = [gzip(&plain[..9]), gzip(&plain[9..])].concat();
    for bytes in [gzip(&plain), in_two_members, plain] {
        for name in ["images", "images.gz"] {
            let path = folder.path().join(name);
            std::fs::write(&path, &bytes).unwrap();
            let expected = array![[[1, 2, 3]], [[4, 5, 255]]].into_dyn();
            assert_eq!(idx::read::<usize>(&path).unwrap(), expected);
        }
    }
}

#[test]
fn a_file_of_no_rows_keeps_its_shape() {
    let images = idx::from_bytes::<u8>(&file(0x08, &[0, 28, 28], &[])).unwrap();
    assert_eq!(images.shape(), [0, 28, 28]);
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let shorts = file(0x0b, &[2, 2], &[0, 1, 0, 2, 1, 0, 0, 4]);
    assert_refused(&shorts, "row 1, column 0: expected a value that fits u8, found 256");
    let double = |value: f64| file(0x0e, &[1], &value.to_be_bytes());
    for value in [-1.0, 0.5, f64::NAN, 2_f64.powi(64)] {
        assert!(idx::from_bytes::<u64>(&double(value)).is_err(), "{value}");
    }
    assert!(idx::from_bytes::<f32>(&double(1e300)).is_err());
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let plain = file(0x08, &[3, 4], &[7; 12]);
    for bytes in [gzip(&plain), plain] {
        (0..4).for_each(|length| assert_refused(&bytes[..length], ""));
        (4..bytes.len()).for_each(|length| assert_refused(&bytes[..length], "truncated"));
    }
}

#[test]
fn a_header_that_disagrees_with_the_data_is_refused() {
    let terabyte = file(0x08, &[1_000_000, 1_000_000], &[0; 5]);
    assert_refused(&terabyte, "[1000000, 1000000], found only 5");
    assert_refused(&gzip(&terabyte), "found only 5");
    assert_refused(&file(0x0e, &[u32::MAX; 3], &[]), "no file can hold");
    let empty_but_vast = [0, u32::MAX, u32::MAX, u32::MAX];
    assert_refused(&file(0x08, &empty_but_vast, &[]), "no file can hold");
    assert_refused(&file(0x08, &[2], &[0; 3]), "found more");
    assert_refused(&file(0x0a, &[1], &[0]), "unknown number type 0x0a");
}

#[test]
fn a_wrong_checksum_is_refused() {
    let mut bytes = gzip(&file(0x08, &[2], &[1, 2]));
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    assert_refused(&bytes, "checksum");
}

#[test]
fn errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("labels.gz");
    let missing = idx::read::<u8>(&path).unwrap_err();
    assert!(matches!(missing, Error::Io { .. }), "{missing:?}");

    std::fs::write(&path, "\n<!DOCTYPE html><title>403 Forbidden</title>").unwrap();
    let message = idx::read::<u8>(&path).unwrap_err().to_string();
    let words = "labels.gz: expected an IDX file, found an HTML";
    assert!(message.contains(words), "{message}");
}
