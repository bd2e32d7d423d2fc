//! Makes the pixels that a model takes from a picture of any size.

use super::filter::{Axis, Blend, Blends, Filter, Library};
use super::upright::{COLOURS, Sides, Upright};
use crate::data::pictures::{Picture, Size};
use crate::error::Result;
use crate::models::files::config::Config;

/// The longest side that a configuration may ask for.
pub const MAX_SIDE: usize = 4096;
/// The weights of both axes and one row of colours take at most this much for each pixel along the
/// part of a picture that is kept.
const BYTES_A_SOURCE_PIXEL: u64 = 128;
/// The result is summed up in an `i32` for each colour, beside its bytes.
const BYTES_A_KEPT_PIXEL: u64 = 15;

#[derive(Clone, Copy, Debug)]
pub enum Resize {
    /// The shorter side gets this length, and the picture keeps its proportions.
    ShorterSide(usize),
    /// The picture is stretched to these sides.
    Exactly(Sides),
}

impl Resize {
    /// Reads `crop_pct`, which is the share of the resized shorter side that a square keeps.
    pub fn before_crop(settings: &Config, side: usize) -> Result<Self> {
        let is_share = |share: &f64| (0.25..=1.0).contains(share);
        let share = settings.checked("crop_pct", 0.875, "from 0.25 to 1", is_share)?;
        Ok(Self::ShorterSide((side as f64 / share) as usize))
    }

    /// Returns the sides that every resized picture has at least.
    pub fn least(self) -> Sides {
        match self {
            Self::ShorterSide(side) => Sides::square(side),
            Self::Exactly(sides) => sides,
        }
    }

    fn of(self, source: Sides) -> Sides {
        let Self::ShorterSide(shorter) = self else { return self.least() };
        let scaled = |side| shorter * side / source.height.min(source.width);
        Sides { height: scaled(source.height), width: scaled(source.width) }
    }
}

/// A picture is resized, and its centre is kept.
#[derive(Clone, Debug)]
pub struct Framing {
    pub resize: Resize,
    /// These are no longer than the least sides of a resized picture.
    pub kept: Sides,
    pub filter: Filter,
    pub library: Library,
}

impl Framing {
    /// Appends the kept pixels, one colour after another.
    ///
    /// Rows are resized first and rounded to bytes, as in Python. Only what is kept is computed.
    pub fn append(&self, picture: &Picture, planes: &mut Vec<u8>) {
        let source = Upright::new(picture);
        let resized = self.resize.of(source.sides);
        let blends = |side: fn(Sides) -> usize| {
            Axis { source: side(source.sides), resized: side(resized), kept: side(self.kept) }
                .blends(self.filter, self.library)
        };
        let across = blends(|sides| sides.width);
        let down = blends(|sides| sides.height);

        let columns = across.span();
        let mut source_row = vec![[0; COLOURS]; columns.len()];
        let mut resized_row = vec![[0; COLOURS]; self.kept.width];
        let row_len = self.kept.width * COLOURS;
        let mut sums = vec![0; self.kept.height * row_len];
        for row in down.span() {
            let weight_in =
                |blend: &Blend| blend.weights.get(row.checked_sub(blend.start)?).copied();
            let readers = down.each.iter().zip(sums.chunks_exact_mut(row_len));
            let mut readers =
                readers.filter_map(|(blend, sums)| Some((weight_in(blend)?, sums))).peekable();
            if readers.peek().is_some() {
                source.read(row, columns.clone(), &mut source_row);
                resize_row(&across, &source_row, &mut resized_row);
            }
            for (weight, sums) in readers {
                add_weighted(sums, weight, resized_row.as_flattened());
            }
        }
        for colour in 0..COLOURS {
            planes.extend(sums[colour..].iter().step_by(COLOURS).map(|&sum| down.byte(sum)));
        }
    }

    /// Returns the most memory that [`append`](Self::append) takes beside a picture of this size.
    pub fn bytes_for(&self, size: Size) -> u64 {
        let source_pixels = match self.resize {
            Resize::ShorterSide(_) => size.width.min(size.height),
            Resize::Exactly(_) => size.width.max(size.height),
        };
        let Sides { height, width } = self.kept;
        let along_sides = u64::from(source_pixels) + (height + width) as u64;
        along_sides * BYTES_A_SOURCE_PIXEL + (height * width) as u64 * BYTES_A_KEPT_PIXEL
    }
}

/// Blends the pixels of a row, which starts where the first blend does.
fn resize_row(blends: &Blends, source: &[[u8; COLOURS]], resized: &mut [[u8; COLOURS]]) {
    let first = blends.each[0].start;
    for (blend, resized) in blends.each.iter().zip(resized) {
        let mut sums = [0; COLOURS];
        for (&weight, pixel) in blend.weights.iter().zip(&source[blend.start - first..]) {
            add_weighted(&mut sums, weight, pixel);
        }
        *resized = sums.map(|sum| blends.byte(sum));
    }
}

#[inline]
fn add_weighted(sums: &mut [i32], weight: i32, bytes: &[u8]) {
    sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += weight * i32::from(byte));
}
