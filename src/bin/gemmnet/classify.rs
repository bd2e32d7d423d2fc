//! The classes of pictures and texts.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use gemmnet::models;
use gemmnet::tasks::{Ability, Classification, Classifier, Entity};
use gemmnet::{Error, Result};

use crate::{Common, PICTURE_MODEL, files, notify, print};

/// Answers are printed after each group of so many pictures.
const PICTURES_PER_GROUP: usize = 64;

#[derive(Args)]
pub struct Classify {
    /// A picture: JPEG, PNG, WebP, GIF, BMP or TIFF
    picture: PathBuf,
}

impl Classify {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let classifier = load(common.folder(PICTURE_MODEL)?, common)?;
        for label in classifier.classify_pictures(&[self.picture])?[0].top(5) {
            print(out, format!("{:.4}\t{}", label.score, label.name))?;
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
        let classifier = load(models::fetch(common.model.as_ref().ok_or_else(unnamed)?)?, common)?;
        let inputs = match &self.file {
            Some(file) => files::lines(file)?.into_iter().map(|line| line.text).collect(),
            None => self.inputs,
        };
        if classifier.abilities().contains(&Ability::ClassifyPictures) {
            let mut groups = inputs.chunks(PICTURES_PER_GROUP);
            groups.try_for_each(|paths| {
                print_labels(out, paths, &classifier.classify_pictures(paths)?)
            })
        } else if classifier.abilities().contains(&Ability::FindEntities) {
            print_entities(out, &inputs, &classifier.entities(&inputs)?)
        } else {
            print_labels(out, &inputs, &classifier.classify(&inputs)?)
        }
    }
}

fn load(folder: PathBuf, common: &Common) -> Result<Classifier> {
    let classifier = Classifier::load(folder)?.on_notice(notify);
    Ok(common.threads.into_iter().fold(classifier, Classifier::threads))
}

/// Prints a line for each input: the labels that apply, their scores, and the input.
fn print_labels(out: &mut impl Write, inputs: &[String], answers: &[Classification]) -> Result<()> {
    for (input, answer) in inputs.iter().zip(answers) {
        // A model of one output has its score printed however low it is.
        let chosen = if answer.scores().len() == 1 { answer.top(1) } else { answer.chosen() };
        let names: Vec<_> = chosen.iter().map(|label| label.name).collect();
        let scores: Vec<_> = chosen.iter().map(|label| format!("{:.4}", label.score)).collect();
        print(out, format!("{}\t{}\t{input}", names.join(","), scores.join(",")))?;
    }
    Ok(())
}

/// Prints a line for each entity: its label, its score, and its words.
fn print_entities(out: &mut impl Write, texts: &[String], found: &[Vec<Entity>]) -> Result<()> {
    for (text, entities) in texts.iter().zip(found) {
        for Entity { label, span, score, .. } in entities {
            print(out, format!("{label}\t{score:.4}\t{}", &text[span.clone()]))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::Parser;
    use gemmnet::loss::Link;
    use gemmnet::models::Loader;
    use gemmnet::ndarray::ArrayView1;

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
