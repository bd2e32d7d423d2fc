//! A request that has been read whole, and has its place in the queue.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Serialize;

use super::pace::{Pace, ServersTurn};
use super::quota::{Quota, Share};
use crate::serve::fields::Fields;
use crate::serve::refusal::{Outcome, Refusal};

/// A number of an answer takes this much memory: twice as a float, and once in JSON.
pub const BYTES_PER_NUMBER: usize = 24;

/// What decides whether a request is let in.
pub struct Admission {
    /// Answers carry the first.
    pub model_names: Vec<String>,
    pub max_request_bytes: usize,
    pub requests: Quota,
    pub memory: Quota,
}

/// It counts against the quotas until its answer has been sent, or its client has left.
pub struct Call {
    pub body: Bytes,
    head: Parts,
    admission: Arc<Admission>,
    memory: Share,
    _place: Share,
    _turn: ServersTurn,
}

impl<S: Sync> FromRequest<S> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        let (mut head, body) = request.into_parts();
        let admission: Arc<Admission> = head.extensions.remove().ok_or_else(Refusal::bug)?;
        let pace: Arc<Pace> = head.extensions.remove().ok_or_else(Refusal::bug)?;
        // A client holds only what it has sent, so those that stall keep nobody out.
        let mut memory = Share::of(&admission.memory);
        let body = read(body, admission.max_request_bytes, &mut memory).await?;
        if head.uri.query().is_some_and(|query| !query.is_empty()) {
            return Err(Refusal::invalid("parameters go in the body, and not in the URL"));
        }
        let mut place = Share::of(&admission.requests);
        place.grow(1)?;
        Ok(Self { body, head, admission, memory, _place: place, _turn: pace.servers_turn() })
    }
}

async fn read(body: Body, limit: usize, memory: &mut Share) -> Outcome<Bytes> {
    let too_large = || {
        Refusal::too_large(format_args!(
            "the request is over --max-request-bytes, which is {limit}"
        ))
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal::invalid("the body is cut short or malformed"))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        // The inputs that are read from the body take about as much again.
        memory.grow(2 * chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into_boxed_slice().into())
}

impl Call {
    pub fn is_json(&self) -> bool {
        let content_type = self.head.headers.get(header::CONTENT_TYPE);
        let content_type = content_type.and_then(|value| value.to_str().ok()).unwrap_or_default();
        let essence = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        essence == "application/json" || essence.ends_with("+json")
    }

    /// Returns the parameters of a request in JSON.
    pub fn fields(&self) -> Outcome<Fields<'_>> {
        if !self.is_json() {
            let message = "the request needs the header `Content-Type: application/json`";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        Fields::of_body(&self.body)
    }

    /// Refuses what is left of the parameters of one of OpenAI's routes, and another model's name.
    pub fn finish(&self, mut fields: Fields<'_>) -> Outcome<()> {
        let model: Option<String> = fields.optional("model")?;
        fields.skip(&["user"]);
        fields.finish()?;
        model.map_or(Ok(()), |name| self.check_model(&name))
    }

    /// Returns the parts of a request that is a form.
    pub async fn form(&self) -> Outcome<Multipart> {
        let request = Request::from_parts(self.head.clone(), Body::from(self.body.clone()));
        Multipart::from_request(request, &()).await.map_err(|_| {
            let message = "the request must be `multipart/form-data`";
            Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
        })
    }

    /// Refuses a request for another model, whose client would take this one's answer for its own.
    pub fn check_model(&self, name: &str) -> Outcome<()> {
        if self.admission.model_names.iter().any(|own| own == name) {
            return Ok(());
        }
        let message = format_args!(
            "this server has `{}`, to which --name can give further names; it lacks `{name}`",
            self.model()
        );
        Err(Refusal::new(StatusCode::NOT_FOUND, message).about("model").code("model_not_found"))
    }

    pub fn model(&self) -> &str {
        &self.admission.model_names[0]
    }

    /// Sets memory aside for so many parts of an answer, before any work is done.
    pub fn reserve(&mut self, count: usize, bytes_each: usize) -> Outcome<()> {
        self.memory.grow(count.saturating_mul(bytes_each))
    }

    pub fn answer(self, answer: &impl Serialize) -> Outcome<Response> {
        let bytes = serde_json::to_vec(answer).map_err(|_| Refusal::bug())?;
        Ok(self.answer_as("application/json", bytes))
    }

    pub fn answer_as(self, content_type: &'static str, bytes: Vec<u8>) -> Response {
        let body = Bytes::from_owner(Answer { bytes, _call: self });
        ([(header::CONTENT_TYPE, content_type)], body).into_response()
    }
}

/// An answer keeps its call's place until its last byte has been written.
struct Answer {
    bytes: Vec<u8>,
    _call: Call,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
