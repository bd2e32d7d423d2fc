//! From files of pictures to the pixels that a model was trained on.

mod square;

use std::io::Cursor;
use std::path::Path;

use image::RgbImage;
use image::imageops::FilterType;
use ndarray::Array4;

use crate::data::Pixels;
use crate::data::pictures::{self, Budget, Picture};
use crate::error::Result;
use crate::memory::reserve;
use crate::models::files::config::Config;
use crate::models::vision::pixels::{self, Statistics};
use crate::network::Network;
use square::Square;

const MAX_SIDE: u32 = 4096;

const FILTERS: [(&str, FilterType); 4] = [
    ("bicubic", FilterType::CatmullRom),
    ("bilinear", FilterType::Triangle),
    ("lanczos", FilterType::Lanczos3),
    ("nearest", FilterType::Nearest),
];

/// Reads pictures as timm does for evaluation: it resizes the shorter side, cuts out the centre, and
/// normalises each colour. It needs the feature `image`.
///
/// It reads JPEG, PNG, WebP, GIF, BMP and TIFF. A photograph is turned as its EXIF data says. Grey
/// becomes colour, alpha is dropped, and an animation gives its first frame. A file that is cut short
/// is an error, and so is a picture whose decoding and resizing would take more than 512 MiB.
///
/// ```no_run
/// use gemmnet::models::{self, ImageProcessor};
///
/// let net = models::load("resnet18.a1_in1k")?;
/// let classes = net.predict_classes(&ImageProcessor::of(&net)?.read(&["cat.jpg"])?)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImageProcessor {
    square: Square,
    mean: [f32; 3],
    deviation: [f32; 3],
}

impl ImageProcessor {
    /// Returns the processor that a network carries, from the folder that it was first loaded from.
    pub fn of(network: &Network) -> Result<Self> {
        let mut config = Config::of_network(network)?;
        pixels::describe(network, &mut config)?;
        Self::new(&config)
    }

    /// Reads the size, the filter and the colours' statistics from a model's `config.json`.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        Self::new(&Config::of_folder(folder.as_ref())?)
    }

    fn new(model: &Config) -> Result<Self> {
        let config = pixels::settings(model)?;
        config.only("crop_mode", "center")?;
        let expected = format!("3 colours and a square of at most {MAX_SIDE} pixels a side");
        let is_square = |&[colours, height, width]: &[u32; 3]| {
            colours == 3 && height == width && (1..=MAX_SIDE).contains(&width)
        };
        let [_, side, _] = config.checked("input_size", [0; 3], expected, is_square)?;
        let share: f64 = config
            .checked("crop_pct", 0.875, "from 0.25 to 1", |share| (0.25..=1.0).contains(share))?;
        let square = Square {
            side,
            resized: (f64::from(side) / share) as u32,
            filter: config.choice("interpolation", &FILTERS)?.unwrap_or(FilterType::CatmullRom),
        };
        let Statistics { mean, deviation } = Statistics::of(model)?;
        let of_colours = |key: &str, values: Vec<f32>| {
            let wrong =
                |_| config.wrong(format_args!("`{key}` must have a value for each of 3 colours"));
            <[f32; 3]>::try_from(values).map_err(wrong)
        };
        Ok(Self {
            square,
            mean: of_colours("mean", mean)?,
            deviation: of_colours("std", deviation)?,
        })
    }

    /// Reads files of pictures. Their content tells their format, whatever they are called.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Pixels<Array4<u8>>> {
        let paths = paths.iter().map(AsRef::as_ref);
        self.collect(paths.map(|path| self.square_of(|budget| pictures::read(path, budget))))
    }

    /// Reads pictures from the bytes of their files, as a server receives them.
    pub fn decode(&self, files: &[impl AsRef<[u8]>]) -> Result<Pixels<Array4<u8>>> {
        self.decode_numbered(0, files)
    }

    /// Decodes pictures that errors number from `first` on.
    pub(crate) fn decode_numbered(
        &self,
        first: usize,
        files: &[impl AsRef<[u8]>],
    ) -> Result<Pixels<Array4<u8>>> {
        let files =
            (first..first + files.len()).zip(files.iter().map(|bytes| Cursor::new(bytes.as_ref())));
        self.collect(files.map(|(place, file)| {
            self.square_of(|budget| pictures::decode(file, format_args!("picture {place}"), budget))
        }))
    }

    fn collect(
        &self,
        squares: impl ExactSizeIterator<Item = Result<RgbImage>>,
    ) -> Result<Pixels<Array4<u8>>> {
        let count = squares.len();
        let side = self.square.side as usize;
        let mut bytes = Vec::new();
        reserve(&mut bytes, count.saturating_mul(3 * side * side), "the pictures")?;
        for square in squares {
            let square = square?;
            (0..3).for_each(|colour| bytes.extend(square.pixels().map(|pixel| pixel[colour])));
        }
        let bytes = Array4::from_shape_vec((count, 3, side, side), bytes).expect("all are squares");
        Pixels::new(bytes).normalized(&self.mean, &self.deviation)
    }

    fn square_of(&self, decode: impl FnOnce(&Budget<'_>) -> Result<Picture>) -> Result<RgbImage> {
        let budget = Budget { for_resizing: &|size| self.square.bytes_for(size) };
        Ok(self.square.of(decode(&budget)?))
    }
}
