//! The requests, their answers, and the status of each refusal.

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use gemmnet::table::TableModel;
use gemmnet::{Error, Network};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A model says what it takes, and answers requests in its own terms.
pub trait Model: Send + Sync + 'static {
    type Request: DeserializeOwned + Send;
    type Answer: Serialize + Send;

    fn describe(&self) -> Value;

    fn answer(&self, request: &Self::Request) -> Result<Self::Answer, Error>;
}

struct Refusal {
    status: StatusCode,
    message: String,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.message }))).into_response()
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self { status: rejection.status(), message: rejection.body_text() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::OutOfMemory { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { status, message: error.to_string() }
    }
}

/// The network of a table's model is served with its encoder, without which its numbers mean nothing.
pub fn router(network: Network, max_request_bytes: usize) -> Result<Router, Error> {
    let routes = match TableModel::is_in(&network) {
        true => routes(TableModel::from_network(network)?),
        false => routes(network),
    };
    Ok(routes.layer(DefaultBodyLimit::max(max_request_bytes)))
}

fn routes<M: Model>(model: M) -> Router {
    Router::new()
        .route("/", get(describe::<M>))
        .route("/predict", post(answer::<M>))
        .with_state(Arc::new(model))
}

async fn describe<M: Model>(State(model): State<Arc<M>>) -> Json<Value> {
    Json(model.describe())
}

async fn answer<M: Model>(
    State(model): State<Arc<M>>,
    request: Result<Json<M::Request>, JsonRejection>,
) -> Result<Json<M::Answer>, Refusal> {
    let Json(request) = request?;
    let outcome = tokio::task::spawn_blocking(move || model.answer(&request)).await;
    let status = StatusCode::INTERNAL_SERVER_ERROR;
    let answer = outcome.map_err(|error| Refusal { status, message: error.to_string() })??;
    Ok(Json(answer))
}
