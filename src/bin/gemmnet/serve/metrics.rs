//! What Prometheus can learn of the server. No label holds anything that a client wrote.

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
pub struct RequestLabels {
    pub route: &'static str,
    pub status: u16,
}

/// A clone counts into the same numbers.
#[derive(Clone)]
pub struct Metrics {
    pub requests: Family<RequestLabels, Counter>,
    pub request_seconds: Histogram,
    pub queued_requests: Gauge,
    pub queued_bytes: Gauge,
    pub batch_size: Histogram,
    pub running_inputs: Gauge,
    pub prompt_tokens: Counter,
    pub generated_tokens: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            request_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 18)),
            queued_requests: Gauge::default(),
            queued_bytes: Gauge::default(),
            batch_size: Histogram::new(exponential_buckets(1.0, 2.0, 11)),
            running_inputs: Gauge::default(),
            prompt_tokens: Counter::default(),
            generated_tokens: Counter::default(),
        }
    }
}

impl Metrics {
    /// Returns the numbers of this moment, in Prometheus' format.
    pub fn to_text(&self) -> String {
        let own = self.clone();
        let mut registry = Registry::with_prefix("gemmnet");
        registry.register("requests", "Requests by route and status", own.requests);
        registry.register("request_seconds", "Time until an answer starts", own.request_seconds);
        registry.register("queued_requests", "Requests under way", own.queued_requests);
        registry.register("queued_bytes", "Memory set aside for requests", own.queued_bytes);
        registry.register("batch_size", "Inputs or replies that shared a pass", own.batch_size);
        registry.register("running_inputs", "Inputs or replies in this pass", own.running_inputs);
        registry.register("prompt_tokens", "Tokens read for replies", own.prompt_tokens);
        registry.register("generated_tokens", "Tokens written in replies", own.generated_tokens);
        let mut output = String::new();
        text::encode(&mut output, &registry).expect("a string takes any text");
        output
    }
}
