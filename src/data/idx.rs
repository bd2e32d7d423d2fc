//! IDX, the format of MNIST and its relatives, plain or gzipped.
//!
//! ```no_run
//! use gemmnet::data::idx;
//!
//! let images = idx::read::<u8>("train-images-idx3-ubyte.gz")?; // (60000, 28, 28)
//! let labels = idx::read::<usize>("train-labels-idx1-ubyte.gz")?; // (60000)
//! # Ok::<(), gemmnet::Error>(())
//! ```

use std::any::type_name;
use std::io::{ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use ndarray::ArrayD;

use crate::error::{Error, Result};

/// Reads an IDX file of any number type into an array of `T`, with the file's shape.
///
/// `T` is `f32`, `f64` or an integer type. A value that it cannot hold is an error; floats are
/// rounded. The contents say whether the file is gzipped, not its name.
pub fn read<T: Element>(path: impl AsRef<Path>) -> Result<ArrayD<T>> {
    let path = path.as_ref();
    let bytes = std::fs::read(path).map_err(|cause| Error::io(path, cause))?;
    parse(&bytes).map_err(|problem| Error::format(path.display(), problem))
}

/// As [`read`], for a file in memory, such as one from `include_bytes!`.
pub fn from_bytes<T: Element>(bytes: &[u8]) -> Result<ArrayD<T>> {
    parse(bytes).map_err(|problem| Error::format("IDX bytes", problem))
}

mod sealed {
    pub trait Element: Sized {
        /// Every IDX type converts to f64 exactly, so one conversion serves them all.
        fn from_f64(value: f64) -> Option<Self>;
    }
}
use sealed::Element;

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Element for $integer {
            #[inline]
            fn from_f64(value: f64) -> Option<Self> {
                // The cast saturates, and the largest 64-bit integers round up to 2⁶³ and 2⁶⁴.
                let integer = value as Self;
                (integer as f64 == value && value < Self::MAX as f64 + 1.0).then_some(integer)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl Element for f32 {
    #[inline]
    fn from_f64(value: f64) -> Option<Self> {
        Some(value as Self).filter(|rounded| rounded.is_finite() == value.is_finite())
    }
}

impl Element for f64 {
    #[inline]
    fn from_f64(value: f64) -> Option<Self> {
        Some(value)
    }
}

/// What is wrong with a file, to which the caller adds the file's name.
type Problem = String;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

fn parse<T: Element>(bytes: &[u8]) -> Result<ArrayD<T>, Problem> {
    let source: &mut dyn Read =
        if bytes.starts_with(&GZIP_MAGIC) { &mut MultiGzDecoder::new(bytes) } else { &mut &*bytes };
    let magic = read_up_to(source, 4)?;
    match magic[..] {
        [0, 0, 0x08, axes] => read_array(source, axes, u8::from_be_bytes),
        [0, 0, 0x09, axes] => read_array(source, axes, i8::from_be_bytes),
        [0, 0, 0x0b, axes] => read_array(source, axes, i16::from_be_bytes),
        [0, 0, 0x0c, axes] => read_array(source, axes, i32::from_be_bytes),
        [0, 0, 0x0d, axes] => read_array(source, axes, f32::from_be_bytes),
        [0, 0, 0x0e, axes] => read_array(source, axes, f64::from_be_bytes),
        _ => {
            let start = [magic, read_up_to(source, 28)?].concat();
            Err(format!("expected an IDX file, found {}", describe(&start)))
        }
    }
}

/// Says what a file is that starts with these bytes and is not IDX.
fn describe(start: &[u8]) -> String {
    match start {
        [] => "an empty file".to_owned(),
        [0, 0, code, _, ..] => format!("the unknown number type {code:#04x}"),
        _ if start.trim_ascii_start().starts_with(b"<") => format!(
            "an HTML or XML page, as a failed download leaves: \"{}\"",
            start.escape_ascii()
        ),
        _ => format!("one that starts with \"{}\"", start.escape_ascii()),
    }
}

/// Reads what follows the magic number: the extents, then values of `SIZE` bytes each.
fn read_array<T: Element, Stored: Into<f64>, const SIZE: usize>(
    source: &mut dyn Read,
    axes: u8,
    decode: impl Fn([u8; SIZE]) -> Stored,
) -> Result<ArrayD<T>, Problem> {
    let shape = read_shape(source, axes.into())?;
    let too_large = || format!("the header claims the shape {shape:?}, which no file can hold");
    let claimed = (shape.iter())
        .try_fold(SIZE, |bytes, &extent| bytes.checked_mul(extent))
        .ok_or_else(too_large)?;

    // Asking for one more byte finds trailing data, and makes gzip verify its checksum.
    let data = read_up_to(source, claimed.saturating_add(1))?;
    if data.len() != claimed {
        let found = if data.len() < claimed {
            format!("only {}: the file is truncated", data.len())
        } else {
            "more".to_owned()
        };
        return Err(format!(
            "expected {claimed} bytes of data for the shape {shape:?}, found {found}"
        ));
    }

    let (stored, _) = data.as_chunks::<SIZE>();
    let mut values = Vec::with_capacity(stored.len());
    for (at, &bytes) in stored.iter().enumerate() {
        let value: f64 = decode(bytes).into();
        values.push(T::from_f64(value).ok_or_else(|| {
            let width: usize = shape.iter().skip(1).product();
            let row = at / width;
            let column = at % width;
            let wanted = type_name::<T>();
            format!(
                "row {row}, column {column}: expected a value that fits {wanted}, found {value}"
            )
        })?);
    }
    ArrayD::from_shape_vec(&shape[..], values).map_err(|_| too_large())
}

fn read_shape(source: &mut dyn Read, axes: usize) -> Result<Vec<usize>, Problem> {
    let header = read_up_to(source, 4 * axes)?;
    let (extents, _) = header.as_chunks();
    if extents.len() < axes {
        return Err(format!(
            "expected {axes} extents in the header, found {}: the file is truncated",
            extents.len()
        ));
    }
    let extent = |&bytes| u32::from_be_bytes(bytes) as usize;
    Ok(extents.iter().map(extent).collect())
}

/// The buffer grows with what is really there, so a header's claim allocates nothing.
fn read_up_to(source: &mut dyn Read, limit: usize) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    match source.take(limit as u64).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
            Err("the gzip stream ends early: the file is truncated".to_owned())
        }
        Err(cause) => Err(format!("the gzip stream cannot be unpacked: {cause}")),
    }
}
