//! Folders of pictures.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use gemmnet::data::{ColorJitter, ImageAugmentation, ImageFolder, Pixels};
use gemmnet::layer::{Flatten, Linear};
use gemmnet::loss::CrossEntropy;
use gemmnet::models::ImageProcessor;
use gemmnet::ndarray::{Array1, Array3, Array4, Axis, array, s};
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Result, Trainer};
use image::codecs::png::PngEncoder;
use image::{ImageEncoder, Rgb, RgbImage};
use tempfile::TempDir;

use crate::common::{assert_refused, assert_same_bits, random, weights};

const FILES: usize = 12;
const MEAN: [f32; 3] = [0.5, 0.4, 0.3];
const DEVIATION: [f32; 3] = [0.2, 0.3, 0.4];

fn save(path: &Path, picture: &RgbImage) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    picture.save_with_format(path, image::ImageFormat::Png).unwrap();
}

/// The pictures of [`folder`], which are 6 high and 10 wide.
fn bytes() -> Array4<u8> {
    random((FILES, 3, 6, 10), 1).mapv(|value| (128.0 * value + 128.0) as u8)
}

/// Makes a folder of three classes, with four pictures in each.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (row, planes) in bytes().outer_iter().enumerate() {
        let pixel = |x, y| Rgb([0, 1, 2].map(|colour| planes[[colour, y as usize, x as usize]]));
        let path = folder.path().join(format!("{}/{row:02}.png", ["a", "b", "c"][row / 4]));
        save(&path, &RgbImage::from_fn(10, 6, pixel));
    }
    folder
}

fn network(height: usize, width: usize) -> Network {
    let flat = Network::sequential(&[3, height, width]).layer(Flatten::new());
    flat.layer(Linear::new(3 * height * width, 3)).build().unwrap()
}

fn trainer<'a>() -> Trainer<'a> {
    Trainer::new(CrossEntropy::new(), Adam::new(0.01)).batch_size(5).epochs(2)
}

fn fitted(mut trainer: Trainer<'_>, data: &Dataset<'_>) -> Result<Network> {
    let mut network = network(6, 6);
    trainer.fit(&mut network, data)?;
    Ok(network)
}

fn varied(folder: &Path) -> Result<ImageFolder> {
    let jitter = ColorJitter::new().brightness(0.3).contrast(0.3).saturation(0.3).hue(0.1);
    ImageFolder::open(folder)?.size(6, 6)?.random_crop(0.2..=1.0)?.color_jitter(jitter)
}

/// Returns the bytes that each of many epochs trains on, for a folder of one picture.
fn seen_in_training(folder: &ImageFolder, height: usize, width: usize) -> Vec<Array3<f32>> {
    let seen = Mutex::new(Vec::new());
    let data = folder.dataset_with([0]).unwrap().augment(|example| {
        let values = Array3::from_shape_vec((3, height, width), example.input(0).to_vec());
        seen.lock().unwrap().push((255.0 * values.unwrap()).round());
        Ok(())
    });
    trainer().epochs(100).fit(&mut network(height, width), &data).unwrap();
    drop(data);
    seen.into_inner().unwrap()
}

#[test]
fn a_folder_trains_and_predicts_as_an_array_of_its_central_pixels() -> Result<()> {
    let folder = folder();
    let pictures = ImageFolder::open(&folder)?.size(6, 6)?.normalized(MEAN, DEVIATION)?;
    let centres = bytes().slice_move(s![.., .., .., 2..8]);
    let labels = Array1::from_shape_fn(FILES, |row| row / 4);
    let arrays = Dataset::new(Pixels::new(centres.view()).normalized(&MEAN, &DEVIATION)?, labels)?;
    let flip = ImageAugmentation::new().flip();
    for (files, arrays) in [
        (pictures.dataset()?, arrays.clone()),
        (pictures.dataset()?.augment_images(flip)?, arrays.augment_images(flip)?),
    ] {
        for new in [trainer, || trainer().standardize().validation_split(0.25)] {
            let found = fitted(new(), &files)?;
            let expected = fitted(new(), &arrays)?;
            assert_same_bits("files", &found, &expected);
            assert_eq!(found.predict(&pictures.pixels()?)?, expected.predict(&centres)?);
            assert_eq!(found.predict(&centres)?, expected.predict(&centres)?);
        }
    }
    Ok(())
}

#[test]
fn random_changes_depend_on_the_seed_alone_and_spare_validation() -> Result<()> {
    let folder = folder();
    let data = varied(folder.path())?.dataset()?;
    let plain = ImageFolder::open(&folder)?.size(6, 6)?.dataset()?;
    let expected = fitted(trainer().threads(1), &data)?;
    assert_same_bits("threads", &fitted(trainer().threads(3), &data)?, &expected);
    assert_ne!(weights(&fitted(trainer(), &plain)?), weights(&expected));
    let seeded = |seed| fitted(trainer().shuffle(false).seed(seed), &data);
    assert_ne!(weights(&seeded(1)?), weights(&seeded(2)?));
    assert_eq!(trainer().evaluate(&expected, &data)?, trainer().evaluate(&expected, &plain)?);
    Ok(())
}

#[test]
fn a_run_resumes_to_the_same_bits_and_notices_other_files_and_settings() -> Result<()> {
    let folder = folder();
    let data = varied(folder.path())?.dataset()?;
    let saving = || trainer().checkpoint(folder.path().join("run"));
    let stopping = saving()
        .on_step(|step, _| Ok(if step.step == 4 { Control::Stop } else { Control::Continue }));
    fitted(stopping, &data)?;
    assert_same_bits("resumed", &fitted(saving(), &data)?, &fitted(trainer(), &data)?);

    let other_crops = varied(folder.path())?.random_crop(0.5..=1.0)?.dataset()?;
    assert_refused(fitted(saving(), &other_crops), &["reading of files", "0.5"]);
    save(&folder.path().join("b/05.png"), &RgbImage::new(10, 6));
    assert_refused(fitted(saving(), &data), &["other data"]);
    Ok(())
}

#[test]
fn crops_have_their_share_of_the_area_and_reach_every_border() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ramp.png");
    save(&path, &RgbImage::from_fn(240, 120, |x, y| Rgb([x as u8, y as u8, 0])));
    let pictures = ImageFolder::from_files([path]).size(16, 32)?.random_crop(0.25..=0.5)?;
    let mut lefts = BTreeSet::new();
    let mut bottoms = BTreeSet::new();
    for crop in seen_in_training(&pictures, 16, 32) {
        // Red and green hold the place that each pixel came from.
        let width = (crop[[0, 0, 30]] - crop[[0, 0, 1]]) * 32.0 / 29.0;
        let height = (crop[[1, 14, 0]] - crop[[1, 1, 0]]) * 16.0 / 13.0;
        let share = width * height / (240.0 * 120.0);
        assert!((0.24..0.52).contains(&share), "{share}");
        assert!((1.45..2.75).contains(&(width / height)), "{width} × {height}");
        lefts.insert(crop[[0, 0, 0]] as u8);
        bottoms.insert(crop[[1, 15, 0]] as u8);
    }
    assert!(lefts.len() > 30 && lefts.first() < Some(&8) && bottoms.last() > Some(&113));
    Ok(())
}

#[test]
fn the_brightness_varies_over_its_whole_range() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flat.png");
    save(&path, &RgbImage::from_pixel(3, 3, Rgb([100, 50, 0])));
    let jitter = ColorJitter::new().brightness(0.4);
    let pictures = ImageFolder::from_files([path]).size(1, 1)?.color_jitter(jitter)?;
    let mut reds = BTreeSet::new();
    for pixel in seen_in_training(&pictures, 1, 1) {
        assert!((pixel[[0, 0, 0]] - 2.0 * pixel[[1, 0, 0]]).abs() <= 1.0, "{pixel}");
        reds.insert(pixel[[0, 0, 0]] as u8);
    }
    assert!((60..65).contains(reds.first().unwrap()) && (136..=140).contains(reds.last().unwrap()));
    Ok(())
}

#[test]
fn a_photograph_is_turned_upright_before_it_is_fitted_to_the_size() -> Result<()> {
    /// EXIF data that asks for a quarter turn clockwise.
    const TURN: &[u8] = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let file = tempfile::NamedTempFile::new().unwrap();
    let stored = RgbImage::from_fn(5, 2, |x, y| Rgb([(10 * x + y) as u8; 3]));
    let mut encoder = PngEncoder::new(file.as_file());
    encoder.set_exif_metadata(TURN.to_vec()).unwrap();
    stored.write_with_encoder(encoder).unwrap();
    let seen = seen_in_training(&ImageFolder::from_files([file.path()]).size(3, 2)?, 3, 2);
    let expected = array![[11.0, 10.0], [21.0, 20.0], [31.0, 30.0]];
    assert_eq!(seen[0].index_axis(Axis(0), 0), expected);
    Ok(())
}

#[test]
fn a_models_processor_gives_the_pixels() -> Result<()> {
    let folder = folder();
    let config = r#"{"architecture": "resnet18", "pretrained_cfg":
        {"input_size": [3, 6, 6], "crop_pct": 0.75, "mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}}"#;
    fs::write(folder.path().join("config.json"), config).unwrap();
    let processor = ImageProcessor::load(&folder)?;
    let pictures = ImageFolder::open(&folder)?.processed_by(&processor)?;
    let arrays = Dataset::new(processor.read(pictures.paths())?, pictures.labels())?;
    let expected = fitted(trainer(), &arrays)?;
    assert_same_bits("processed", &fitted(trainer(), &pictures.dataset()?)?, &expected);
    let cropped = pictures.clone().random_crop(0.5..=1.0)?.dataset()?;
    assert_ne!(weights(&fitted(trainer(), &cropped)?), weights(&expected));
    assert_eq!(trainer().evaluate(&expected, &cropped)?, trainer().evaluate(&expected, &arrays)?);
    Ok(())
}

#[test]
fn an_unreadable_picture_is_named() -> Result<()> {
    let folder = folder();
    let data = varied(folder.path())?.dataset()?;
    let path = folder.path().join("b/06.png");
    let whole = fs::read(&path).unwrap();
    for content in [&whole[..whole.len() / 2], b"no picture", b""] {
        fs::write(&path, content).unwrap();
        for threads in [1, 3] {
            let refused = fitted(trainer().threads(threads), &data);
            assert_refused(refused, &[path.to_str().unwrap(), "cannot be read"]);
        }
    }
    fs::remove_file(&path).unwrap();
    assert_refused(fitted(trainer(), &data), &[path.to_str().unwrap()]);
    Ok(())
}

#[test]
fn classes_and_files_are_listed_in_order_and_without_hidden_ones() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let listed = ["cat/2.JPG", "cat/old/1.webp", "dog/a.png"];
    let others = ["cat/._2.JPG", "cat/.cache/3.png", "cat/notes.txt", ".git/4.png", "5.png"];
    for name in others.iter().chain(listed.iter().rev()) {
        save(&folder.path().join(name), &RgbImage::new(1, 1));
    }
    let pictures = ImageFolder::open(&folder)?;
    assert_eq!(pictures.paths(), listed.map(|name| folder.path().join(name)));
    assert_eq!(pictures.classes(), ["cat", "dog"]);
    assert_eq!(pictures.labels(), [0, 0, 1]);
    assert_eq!(pictures.clone().with_classes(&["dog", "ant", "cat"])?.labels(), [2, 2, 0]);
    assert_refused(pictures.with_classes(&["dog"]), &["no class named `cat`"]);
    Ok(())
}

#[test]
fn folders_and_settings_that_cannot_be_used_are_named() {
    let folder = folder();
    let open = || ImageFolder::open(&folder);
    assert_refused(open().unwrap().size(0, 5), &["side", "found 0"]);
    assert_refused(open().unwrap().size(5, 1 << 32), &["side", "4096"]);
    assert_refused(open().unwrap().random_crop(0.0..=1.0), &["share of the area"]);
    assert_refused(open().unwrap().random_crop(0.5..=f32::NAN), &["share of the area"]);
    assert_refused(open().unwrap().color_jitter(ColorJitter::new().hue(0.6)), &["hue"]);
    assert_refused(open().unwrap().color_jitter(ColorJitter::new().contrast(-1.0)), &["contrast"]);
    assert_refused(open().unwrap().dataset_with([0, 1]), &["12 rows"]);
    let masks = Array3::<u8>::zeros((FILES, 6, 6));
    assert_refused(varied(folder.path()).unwrap().dataset_with(masks), &["`random_crop`"]);
    assert_refused(ImageFolder::from_files(["a.png"]).dataset(), &["`dataset_with`"]);

    assert_refused(ImageFolder::open(folder.path().join("absent")), &["absent"]);
    assert_refused(ImageFolder::open(folder.path().join("a")), &["has no folder"]);
    fs::create_dir(folder.path().join("empty")).unwrap();
    assert_refused(open(), &["empty", "no file that ends in"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(".", folder.path().join("a/again")).unwrap();
        assert_refused(open(), &["again", "links to a folder that holds it"]);
    }
}
