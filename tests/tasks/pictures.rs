//! The labels and the vectors of pictures.

use std::fs;
use std::path::Path;

use gemmnet::models::{self, ImageProcessor};
use gemmnet::ndarray::aview1;
use gemmnet::tasks::{Classifier, Embedder, Labelled};
use image::{Rgb, RgbImage};
use tempfile::tempdir;

use crate::common::{assert_close, assert_refused};
use crate::tasks::folders::fixture;
use crate::tasks::tuning::{pairs, quick, topics};

/// Writes blue and red pictures into a folder.
pub fn colours(folder: &Path) -> Labelled {
    let mut paths = Vec::new();
    let mut labels = Vec::new();
    for number in 0..20 {
        let (label, colour) = [("blue", 2), ("red", 0)][usize::from(number % 2)];
        let mut pixel = [3 * number; 3];
        pixel[colour] = 200;
        let path = folder.join(format!("{number}.png"));
        RgbImage::from_pixel(20, 30, Rgb(pixel)).save(&path).unwrap();
        paths.push(path);
        labels.push(label);
    }
    Labelled::pictures(&paths, &labels).unwrap()
}

#[test]
fn pictures_get_the_networks_probabilities_in_their_order() {
    let folder = tempdir().unwrap();
    colours(folder.path());
    let paths: Vec<_> = (0..40).map(|at| folder.path().join(format!("{}.png", at % 17))).collect();
    let net = models::load(fixture("resnet-basic")).unwrap();
    let pixels = ImageProcessor::of(&net).unwrap().read(&paths).unwrap();
    let expected = net.predict_probabilities(&pixels).unwrap();

    let classifier = Classifier::load(fixture("resnet-basic")).unwrap();
    let answers = classifier.classify_pictures(&paths).unwrap();
    for (answer, expected) in answers.iter().zip(expected.rows()) {
        assert_close("scores", &aview1(answer.scores()), &expected, 1e-4);
    }
    assert_eq!(classifier.labels()[5], "LABEL_5");

    let mut files: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    assert_eq!(classifier.classify_picture_bytes(&files).unwrap(), answers);
    let embedder = Embedder::load(fixture("resnet-basic")).unwrap();
    let vectors = embedder.embed_pictures(&paths).unwrap();
    assert_eq!(vectors.dim(), (40, 8));
    assert_eq!(embedder.embed_picture_bytes(&files).unwrap(), vectors);
    files[37].truncate(20);
    assert_refused(classifier.classify_picture_bytes(&files), &["picture 37"]);
}

#[test]
fn a_classifier_learns_pictures() {
    let folder = tempdir().unwrap();
    let (train, test) = colours(folder.path()).split(0.2, 0).unwrap();
    let saved = folder.path().join("tuned");
    for model in ["resnet-basic", "vision/resnet-bare", "vision/vit", "vision/dinov2"] {
        quick(model).epochs(30).classifier(&train).unwrap().save(&saved).unwrap();
        let quality = Classifier::load(&saved).unwrap().evaluate(&test).unwrap();
        assert_eq!(quality.accuracy, 1.0, "{model}");
    }
}

#[test]
fn a_body_without_a_head_embeds_pictures_and_classifies_none() {
    for model in ["vision/vit-bare", "vision/resnet-bare"].map(fixture) {
        assert_refused(Classifier::load(&model), &["no classifier", "it can embed pictures"]);
        let embedder = Embedder::load(&model).unwrap();
        let vectors = embedder.embed_pictures(&[fixture("cat.png")]).unwrap();
        assert_eq!(vectors.dim(), (1, embedder.dimensions()));
    }
}

#[test]
fn texts_and_pictures_go_only_to_models_of_their_kind() {
    let folder = tempdir().unwrap();
    let embedder = Embedder::load(fixture("resnet-basic")).unwrap();
    assert_refused(embedder.embed(&["cat"]), &["cannot embed texts", "it can embed pictures"]);
    let classifier = Classifier::load(fixture("bert-classifier")).unwrap();
    let refusal = ["cannot classify pictures", "it can classify texts"];
    assert_refused(classifier.classify_pictures(&[fixture("cat.png")]), &refusal);
    assert_refused(quick("resnet-basic").classifier(&topics()), &["reads pictures"]);
    assert_refused(quick("resnet-basic").embedder(&pairs()), &["reads pictures"]);
    assert_refused(quick("bert").classifier(&colours(folder.path())), &["reads texts"]);
}
