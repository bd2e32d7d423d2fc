//! The memory of training on files of pictures.

use std::path::Path;

use gemmnet::data::{ColorJitter, ImageFolder};
use gemmnet::layer::{Activation, Conv2d, Flatten, Linear};
use gemmnet::loss::CrossEntropy;
use gemmnet::optim::Adam;
use gemmnet::{Error, Network, Result, Trainer};
use image::{Rgb, RgbImage};

use crate::measure::Target;
use crate::memory::peak;

const SIDE: usize = 96;
const CLASSES: usize = 10;

/// Writes JPEG files. Those of one class are copies, which take as much to decode as any others.
fn write_pictures(folder: &Path, count: usize) -> Result<()> {
    for class in 0..CLASSES {
        let folder = folder.join(class.to_string());
        std::fs::create_dir(&folder).map_err(Error::other)?;
        let first = folder.join("0.jpg");
        let pixel = |x, y| Rgb([x as u8, y as u8, 25 * class as u8]);
        RgbImage::from_fn(160, 120, pixel).save(&first).map_err(Error::other)?;
        for number in 1..count / CLASSES {
            std::fs::copy(&first, folder.join(format!("{number}.jpg"))).map_err(Error::other)?;
        }
    }
    Ok(())
}

/// Returns the most bytes that listing so many files and an epoch on them take.
fn peak_of_training(count: usize) -> Result<f64> {
    let folder = tempfile::tempdir().map_err(Error::other)?;
    write_pictures(folder.path(), count)?;
    let (used, _) = peak(|| {
        let pictures = ImageFolder::open(&folder)?.size(SIDE, SIDE)?.random_crop(0.3..=1.0)?;
        let data = pictures.color_jitter(ColorJitter::new().brightness(0.4))?.dataset()?;
        let mut net = Network::sequential(&[3, SIDE, SIDE])
            .layer(Conv2d::new(3, 16, 3).stride(2).padding(1))
            .layer(Activation::Relu)
            .layer(Conv2d::new(16, 32, 3).stride(2).padding(1))
            .layer(Activation::Relu)
            .layer(Flatten::new())
            .layer(Linear::new(32 * (SIDE / 4).pow(2), CLASSES))
            .build()?;
        Trainer::new(CrossEntropy::new(), Adam::new(1e-3)).batch_size(64).fit(&mut net, &data)
    })?;
    Ok(used)
}

pub fn memory() -> Result<()> {
    // The first run also gives the threads their scratch memory.
    peak_of_training(200)?;
    let few = peak_of_training(2_000)?;
    let many = peak_of_training(20_000)?;
    let what = format!("20,000 files over 2,000: {:.1} MB over {:.1}", many / 1e6, few / 1e6);
    Target::AtMost(1.1).report(&what, many / few);
    println!("  each further file takes {:.0} bytes", (many - few) / 18_000.0);
    Ok(())
}
