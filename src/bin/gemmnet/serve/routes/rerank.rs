//! `/v1/rerank`, in the form that Cohere's and Jina's clients send.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::tasks::Reranker;
use gemmnet::{Error, Result};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::inputs::{MAX_INPUTS, Read, Reading, Receipt, share_of_text};
use super::{MAX_BYTES_OF_TEXT, Route, Service};
use crate::serve::fields::{self, Fields};
use crate::serve::http::Call;
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};

/// A document's result takes this much memory, beside its text.
const BYTES_PER_RESULT: usize = 160;

pub fn service(reranker: Reranker, setup: Setup) -> Result<Service> {
    let reranker = reranker.threads(setup.threads).interrupt_when(setup.is_deserted());
    let handler = post(rerank).with_state(Batcher::start(reranker, setup)?);
    Ok(Service {
        routes: vec![Route { path: "/v1/rerank", handler }],
        description: json!({"task": "rerank"}),
        max_request_bytes: MAX_BYTES_OF_TEXT,
    })
}

#[derive(Serialize)]
struct Answer<'a> {
    results: Vec<Ranked<'a>>,
    #[serde(flatten)]
    receipt: Receipt,
}

#[derive(Serialize)]
struct Ranked<'a> {
    index: usize,
    relevance_score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<Document<'a>>,
}

#[derive(Serialize)]
struct Document<'a> {
    text: &'a str,
}

async fn rerank(
    State(batcher): State<Arc<Batcher<Reranker>>>,
    mut call: Call,
) -> Outcome<Response> {
    let mut fields = call.fields()?;
    let query: Arc<str> = fields.required::<String>("query")?.into();
    let documents = fields::one_or_many(fields.required("documents")?, "documents", MAX_INPUTS)?;
    let documents = documents.into_iter().enumerate().map(|(index, own)| read_document(own, index));
    let documents = documents.collect::<Outcome<Vec<_>>>()?;
    let top_n = fields.optional("top_n")?.unwrap_or(usize::MAX);
    let returns_documents = fields.optional("return_documents")?.unwrap_or(false);
    call.finish(fields)?;
    call.reserve(documents.len(), BYTES_PER_RESULT)?;
    call.reserve(usize::from(returns_documents), call.body.len())?;

    let pairs = documents.iter().map(|document| (Arc::clone(&query), Arc::clone(document)));
    let scores = batcher.run(pairs.collect()).await?;
    let results = scores.iter().zip(&documents).enumerate().map(|(index, (score, text))| Ranked {
        index,
        relevance_score: score.value,
        document: returns_documents.then_some(Document { text }),
    });
    let mut results: Vec<_> = results.collect();
    results.sort_by(|a, b| b.relevance_score.total_cmp(&a.relevance_score));
    results.truncate(top_n);
    let receipt = Receipt::new(call.model(), &scores);
    call.answer(&Answer { results, receipt })
}

/// Reads a text, or an object that has one as `text`.
fn read_document(value: &RawValue, index: usize) -> Outcome<Arc<str>> {
    let name = format_args!("documents[{index}]");
    if !value.get().starts_with('{') {
        return fields::parse::<String>(value, name).map(Arc::from);
    }
    let mut fields = Fields::of(value, name)?;
    let text: String = fields.required("text")?;
    fields.finish().map(|()| text.into())
}

impl Batched for Reranker {
    /// A query and a document.
    type Input = (Arc<str>, Arc<str>);
    type Output = Read<f32>;

    fn share(&self, (query, document): &Self::Input) -> f64 {
        share_of_text(query.len() + document.len())
    }

    fn run(&self, pairs: &[Self::Input]) -> Result<Vec<Self::Output>> {
        let read = |pair| Reading::of(self.tokenizer(), |tokenizer| tokenizer.encode_pairs(pair));
        Read::zip(self.score_pairs(pairs)?, pairs.chunks(1).map(read))
    }

    fn blame(_: &Self::Input, index: usize, error: Error) -> Refusal {
        Refusal::from(error).about(format_args!("documents[{index}]"))
    }
}
