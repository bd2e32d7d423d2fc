//! `preprocessor_config.json`, against the pixels that a pipeline of transformers gives its model.

use std::fs;
use std::path::{Path, PathBuf};

use gemmnet::models::{self, ImageProcessor, Loader};
use gemmnet::ndarray::Array4;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::common::assert_refused;
use crate::expected::Expected;
use crate::folders::{copy_of, fixture, read_json};
use crate::pictures::values;
use crate::vision::{MODELS, expected, folder};

const FILE: &str = "preprocessor_config.json";

fn vit_with(settings: &Value) -> TempDir {
    let folder = copy_of("vision/vit");
    fs::write(folder.path().join(FILE), settings.to_string()).unwrap();
    folder
}

/// The pictures have alpha, one channel, a palette, 16 bits or an EXIF turn. The last is the cat.
fn paths() -> Vec<PathBuf> {
    let files = fs::read_dir(fixture("vision/pictures")).unwrap();
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.sort();
    paths.push(fixture("cat.png"));
    paths
}

fn pixels(folder: impl AsRef<Path>) -> Array4<f32> {
    values(&ImageProcessor::load(folder).unwrap().read(&paths()).unwrap())
}

/// Checks a model's output and its embedding, from the cat's file.
pub fn check_from_file(folder: &Path, expected: &Expected, tolerance: f32) {
    let loader = Loader::new(folder);
    for (name, loader) in [("cat/output", loader.clone()), ("cat/pooled", loader.embedding())] {
        let net = loader.load().unwrap();
        let cat = ImageProcessor::of(&net).unwrap().read(&[fixture("cat.png")]).unwrap();
        let error = expected.distance(name, &net.predict(&cat).unwrap());
        println!("{}, {name}: off by {error:.1e}", folder.display());
        assert!(error <= tolerance, "{}, {name}: off by {error}", folder.display());
    }
}

#[test]
fn every_kind_of_picture_gets_the_pixels_of_transformers_under_every_setting() {
    let expected = Expected::of("processors");
    let all = read_json(fixture("vision/processors.json"));
    for (number, settings) in all.as_array().unwrap().iter().enumerate() {
        let found = pixels(vit_with(settings));
        assert_eq!(found.shape(), expected.numbers(&format!("{number}/shape")), "{settings}");
        let error = expected.distance(&format!("{number}/pixel_values"), &found);
        assert!(error < 1e-6, "{settings}: off by {error}");
    }
}

#[test]
fn a_file_gives_the_output_and_the_embedding_of_transformers() {
    MODELS.iter().for_each(|model| check_from_file(&folder(model), &expected(model), 1e-5));
}

#[test]
fn another_scaling_is_saved_where_transformers_reads_it() {
    let mut net = models::load(vit_with(&json!({"size": 16, "do_normalize": false}))).unwrap();
    net.set_pixel_scaling("pixel_values", &[0.25], &[2.0]).unwrap();
    let saved = tempdir().unwrap();
    models::save(&net, &saved).unwrap();
    let expected =
        json!({"size": 16, "image_mean": [0.25, 0.25, 0.25], "image_std": [2.0, 2.0, 2.0]});
    assert_eq!(read_json(saved.path().join(FILE)), expected);
    assert_eq!(values(&ImageProcessor::of(&net).unwrap().read(&paths()).unwrap()), pixels(&saved));
}

#[test]
fn a_model_without_the_file_loads_but_has_no_processor() {
    let folder = copy_of("vision/vit");
    fs::remove_file(folder.path().join(FILE)).unwrap();
    assert_refused(ImageProcessor::of(&models::load(&folder).unwrap()), &[FILE]);
}

#[test]
fn a_setting_that_is_wrong_or_not_implemented_is_refused_by_name() {
    for (name, settings) in [
        ("SwinImageProcessor", json!({"image_processor_type": "SwinImageProcessor"})),
        ("auto_map", json!({"auto_map": {"AutoImageProcessor": "own.Processor"}})),
        ("do_resize", json!({"do_resize": false})),
        ("do_pad", json!({"do_pad": true})),
        ("data_format", json!({"data_format": "channels_last"})),
        ("resample", json!({"resample": 4})),
        ("longest_edge", json!({"size": {"shortest_edge": 8, "longest_edge": 9}})),
        ("size", json!({"size": 100_000})),
        ("do_center_crop", json!({"size": {"shortest_edge": 8}})),
        ("crop_size", json!({"size": 8, "do_center_crop": true, "crop_size": 9})),
        ("crop_size", json!({"do_center_crop": true})),
        ("rescale_factor", json!({"rescale_factor": 0})),
        ("image_mean", json!({"image_mean": [0.5, 0.5]})),
        ("image_std", json!({"image_std": 0})),
    ] {
        assert_refused(ImageProcessor::load(vit_with(&settings)), &[FILE, name]);
    }
}
