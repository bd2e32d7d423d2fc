//! The header of a `.npy` file: a magic string, a version, a length and a Python dictionary.

use std::io::{self, Read};

use super::number::NumberType;

const MAGIC: &[u8] = b"\x93NUMPY";
/// A longer dictionary is refused unread. NumPy itself stops at 10,000 bytes by default.
const MAX_DICTIONARY_BYTES: u32 = 1 << 20;

/// What a header says of the values that follow it.
pub(super) struct Header {
    pub number_type: NumberType,
    pub shape: Vec<usize>,
    pub is_fortran: bool,
}

/// The reasons why bytes cannot be read as an array of numbers.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is a .npz archive; use `Npy::read_npz`")]
    Archive,
    #[error("not a readable .npy file: it does not start with NumPy's magic string")]
    NoMagic,
    #[error("not a readable .npy file: {0}")]
    BadHeader(String),
    #[error(
        "its type {0}, not a float, an integer or a boolean; \
         save a plain array, as `astype('float32')` makes"
    )]
    NotNumbers(String),
    #[error(
        "its {bytes} bytes of data do not make the shape {shape:?} of {size}-byte values; \
         the file is cut short or damaged"
    )]
    WrongSize { bytes: u64, shape: Vec<usize>, size: usize },
}

impl Header {
    /// Reads the header, and leaves `file` at the first value.
    pub fn read(file: &mut impl Read) -> Result<Self, Problem> {
        match read_up_to(file, MAGIC.len() as u32)?.as_slice() {
            MAGIC => {}
            [b'P', b'K', ..] => return Err(Problem::Archive),
            _ => return Err(Problem::NoMagic),
        }
        let length_bytes = match read_exactly(file, 2)?[..] {
            [1, 0] => 2,
            [2 | 3, 0] => 4,
            ref other => {
                return Err(Problem::BadHeader(format!(
                    "{}.{} is no known version",
                    other[0], other[1]
                )));
            }
        };
        let little_endian = read_exactly(file, length_bytes)?;
        let length = little_endian.iter().rfold(0, |high, &byte| high << 8 | u32::from(byte));
        if length > MAX_DICTIONARY_BYTES {
            return Err(Problem::BadHeader(format!(
                "its header claims {length} bytes, and the limit is {MAX_DICTIONARY_BYTES}"
            )));
        }
        Parser { rest: &String::from_utf8_lossy(&read_exactly(file, length)?) }.dictionary()
    }

    /// Checks that the values take exactly this many bytes.
    pub fn check_size(&self, bytes: u64) -> Result<(), Problem> {
        let shape = &self.shape;
        let size = self.number_type.size;
        // ndarray also needs the extents beside a zero to have a product that it can index.
        let span = shape.iter().try_fold(size, |span, &extent| span.checked_mul(extent.max(1)));
        let span = span.filter(|&span| isize::try_from(span).is_ok());
        if span.map(|span| if shape.contains(&0) { 0 } else { span as u64 }) == Some(bytes) {
            Ok(())
        } else {
            Err(Problem::WrongSize { bytes, shape: shape.clone(), size })
        }
    }

    /// Returns the number of values in a row. The size must have been checked.
    pub fn row_width(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// Tells whether each row's values lie together and in order.
    pub fn is_row_major(&self) -> bool {
        let long_axes = self.shape.iter().filter(|&&extent| extent > 1).count();
        !self.is_fortran || long_axes <= 1 || self.shape.contains(&0)
    }
}

/// Reads into a buffer that grows with the bytes that are there, not with the number claimed.
fn read_up_to(file: &mut impl Read, count: u32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(count.into()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_exactly(file: &mut impl Read, count: u32) -> Result<Vec<u8>, Problem> {
    Some(read_up_to(file, count)?)
        .filter(|bytes| bytes.len() == count as usize)
        .ok_or_else(|| Problem::BadHeader("its header is cut short".to_owned()))
}

/// Reads text such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn dictionary(mut self) -> Result<Header, Problem> {
        let mut number_type = None;
        let mut is_fortran = None;
        let mut shape = None;
        self.sequence(["{", "}"], |parser| {
            let key = parser.string()?;
            parser.require(":")?;
            match key {
                "descr" => number_type = Some(parser.number_type()?),
                "fortran_order" => is_fortran = Some(parser.boolean()?),
                "shape" => shape = Some(parser.shape()?),
                _ => return Err(Problem::BadHeader(format!("its header has the key {key:.40?}"))),
            }
            Ok(())
        })?;
        if !self.rest.trim().is_empty() {
            return Err(self.expected("the end"));
        }
        let missing = |key| Problem::BadHeader(format!("its header lacks `{key}`"));
        Ok(Header {
            number_type: number_type.ok_or_else(|| missing("descr"))?,
            is_fortran: is_fortran.ok_or_else(|| missing("fortran_order"))?,
            shape: shape.ok_or_else(|| missing("shape"))?,
        })
    }

    fn number_type(&mut self) -> Result<NumberType, Problem> {
        if self.accept("[") {
            return Err(Problem::NotNumbers("has named fields".to_owned()));
        }
        let name = self.string()?;
        NumberType::named(name).ok_or_else(|| Problem::NotNumbers(format!("is '{name:.40}'")))
    }

    fn boolean(&mut self) -> Result<bool, Problem> {
        if self.accept("True") { Ok(true) } else { self.require("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Vec<usize>, Problem> {
        let mut shape = Vec::new();
        self.sequence(["(", ")"], |parser| {
            let text = parser.rest.trim_start();
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &text[..text.len() - rest.len()];
            shape.push(digits.parse().map_err(|_| parser.expected("an axis's length"))?);
            // Python 2 wrote a long integer as `3L`.
            parser.rest = rest.strip_prefix('L').unwrap_or(rest);
            Ok(())
        })?;
        Ok(shape)
    }

    fn string(&mut self) -> Result<&'a str, Problem> {
        // Python 2 wrote a Unicode string as `u'text'`.
        self.accept("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.accept(quote));
        let parts = quote.and_then(|quote| self.rest.split_once(quote));
        let (text, rest) = parts.ok_or_else(|| self.expected("a string"))?;
        self.rest = rest;
        Ok(text)
    }

    /// Reads items between brackets, with commas between them and perhaps after the last.
    fn sequence(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        self.require(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.require(close);
            }
        }
        Ok(())
    }

    /// Passes over `token` if it comes next, and says whether it did.
    fn accept(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: &str) -> Result<(), Problem> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Problem {
        let found: String = self.rest.trim().chars().take(20).collect();
        Problem::BadHeader(format!("expected {what} in its header, found {found:?}"))
    }
}
