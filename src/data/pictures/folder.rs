//! Training on more pictures than fit in memory.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{Array1, Array4};

use super::crop::Sides;
use super::files::{PictureFiles, Reading};
use super::jitter::ColorJitter;
use super::listing::Listing;
use crate::array::{AnyArray, PixelScaling, Shape, Tuple};
use crate::data::dataset::Dataset;
use crate::data::field::{Field, Values};
use crate::data::pixels::Pixels;
use crate::error::{Error, Result};

const DEFAULT_SIDE: u32 = 224;
const MAX_SIDE: usize = 4096;

/// Files of pictures that are decoded a batch at a time, on the trainer's threads. Only their paths
/// stay in memory. It needs the feature `image`.
///
/// An example is (3, height, width), of [`Pixels`] from 0 to 1. By default it is the largest square in
/// the picture's centre, resized bilinearly to 224 × 224. The files that
/// [`ImageProcessor`](crate::models::ImageProcessor) reads are read, within the same limits. Any other
/// is an error that names it, when its batch comes.
///
/// ```no_run
/// use gemmnet::data::{ColorJitter, ImageFolder};
///
/// let pets = ImageFolder::open("pets")?
///     .size(96, 128)?
///     .random_crop(0.3..=1.0)?
///     .color_jitter(ColorJitter::new().brightness(0.4).hue(0.05))?;
/// println!("{} pictures of {:?}", pets.paths().len(), pets.classes());
/// let data = pets.dataset()?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone)]
pub struct ImageFolder {
    listing: Arc<Listing>,
    reading: Reading,
    scaling: PixelScaling,
}

impl ImageFolder {
    /// Lists a folder that has a folder for each class. The classes are numbered in the order of their
    /// names, and each needs a picture.
    ///
    /// A picture is a file at any depth in its class's folder that ends in `bmp`, `gif`, `jfif`, `jpeg`, `jpg`,
    /// `png`, `tif`, `tiff` or `webp`, in any case. Names that start with a dot are left out.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Listing::of_folder(folder.as_ref()).map(Self::new)
    }

    /// Takes a list of files, whose targets go to [`dataset_with`](Self::dataset_with).
    pub fn from_files(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self::new(Listing { paths, ..Listing::default() })
    }

    fn new(listing: Listing) -> Self {
        let sides = Sides { width: DEFAULT_SIDE, height: DEFAULT_SIDE };
        let reading = Reading { sides, processor: None, crop_shares: None, jitter: None };
        Self { listing: Arc::new(listing), reading, scaling: PixelScaling::plain() }
    }

    /// Numbers the classes as this list does. Give a folder for validation the classes of the one for
    /// training, in case it lacks some. A class that is not in the list is an error.
    pub fn with_classes(mut self, classes: &[impl AsRef<str>]) -> Result<Self> {
        let classes: Vec<_> = classes.iter().map(|class| class.as_ref().to_owned()).collect();
        let listing = Arc::make_mut(&mut self.listing);
        let number_of = |name: &String| {
            let number = classes.iter().position(|class| class == name);
            number.ok_or_else(|| Error::unknown_name("class", name, &classes))
        };
        let numbers = listing.classes.iter().map(number_of).collect::<Result<Vec<_>>>()?;
        listing.labels.iter_mut().for_each(|label| *label = numbers[*label]);
        listing.classes = classes;
        Ok(self)
    }

    /// Sets the size of an example, up to 4,096 pixels a side. It shows the largest part in the
    /// picture's centre that has these proportions.
    pub fn size(mut self, height: usize, width: usize) -> Result<Self> {
        if let Some(side) = [height, width].into_iter().find(|side| !(1..=MAX_SIDE).contains(side))
        {
            return Err(Error::setting("a picture's side", format!("from 1 to {MAX_SIDE}"), side));
        }
        self.reading.sides = Sides { width: width as u32, height: height as u32 };
        self.reading.processor = None;
        Ok(self)
    }

    /// Scales each colour as [`Pixels::normalized`] does.
    pub fn normalized(self, mean: [f32; 3], deviation: [f32; 3]) -> Result<Self> {
        Ok(Self { scaling: PixelScaling::new(&mean, &deviation)?, ..self })
    }

    /// Trains on a random part of each picture, which is cut before it is resized, as by torchvision's
    /// `RandomResizedCrop`. The part has a share of the area from this range, such as `0.08..=1.0`, and
    /// is stretched by up to a third.
    pub fn random_crop(mut self, shares: RangeInclusive<f32>) -> Result<Self> {
        let least = *shares.start();
        let most = *shares.end();
        if !(0.0 < least && least <= most && most <= 1.0) {
            let expected = "a range above 0 and up to 1";
            return Err(Error::setting(
                "a crop's share of the area",
                expected,
                format!("{shares:?}"),
            ));
        }
        self.reading.crop_shares = Some([least, most]);
        Ok(self)
    }

    /// Changes the colours of each picture at random before it is trained on.
    pub fn color_jitter(mut self, jitter: ColorJitter) -> Result<Self> {
        jitter.check()?;
        self.reading.jitter = Some(jitter);
        Ok(self)
    }

    /// Reads each file with `processor`, whose pictures have the size and the scaling of `sample`.
    pub(crate) fn read_with(
        self,
        sample: &Pixels<Array4<u8>>,
        processor: impl Fn(&Path) -> Result<Pixels<Array4<u8>>> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (_, colours, height, width) = sample.bytes.dim();
        if colours != 3 {
            return Err(Error::shape("the processor's pictures", "3 colours", colours));
        }
        let mut folder = self.size(height, width)?;
        folder.reading.processor = Some(Arc::new(move |path| Ok(processor(path)?.bytes)));
        folder.scaling = sample.scaling.clone();
        Ok(folder)
    }

    /// Says how many files in the classes' folders were left out for their names, if any were.
    pub fn notice(&self) -> Option<String> {
        self.listing.notice()
    }

    /// Returns the file of each example.
    pub fn paths(&self) -> &[PathBuf] {
        &self.listing.paths
    }

    /// Returns the class of each example. A list of files has none.
    pub fn labels(&self) -> &[usize] {
        &self.listing.labels
    }

    /// Returns the name of each class.
    pub fn classes(&self) -> &[String] {
        &self.listing.classes
    }

    /// Makes a data set of the pictures and their classes.
    ///
    /// Crops and jitter depend only on the trainer's seed, the epoch and the row, and are never applied
    /// for validation. A checkpoint recognises the files by their names and sizes.
    pub fn dataset(&self) -> Result<Dataset<'static>> {
        if self.labels().is_empty() {
            return Err(Error::invalid("a list of files has no classes: use `dataset_with`"));
        }
        self.dataset_with(Array1::from(self.labels().to_vec()))
    }

    /// Makes a [`dataset`](Self::dataset) with other targets, which have a row for each of the
    /// [`paths`](Self::paths).
    pub fn dataset_with<'a>(&self, targets: impl AnyArray + Send + 'a) -> Result<Dataset<'a>> {
        if self.reading.crop_shares.is_some() && targets.extents().len() > 2 {
            let expected = "one or two axes, since a picture would not follow `random_crop`";
            return Err(Error::shape("targets", expected, Tuple(&targets.extents())));
        }
        let pictures = Field::new(None, Values::Files(Arc::new(self.files()?)));
        Dataset::of_fields(pictures, Field::of_array(None, targets))
    }

    /// Returns the pictures as an array that is decoded as it is read, without random crops or jitter.
    /// Use it to predict, or as one of several inputs.
    pub fn pixels(&self) -> Result<impl AnyArray + Clone + Send + use<>> {
        self.files()
    }

    fn files(&self) -> Result<Pixels<PictureFiles>> {
        let Sides { width, height } = self.reading.sides;
        let bytes = PictureFiles {
            listing: Arc::clone(&self.listing),
            reading: self.reading.clone(),
            shape: Shape::new(&[self.paths().len(), 3, height as usize, width as usize])?,
            epoch: None,
        };
        Ok(Pixels { bytes, scaling: self.scaling.clone() })
    }
}

impl fmt::Debug for ImageFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageFolder")
            .field("files", &self.paths().len())
            .field("classes", &self.classes())
            .finish_non_exhaustive()
    }
}
