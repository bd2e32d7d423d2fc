//! The classes of pictures and texts.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use gemmnet::layer::{Activation, Layer, Softmax};
use gemmnet::loss::Link;
use gemmnet::models::{self, ImageProcessor, Tokenizer};
use gemmnet::ndarray::{Array2, ArrayView1};
use gemmnet::{Error, Network, Result};

use crate::{Common, PICTURE_MODEL, best, files, noticed, print};

/// timm's models do not name ImageNet's classes. README.md says where these names come from.
const IMAGENET_CLASSES: &str = include_str!("imagenet-classes.txt");
/// Only so many pictures are in memory at once.
const PICTURES_PER_BATCH: usize = 64;

#[derive(Args)]
pub struct Classify {
    /// A picture: JPEG, PNG, WebP, GIF, BMP or TIFF
    picture: PathBuf,
}

impl Classify {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let classifier = Classifier::load(common.folder(PICTURE_MODEL)?)?;
        let scores = classifier.score_pictures(common, &[self.picture])?;
        for (class, score) in best(scores.row(0), 5) {
            print(out, format!("{score:.4}\t{}", classifier.label(class, scores.ncols())))?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Predict {
    /// Texts, or the files of pictures
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    inputs: Vec<String>,
    /// Takes the inputs from the lines of this file
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Predict {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let unnamed = || Error::other("`predict` needs --model, with the folder that `tune` saved");
        let classifier =
            Classifier::load(models::fetch(common.model.as_ref().ok_or_else(unnamed)?)?)?;
        let inputs = match &self.file {
            Some(file) => files::lines(file)?.1,
            None => self.inputs,
        };
        let mut report = |inputs: &[String], scores: Array2<f32>| {
            inputs.iter().zip(scores.rows()).try_for_each(|(input, scores)| {
                print(out, format!("{}\t{input}", classifier.answer(scores)?))
            })
        };
        if classifier.net.input_names().eq(["pixel_values"]) {
            let mut batches = inputs.chunks(PICTURES_PER_BATCH);
            batches.try_for_each(|paths| report(paths, classifier.score_pictures(common, paths)?))
        } else {
            report(&inputs, classifier.score_texts(common, &inputs)?)
        }
    }
}

struct Classifier {
    net: Network,
    labels: Vec<String>,
}

impl Classifier {
    fn load(folder: PathBuf) -> Result<Self> {
        let mut net = models::load(folder)?;
        if net.output_names().ne(["logits"]) {
            return Err(Error::other("this model has no classifier: give it one with `tune`"));
        }
        net.optimize_for_serving()?;
        Ok(Self { labels: models::labels(&net)?, net })
    }

    fn score_pictures(&self, common: &Common, paths: &[impl AsRef<Path>]) -> Result<Array2<f32>> {
        let pictures = ImageProcessor::of(&self.net)?.read(paths)?;
        self.scores(self.net.predict_with(&mut common.workspace(), &pictures)?.to_owned())
    }

    fn score_texts(&self, common: &Common, texts: &[String]) -> Result<Array2<f32>> {
        let tokens = noticed(Tokenizer::of(&self.net)?.encode(texts)?);
        self.scores(tokens.predict_with(&self.net, &mut common.workspace())?)
    }

    /// Returns probabilities, unless the model gives amounts or plain scores.
    fn scores(&self, logits: Array2<f32>) -> Result<Array2<f32>> {
        let probabilities = match self.net.link("logits")? {
            Some(Link::Softmax) => Softmax::new().apply(&[&logits])?,
            Some(Link::Sigmoid) => Activation::Sigmoid.apply(&[&logits])?,
            Some(Link::Exp) => return Ok(logits.exp()),
            _ => return Ok(logits),
        };
        probabilities.into_dimensionality().map_err(Error::other)
    }

    /// Returns the labels that one input's scores stand for, a tab, and the scores of those labels.
    fn answer(&self, scores: ArrayView1<'_, f32>) -> Result<String> {
        let mut chosen = best(scores, scores.len());
        match self.net.link("logits")? {
            Some(Link::Softmax) => chosen.truncate(1),
            // Each of several labels has its own yes or no, so there may be any number of them.
            Some(Link::Sigmoid) if scores.len() > 1 => chosen.retain(|label| label.1 > 0.5),
            _ => chosen.sort_by_key(|output| output.0),
        }
        let labels: Vec<_> = chosen.iter().map(|own| self.label(own.0, scores.len())).collect();
        let values: Vec<_> = chosen.iter().map(|own| format!("{:.4}", own.1)).collect();
        Ok(format!("{}\t{}", labels.join(","), values.join(",")))
    }

    fn label(&self, class: usize, classes: usize) -> String {
        let is_imagenet = classes == 1000 && self.net.input_names().eq(["pixel_values"]);
        let usual = || IMAGENET_CLASSES.lines().nth(class).filter(|_| is_imagenet);
        let label = self.labels.get(class).map(String::as_str).or_else(usual);
        label.map_or_else(|| format!("class {class}"), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use gemmnet::models::Loader;

    use super::*;
    use crate::Cli;

    #[test]
    fn a_model_of_several_labels_names_each_that_applies() {
        let tiny = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures/bert");
        let mut net = Loader::new(tiny).new_head_for(&["a", "b", "c"]).load().unwrap();
        net.set_link("logits", Link::Sigmoid).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let command = ["pretrained", "predict", "cat", "--model", folder.path().to_str().unwrap()];
        for (biases, labels) in [([9.0, -9.0, 5.0], "a,c\t"), ([-9.0; 3], "\t\t")] {
            let bias = net.param_mut("classifier.bias").unwrap();
            bias.value_mut().assign(&ArrayView1::from(&biases));
            models::save(&net, &folder).unwrap();
            let mut out = Vec::new();
            Cli::parse_from(command).run(&mut out).unwrap();
            assert!(out.starts_with(labels.as_bytes()), "{}", String::from_utf8_lossy(&out));
        }
    }
}
