//! `/v1/classify`: the labels of texts or pictures.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::tasks::{Ability, Classification, Classifier, Label};
use gemmnet::{Error, Result};
use serde::Serialize;
use serde_json::json;

use super::inputs::{Input, Medium, Read, Reading, Receipt};
use super::{Route, Service, entities};
use crate::serve::http::{BYTES_PER_NUMBER, Call};
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};

const DEFAULT_TOP_K: usize = 5;
/// A label with its name and its score takes about this much memory in an answer.
const BYTES_PER_LABEL: usize = 128;

pub fn service(classifier: Classifier, setup: Setup) -> Result<Service> {
    let classifier = classifier.threads(setup.threads).interrupt_when(setup.is_deserted());
    let medium = Medium::of(classifier.tokenizer());
    let description = json!({"task": "classify", "reads": medium, "labels": classifier.labels()});
    let handler = match classifier.abilities().contains(&Ability::FindEntities) {
        true => entities::handler(classifier, setup)?,
        false => post(classify).with_state(Batcher::start(classifier, setup)?),
    };
    let routes = vec![Route { path: "/v1/classify", handler }];
    Ok(Service { routes, description, max_request_bytes: medium.max_request_bytes() })
}

#[derive(Serialize)]
struct Answer<'a> {
    data: Vec<Item<'a>>,
    #[serde(flatten)]
    receipt: Receipt,
}

#[derive(Serialize)]
struct Item<'a> {
    index: usize,
    #[serde(flatten)]
    best: Scored<'a>,
    /// The labels that apply, which may be several or none where they do not exclude each other.
    chosen: Vec<&'a str>,
    top: Vec<Scored<'a>>,
}

#[derive(Serialize)]
struct Scored<'a> {
    label: &'a str,
    score: f32,
}

async fn classify(
    State(batcher): State<Arc<Batcher<Classifier>>>,
    mut call: Call,
) -> Outcome<Response> {
    let medium = Medium::of(batcher.model.tokenizer());
    let mut top_k = DEFAULT_TOP_K;
    let inputs = if medium == Medium::Pictures && !call.is_json() {
        vec![Input::Picture(call.body.clone())]
    } else {
        let mut fields = call.fields()?;
        let inputs = medium.read(&mut fields)?;
        top_k = fields.optional("top_k")?.unwrap_or(top_k);
        call.finish(fields)?;
        inputs
    };
    let labels = batcher.model.labels().len();
    call.reserve(inputs.len(), labels * BYTES_PER_NUMBER + labels.min(top_k) * BYTES_PER_LABEL)?;

    let answers = batcher.run(inputs).await?;
    let items = answers.iter().enumerate().map(|(index, Read { value, .. })| Item {
        index,
        best: value.best().into(),
        chosen: value.chosen().iter().map(|label| label.name).collect(),
        top: value.top(top_k).iter().map(|&label| label.into()).collect(),
    });
    let receipt = Receipt::new(call.model(), &answers);
    call.answer(&Answer { data: items.collect(), receipt })
}

impl<'a> From<Label<'a>> for Scored<'a> {
    fn from(label: Label<'a>) -> Self {
        Self { label: label.name, score: label.score }
    }
}

impl Batched for Classifier {
    type Input = Input;
    type Output = Read<Classification>;

    fn share(&self, input: &Input) -> f64 {
        input.share()
    }

    fn run(&self, inputs: &[Input]) -> Result<Vec<Self::Output>> {
        let texts: Vec<_> = inputs.iter().filter_map(Input::text).collect();
        let pictures: Vec<_> = inputs.iter().filter_map(Input::picture).collect();
        let answers = match Medium::of(self.tokenizer()) {
            Medium::Texts => self.classify(&texts)?,
            Medium::Pictures => self.classify_picture_bytes(&pictures)?,
        };
        let readings = inputs.iter().map(|input| {
            Reading::of(self.tokenizer(), |tokenizer| tokenizer.encode(input.text().as_slice()))
        });
        Read::zip(answers, readings)
    }

    fn blame(_: &Input, index: usize, error: Error) -> Refusal {
        Refusal::from(error).about(format_args!("input[{index}]"))
    }
}
