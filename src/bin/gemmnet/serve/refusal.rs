//! Why a request gets no answer, in the form of OpenAI's errors.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use gemmnet::Error;
use serde_json::{Value, json};

use super::work::Panic;

/// A message may quote what the client sent, so it is cut after this many bytes.
const MAX_MESSAGE_BYTES: usize = 1000;

pub type Outcome<T> = Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    message: String,
    parameter: Option<String>,
    code: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: shortened(message.to_string()), parameter: None, code: None }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub fn not_json(error: &serde_json::Error) -> Self {
        Self::invalid(format_args!("the body is not JSON: {error}")).code("invalid_json")
    }

    pub fn bug() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Panic)
    }

    /// Adds the word by which programs know this refusal.
    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Names the parameter that is at fault.
    pub fn about(self, parameter: impl Display) -> Self {
        let parameter = shortened(parameter.to_string());
        let message = format!("`{parameter}`: {}", self.message);
        Self { message, parameter: Some(parameter), ..self }
    }

    /// Tells JSON that does not fit the model from what is not JSON at all, as `/predict` does.
    pub fn unprocessable(mut self) -> Self {
        if self.status == StatusCode::BAD_REQUEST && self.code != Some("invalid_json") {
            self.status = StatusCode::UNPROCESSABLE_ENTITY;
        }
        self
    }

    pub fn to_json(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            StatusCode::INTERNAL_SERVER_ERROR => "server_error",
            _ => "invalid_request_error",
        };
        let Self { message, parameter, code, .. } = self;
        json!({"error": {"message": message, "type": kind, "param": parameter, "code": code}})
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        text.push('…');
    }
    text
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match &error {
            Error::OutOfMemory { .. } => Self::too_large(error),
            Error::Shape { expected, .. } if expected.contains("the model's context") => {
                Self::invalid(error).code("context_length_exceeded")
            }
            // The file is the client's own, or has a path that no client should learn.
            Error::Format { problem, .. } => Self::invalid(problem),
            Error::Other(cause) if cause.is::<Panic>() => Self::bug(),
            _ => Self::invalid(error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.to_json())).into_response();
        let mut add = |name, value| {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        };
        match self.status {
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY => return response,
            StatusCode::UNAUTHORIZED => add(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => add(header::RETRY_AFTER, "1"),
            _ => {}
        }
        // The rest of the request may be unread, so the connection cannot carry another.
        add(header::CONNECTION, "close");
        response
    }
}
