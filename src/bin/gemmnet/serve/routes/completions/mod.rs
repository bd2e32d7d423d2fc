//! OpenAI's `/v1/chat/completions` and `/v1/completions`.

mod answer;
mod messages;
mod request;

use std::num::NonZeroUsize;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::Result;
use gemmnet::tasks::Generator;
use serde_json::json;

use super::{MAX_BYTES_OF_TEXT, Route, Service};
use crate::serve::http::Call;
use crate::serve::refusal::Outcome;
use crate::serve::work::{Decoder, Setup};
use answer::Completion;
use request::Request;

/// A token that its client has yet to read takes about this much memory.
const BYTES_PER_TOKEN: usize = 128;
/// No context ends an encoder-decoder's reply, so `max_tokens` counts up to this or the context.
const LONGEST_REPLY: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Chat,
    Plain,
}

struct LanguageModel {
    decoder: Decoder,
    longest_reply: usize,
}

pub fn service(generator: Generator, max_replies: NonZeroUsize, setup: Setup) -> Result<Service> {
    let context = generator.context();
    let decoder = Decoder::start(generator, max_replies, setup)?;
    let model = Arc::new(LanguageModel { decoder, longest_reply: context.max(LONGEST_REPLY) });
    let route = |path, kind| {
        let handler = post(move |model, call| complete(model, call, kind));
        Route { path, handler: handler.with_state(Arc::clone(&model)) }
    };
    Ok(Service {
        routes: vec![
            route("/v1/chat/completions", Kind::Chat),
            route("/v1/completions", Kind::Plain),
        ],
        description: json!({"task": "generate", "context": context}),
        max_request_bytes: MAX_BYTES_OF_TEXT,
    })
}

async fn complete(
    State(model): State<Arc<LanguageModel>>,
    mut call: Call,
    kind: Kind,
) -> Outcome<Response> {
    let request = Request::read(&call, kind, model.longest_reply)?;
    let orders = request.orders();
    call.reserve(orders.len() * request.expected_tokens, BYTES_PER_TOKEN)?;
    let completion = Completion::new(call, kind, &request, model.decoder.submit(orders));
    if request.streams { completion.stream().await } else { completion.whole().await }
}
