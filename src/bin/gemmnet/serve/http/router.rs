//! The routes that every model has, and the key and the counting that surround all routes.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::rejection::PathRejection;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::Call;
use super::call::Admission;
use super::quota::Quota;
use crate::serve::Options;
use crate::serve::metrics::{self, Metrics, RequestLabels};
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::routes::{Service, unix_time};

const HEALTH: &str = "/health";
const METRICS: &str = "/metrics";
const MODELS: &str = "/v1/models";
/// Metrics give this status to a request whose client left before its answer, as nginx does.
const CLIENT_LEFT: u16 = 499;

struct Server {
    admission: Arc<Admission>,
    key: Option<String>,
    metrics: Metrics,
    /// The paths of the model's own routes.
    paths: Vec<&'static str>,
    description: Value,
    started: u64,
}

type Shared = State<Arc<Server>>;

pub fn router(service: Service, options: &Options, metrics: Metrics) -> Router {
    let admission = Admission {
        model_names: options.names(),
        max_request_bytes: options.max_request_bytes.unwrap_or(service.max_request_bytes),
        requests: Quota {
            limit: options.max_requests.get(),
            used: metrics.queued_requests.clone(),
        },
        memory: Quota { limit: options.max_queue_bytes, used: metrics.queued_bytes.clone() },
    };
    let server = Arc::new(Server {
        admission: Arc::new(admission),
        key: options.api_key.clone(),
        metrics,
        paths: service.routes.iter().map(|route| route.path).collect(),
        description: service.description,
        started: unix_time(),
    });
    let mut router = Router::new()
        .route("/", get(describe))
        .route(HEALTH, get(async || Json(json!({"status": "ok"}))))
        .route(METRICS, get(show_metrics))
        .route(MODELS, get(list_models))
        .route("/v1/models/{*name}", get(show_model))
        .fallback(refuse_path)
        .with_state(Arc::clone(&server));
    for route in service.routes {
        router = router.route(route.path, route.handler);
    }
    router
        .method_not_allowed_fallback(refuse_method)
        // A `Call` applies the limit itself.
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(server, surround))
}

async fn surround(State(server): Shared, mut request: Request, next: Next) -> Response {
    let mut known = server.paths.iter().chain(&["/", HEALTH, METRICS, MODELS]);
    let route = known.find(|&&path| path == request.uri().path()).map_or("other", |path| path);
    let labels = RequestLabels { route, status: CLIENT_LEFT };
    let mut tally = Tally { metrics: &server.metrics, labels };
    let start = Instant::now();

    let response = if route == HEALTH || server.lets_in(request.headers()) {
        request.extensions_mut().insert(Arc::clone(&server.admission));
        next.run(request).await
    } else {
        let message = "the request needs the server's key, as `Authorization: Bearer KEY`";
        Refusal::new(StatusCode::UNAUTHORIZED, message).code("invalid_api_key").into_response()
    };
    tally.labels.status = response.status().as_u16();
    if server.paths.contains(&route) && response.status().is_success() {
        server.metrics.request_seconds.observe(start.elapsed().as_secs_f64());
    }
    response
}

/// Counts a request when it ends, which may be by being dropped.
struct Tally<'a> {
    metrics: &'a Metrics,
    labels: RequestLabels,
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.metrics.requests.get_or_create(&self.labels).inc();
    }
}

impl Server {
    fn lets_in(&self, headers: &HeaderMap) -> bool {
        let Some(key) = &self.key else { return true };
        let credentials = headers.get(header::AUTHORIZATION);
        let parts =
            credentials.and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
        parts.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && token.ct_eq(key.as_bytes()).into()
        })
    }

    fn model_card(&self) -> Value {
        let name = &self.admission.model_names[0];
        json!({"id": name, "object": "model", "created": self.started, "owned_by": "gemmnet"})
    }
}

async fn describe(State(server): Shared) -> Json<Value> {
    Json(server.description.clone())
}

async fn show_metrics(State(server): Shared) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], server.metrics.to_text())
}

async fn list_models(State(server): Shared) -> Json<Value> {
    Json(json!({"object": "list", "data": [server.model_card()]}))
}

async fn show_model(
    State(server): Shared,
    name: Result<Path<String>, PathRejection>,
    call: Call,
) -> Outcome<Json<Value>> {
    call.check_model(&name.map_err(Refusal::invalid)?)?;
    Ok(Json(server.model_card()))
}

async fn refuse_path(State(server): Shared) -> Refusal {
    let message = format_args!(
        "there is no such route: this server answers POST {}, and --task chooses another job",
        server.paths.join(" and ")
    );
    Refusal::new(StatusCode::NOT_FOUND, message).code("unknown_url")
}

async fn refuse_method(request: Request) -> Refusal {
    let message = format!("{} does not take {}", request.uri().path(), request.method());
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message)
}
