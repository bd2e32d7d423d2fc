//! From files of pictures to the pixels that a model was trained on.

mod filter;
mod framing;
mod timm;
mod transformers;
mod upright;

use std::io::Cursor;
use std::path::Path;

use ndarray::Array4;

use crate::data::Pixels;
use crate::data::pictures::{self, Budget, Picture};
use crate::error::{Error, Result};
use crate::memory::reserve;
use crate::models::files::config::Config;
use crate::models::files::side_files::{PREPROCESSOR_CONFIG, SideFiles};
use crate::models::published::Published;
use crate::models::vision::pixels::{self, Settings, Statistics};
use crate::network::Network;
use framing::Framing;
use upright::{COLOURS, Sides};

/// Reads pictures as timm does for evaluation, or as a pipeline of transformers does: it resizes them,
/// cuts out the centre, and normalises each colour. It needs the feature `image`.
///
/// It reads JPEG, PNG, WebP, GIF, BMP and TIFF. A photograph is turned as its EXIF data says. Grey
/// becomes colour, transparency is dropped, 16 bits keep their upper byte, and an animation gives its first
/// frame. A file that is cut short is an error, and so is a picture whose decoding and resizing would
/// take more than 512 MiB.
///
/// Of `preprocessor_config.json` it applies these settings, with the defaults of the processor of ViT,
/// DeiT, BiT or ConvNeXt. It refuses another class, another filter, `do_pad`, and sizes that would pad
/// a picture or leave pictures unequal.
///
/// | step | settings |
/// |---|---|
/// | resize | `size` as a height and a width or as `shortest_edge`, `default_to_square`, `crop_pct`, and `resample` from 0 to 3 |
/// | crop | `do_center_crop`, `crop_size` |
/// | scale | `do_rescale`, `rescale_factor`, `do_normalize`, `image_mean`, `image_std` |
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
    framing: Framing,
    mean: [f32; 3],
    deviation: [f32; 3],
}

impl ImageProcessor {
    /// Returns the processor that a network carries, from the folder that it was first loaded from.
    pub fn of(network: &Network) -> Result<Self> {
        let mut config = Config::of_network(network)?;
        let mut files = SideFiles::of_network(network)?;
        pixels::describe(network, &mut config, &mut files)?;
        Self::new(&config, &files)
    }

    /// Reads the size, the filter and the colours' statistics from a model's folder. timm has them in
    /// `config.json`, and transformers in `preprocessor_config.json`.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let model = Published::open(folder.as_ref(), None)?;
        Self::new(&model.config()?, &model.side_files()?)
    }

    fn new(model: &Config, files: &SideFiles) -> Result<Self> {
        let settings = Settings::of(model, files)?.ok_or_else(|| {
            let problem = "the model lacks this file, which says how its pictures are prepared";
            Error::format(files.path(PREPROCESSOR_CONFIG).display(), problem)
        })?;
        let (config, framing) = match &settings {
            Settings::Timm(config) => (config, timm::framing(config)?),
            Settings::Transformers(config) => (config, transformers::framing(config, model)?),
        };
        let Statistics { mean, deviation } = settings.statistics(model, COLOURS)?;
        let of_colours = |key: &str, values: Vec<f32>| {
            let wrong =
                |_| config.wrong(format_args!("`{key}` must have a value for each of 3 colours"));
            <[f32; 3]>::try_from(values).map_err(wrong)
        };
        Ok(Self {
            framing,
            mean: of_colours("mean", mean)?,
            deviation: of_colours("std", deviation)?,
        })
    }

    /// Reads files of pictures. Their content tells their format, whatever they are called.
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<Pixels<Array4<u8>>> {
        self.collect(paths.len(), |place, budget| pictures::read(paths[place].as_ref(), budget))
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
        self.collect(files.len(), |place, budget| {
            let file = Cursor::new(files[place].as_ref());
            pictures::decode(file, format_args!("picture {}", first + place), budget)
        })
    }

    /// Makes a batch of so many pictures, which `decode` gives by their places.
    fn collect(
        &self,
        count: usize,
        decode: impl Fn(usize, &Budget<'_>) -> Result<Picture>,
    ) -> Result<Pixels<Array4<u8>>> {
        let Sides { height, width } = self.framing.kept;
        let budget = Budget { for_resizing: &|size| self.framing.bytes_for(size) };
        let mut bytes = Vec::new();
        reserve(&mut bytes, count.saturating_mul(COLOURS * height * width), "the pictures")?;
        for place in 0..count {
            self.framing.append(&decode(place, &budget)?, &mut bytes);
        }
        let bytes = Array4::from_shape_vec((count, COLOURS, height, width), bytes);
        Pixels::new(bytes.expect("all have one size")).normalized(&self.mean, &self.deviation)
    }
}
