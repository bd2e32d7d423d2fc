//! Files of pictures as an array of bytes, whose rows are decoded when they are read.

use std::path::Path;
use std::sync::Arc;

use image::RgbImage;
use ndarray::{Array3, Array4, Axis};

use super::crop::{Crop, Sides};
use super::jitter::ColorJitter;
use super::listing::Listing;
use crate::array::{AnyArray, ArrayShape, ReadRows, RowSelection, Scaling, Shape, convert};
use crate::data::field::Files;
use crate::data::pixels::Pixels;
use crate::error::{Error, Result};
use crate::random::Key;

/// A model's own way from a file to its pixels, as a batch of one.
pub(super) type Processor = Arc<dyn Fn(&Path) -> Result<Array4<u8>> + Send + Sync>;

/// How a file becomes pixels.
#[derive(Clone)]
pub(super) struct Reading {
    pub sides: Sides,
    /// It takes the place of the central crop.
    pub processor: Option<Processor>,
    /// The least and the most of a picture's area that a random crop takes.
    pub crop_shares: Option<[f32; 2]>,
    pub jitter: Option<ColorJitter>,
}

#[derive(Clone)]
pub(super) struct PictureFiles {
    pub listing: Arc<Listing>,
    pub reading: Reading,
    pub shape: Shape,
    /// The key of a training epoch. Without one, nothing is random.
    pub epoch: Option<Key>,
}

impl PictureFiles {
    fn picture(&self, row: usize) -> Result<RgbImage> {
        let Reading { sides, processor, crop_shares, jitter } = &self.reading;
        let path = &self.listing.paths[row];
        // The keys of a row's source and augmentations count up from 0.
        let key_of = |purpose: u64| Some(self.epoch?.child(row as u64).child(u64::MAX - purpose));
        let mut picture = match (crop_shares.zip(key_of(0)), processor) {
            (Some((shares, key)), _) => Crop::Random { shares, key }.read(path, *sides)?,
            (None, Some(processor)) => interleaved(processor(path)?.remove_axis(Axis(0))),
            (None, None) => Crop::Centre.read(path, *sides)?,
        };
        if let Some((jitter, key)) = jitter.zip(key_of(1)) {
            jitter.apply(&mut picture, key);
        }
        Ok(picture)
    }

    /// Returns the bytes of a picture, one colour after another.
    fn planes(&self, row: usize) -> Result<Vec<u8>> {
        let picture = self.picture(row)?;
        let mut planes = Vec::with_capacity(picture.len());
        (0..3).for_each(|colour| planes.extend(picture.pixels().map(|pixel| pixel[colour])));
        Ok(planes)
    }
}

fn interleaved(planes: Array3<u8>) -> RgbImage {
    let (_, height, width) = planes.dim();
    RgbImage::from_fn(width as u32, height as u32, |x, y| {
        [0, 1, 2].map(|colour| planes[[colour, y as usize, x as usize]]).into()
    })
}

impl ReadRows for PictureFiles {
    fn extents(&self) -> ArrayShape<'_> {
        ArrayShape::Borrowed(&self.shape)
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        for (row, to) in rows.iter().zip(to.chunks_exact_mut(self.shape.examples().1)) {
            convert(self.planes(row)?, scaling, to);
        }
        Ok(())
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        to.iter_mut().zip(self.planes(row)?).for_each(|(to, byte)| *to = byte.into());
        Ok(())
    }

    fn is_in_memory(&self) -> bool {
        false
    }

    fn holds_bytes(&self) -> bool {
        true
    }
}

impl Files for Pixels<PictureFiles> {
    fn in_epoch(&self, epoch: Key) -> Box<dyn AnyArray> {
        let bytes = PictureFiles { epoch: Some(epoch), ..self.bytes.clone() };
        Box::new(Pixels { bytes, scaling: self.scaling.clone() })
    }

    fn identity(&self, row: usize) -> Result<String> {
        let path = &self.bytes.listing.paths[row];
        let size = path.metadata().map_err(|cause| Error::io(path, cause))?.len();
        Ok(format!("{}/{size}/", path.file_name().unwrap_or_default().display()))
    }

    fn saved_settings(&self) -> String {
        let Reading { sides, processor, crop_shares, jitter } = &self.bytes.reading;
        let cut = if processor.is_some() { "a model's processor" } else { "the centre" };
        let Sides { width, height } = sides;
        format!("{cut} at {height} × {width}, crops {crop_shares:?} and jitter {jitter:?}")
    }
}
