//! A decoded picture as rows of upright colours. A turned or converted copy would double its memory.

use std::ops::Range;

use image::GenericImageView;
use image::metadata::Orientation;

use crate::data::pictures::Picture;

pub const COLOURS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct Sides {
    pub height: usize,
    pub width: usize,
}

impl Sides {
    pub fn square(side: usize) -> Self {
        Self { height: side, width: side }
    }
}

pub struct Upright<'a> {
    picture: &'a Picture,
    pub sides: Sides,
    /// A row is stored as a column.
    is_sideways: bool,
    reverses_columns: bool,
    reverses_rows: bool,
}

impl<'a> Upright<'a> {
    pub fn new(picture: &'a Picture) -> Self {
        use Orientation::*;
        let turn = picture.orientation;
        let is_sideways = matches!(turn, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        let height = picture.pixels.height() as usize;
        let width = picture.pixels.width() as usize;
        let sides = match is_sideways {
            true => Sides { height: width, width: height },
            false => Sides { height, width },
        };
        let reverses_columns =
            matches!(turn, FlipHorizontal | Rotate180 | Rotate90 | Rotate270FlipH);
        let reverses_rows = matches!(turn, FlipVertical | Rotate180 | Rotate270 | Rotate270FlipH);
        Self { picture, sides, is_sideways, reverses_columns, reverses_rows }
    }

    /// Overwrites `colours` with a part of one row. As in Pillow's `convert("RGB")`, grey is repeated,
    /// alpha is dropped, and 16 bits keep their upper byte. Grey of 16 bits does so too, though Pillow
    /// clips it to a picture that is nearly all white.
    pub fn read(&self, row: usize, columns: Range<usize>, colours: &mut [[u8; COLOURS]]) {
        let pixels = &self.picture.pixels;
        let channels = usize::from(pixels.color().channel_count());
        let offsets = if pixels.color().has_color() { [0, 1, 2] } else { [0; COLOURS] };
        let width = pixels.width() as usize;
        let samples_at = |x, y| offsets.map(|offset| (y * width + x) * channels + offset);
        if let Some(flat) = pixels.as_flat_samples_u8() {
            self.fill(row, columns, colours, |x, y| samples_at(x, y).map(|at| flat.samples[at]));
        } else if let Some(flat) = pixels.as_flat_samples_u16() {
            let upper_byte = |at: usize| (flat.samples[at] >> 8) as u8;
            self.fill(row, columns, colours, |x, y| samples_at(x, y).map(upper_byte));
        } else {
            self.fill(row, columns, colours, |x, y| {
                let [red, green, blue, _] = pixels.get_pixel(x as u32, y as u32).0;
                [red, green, blue]
            });
        }
    }

    /// Takes the colour of each pixel from `stored`, which gets its stored column and row.
    fn fill(
        &self,
        row: usize,
        columns: Range<usize>,
        colours: &mut [[u8; COLOURS]],
        stored: impl Fn(usize, usize) -> [u8; COLOURS],
    ) {
        let row = if self.reverses_rows { self.sides.height - 1 - row } else { row };
        for (column, colour) in columns.zip(colours) {
            let column = if self.reverses_columns { self.sides.width - 1 - column } else { column };
            *colour = if self.is_sideways { stored(row, column) } else { stored(column, row) };
        }
    }
}
