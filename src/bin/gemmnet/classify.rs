//! `gemmnet classify`: the labels of texts or pictures, or the entities in texts.

use std::num::NonZeroUsize;

use clap::Args;
use gemmnet::tasks::{Ability, Classification, Classifier, Entity, Label};
use gemmnet::{Error, Result};
use serde::Serialize;

use crate::Global;
use crate::io::inputs::{self, Inputs, Pictures};
use crate::io::stdout::Stdout;
use crate::io::{STDIN, stderr};
use crate::model::ModelOptions;

const JOBS: [Ability; 3] =
    [Ability::ClassifyTexts, Ability::ClassifyPictures, Ability::FindEntities];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    inputs: Inputs,
    /// Prints so many of the likeliest labels, each on a line [default: those that apply]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Input<'a> {
    Text(&'a str),
    File(&'a str),
}

#[derive(Serialize)]
struct LabelledInput<'a> {
    #[serde(flatten)]
    input: Input<'a>,
    labels: Vec<Scored<'a>>,
}

#[derive(Serialize)]
struct Scored<'a> {
    label: &'a str,
    score: f32,
}

/// This has the form of the lines that `tune` reads.
#[derive(Serialize)]
struct MarkedText<'a> {
    text: &'a str,
    entities: Vec<Span<'a>>,
}

/// An entity whose ends count characters, as Python's strings and `jq` do.
#[derive(Serialize)]
struct Span<'a> {
    start: usize,
    end: usize,
    label: &'a str,
    score: f32,
    text: &'a str,
}

struct Printer {
    out: Stdout,
    json: bool,
    top: Option<NonZeroUsize>,
    /// The number of texts whose entities have been printed.
    texts: usize,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let inputs = &options.inputs;
    inputs.paths().iter().try_for_each(|path| inputs::check_exists(path))?;
    let classifier = Classifier::new(options.model.load_for(&JOBS)?)?;
    let classifier =
        global.limit(classifier, Classifier::threads).on_notice(stderr::first_notices());
    let mut printer = Printer { out: Stdout::new(), json: global.json, top: options.top, texts: 0 };

    if classifier.abilities().contains(&Ability::ClassifyPictures) {
        inputs.pictures(|pictures| match pictures {
            Pictures::Files(paths) => {
                let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                let files = names.iter().map(|name| Input::File(name));
                printer.labels(files, &classifier.classify_pictures(paths)?)
            }
            Pictures::Piped(bytes) => {
                printer.labels([Input::File(STDIN)], &classifier.classify_picture_bytes(&[bytes])?)
            }
        })
    } else if classifier.abilities().contains(&Ability::FindEntities) {
        if options.top.is_some() {
            return Err(Error::other("this model finds entities, and --top is for labels"));
        }
        inputs.texts(|texts| printer.entities(texts, &classifier.entities(texts)?))
    } else {
        inputs.texts(|texts| {
            printer.labels(texts.iter().map(|text| Input::Text(text)), &classifier.classify(texts)?)
        })
    }
}

impl Printer {
    fn labels<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = Input<'a>>,
        answers: &[Classification],
    ) -> Result<()> {
        for (input, answer) in inputs.into_iter().zip(answers) {
            let labels = match self.top {
                Some(count) => answer.top(count.get()),
                // A model of one output has its score printed however low it is.
                None if answer.scores().len() == 1 => answer.top(1),
                None => answer.chosen(),
            };
            if self.json {
                let scored =
                    labels.iter().map(|label| Scored { label: label.name, score: label.score });
                self.out.json(&LabelledInput { input, labels: scored.collect() })?;
            } else if self.top.is_some() {
                labels.chunks(1).try_for_each(|label| self.row(label, input))?;
            } else {
                self.row(&labels, input)?;
            }
        }
        self.out.show()
    }

    /// Prints some labels, their scores, and the input.
    fn row(&mut self, labels: &[Label<'_>], input: Input<'_>) -> Result<()> {
        let (Input::Text(input) | Input::File(input)) = input;
        let names: Vec<_> = labels.iter().map(|label| label.name).collect();
        let scores: Vec<_> = labels.iter().map(|label| format!("{:.4}", label.score)).collect();
        self.out.row(&[&names.join(","), &scores.join(","), input])
    }

    /// Prints a line for each entity: its label, its score, its words, and the number of its text.
    fn entities(&mut self, texts: &[String], found: &[Vec<Entity>]) -> Result<()> {
        for (text, entities) in texts.iter().zip(found) {
            self.texts += 1;
            let entities = spans(text, entities);
            if self.json {
                self.out.json(&MarkedText { text, entities })?;
                continue;
            }
            for Span { label, score, text, .. } in entities {
                self.out.row(&[label, &format!("{score:.4}"), text, &self.texts.to_string()])?;
            }
        }
        self.out.show()
    }
}

fn spans<'a>(text: &'a str, entities: &'a [Entity]) -> Vec<Span<'a>> {
    let starts: Vec<_> = text.char_indices().map(|(byte, _)| byte).collect();
    let characters_before = |byte| starts.partition_point(|&start| start < byte);
    let span = |entity: &'a Entity| Span {
        start: characters_before(entity.span.start),
        end: characters_before(entity.span.end),
        label: &entity.label,
        score: entity.score,
        text: &text[entity.span.clone()],
    };
    entities.iter().map(span).collect()
}
