//! `/v1/classify` with a model that labels tokens: the entities in texts.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use gemmnet::tasks::{Classifier, Entity};
use gemmnet::{Error, Result};
use serde::Serialize;

use super::inputs::{MAX_INPUTS, read_texts, share_of_text};
use crate::serve::http::Call;
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};

/// A text is read whole, and its tokens take about a hundred times its size.
const MAX_TEXT_BYTES: usize = 256 << 10;
/// An answer takes so many times the size of its texts if about every other word is an entity.
const BYTES_PER_BYTE: usize = 20;

struct Tagger(Classifier);

pub fn handler(classifier: Classifier, setup: Setup) -> Result<MethodRouter> {
    Ok(post(find).with_state(Batcher::start(Tagger(classifier), setup)?))
}

#[derive(Serialize)]
struct Answer {
    data: Vec<Item>,
    model: String,
}

#[derive(Serialize)]
struct Item {
    index: usize,
    entities: Vec<Found>,
}

/// An entity whose place counts characters, since JSON's texts have no bytes.
#[derive(Serialize)]
struct Found {
    label: String,
    score: f32,
    text: String,
    start: usize,
    end: usize,
}

async fn find(State(batcher): State<Arc<Batcher<Tagger>>>, mut call: Call) -> Outcome<Response> {
    let mut fields = call.fields()?;
    let texts = read_texts(&mut fields, "input", MAX_INPUTS)?;
    call.finish(fields)?;
    if let Some(index) = texts.iter().position(|text| text.len() > MAX_TEXT_BYTES) {
        let problem = format_args!("a text may have {MAX_TEXT_BYTES} bytes: send it in parts");
        return Err(Refusal::too_large(problem).about(format_args!("input[{index}]")));
    }
    call.reserve(call.body.len(), BYTES_PER_BYTE)?;

    let found = batcher.run(texts).await?.into_iter().enumerate();
    let data = found.map(|(index, entities)| Item { index, entities }).collect();
    let model = call.model().to_owned();
    call.answer(&Answer { data, model })
}

impl Batched for Tagger {
    type Input = String;
    type Output = Vec<Found>;

    fn share(&self, text: &String) -> f64 {
        share_of_text(text.len())
    }

    fn run(&self, texts: &[String]) -> Result<Vec<Vec<Found>>> {
        let entities = self.0.entities(texts)?;
        Ok(texts.iter().zip(entities).map(|(text, own)| locate(text, own)).collect())
    }

    fn blame(_: &String, index: usize, error: Error) -> Refusal {
        Refusal::from(error).about(format_args!("input[{index}]"))
    }
}

fn locate(text: &str, entities: Vec<Entity>) -> Vec<Found> {
    let starts: Vec<_> = text.char_indices().map(|(start, _)| start).collect();
    let characters_before = |byte| starts.partition_point(|&start| start < byte);
    let found = entities.into_iter().map(|Entity { label, score, span, .. }| Found {
        label,
        score,
        start: characters_before(span.start),
        end: characters_before(span.end),
        text: text[span].to_owned(),
    });
    found.collect()
}
