//! Models for the tests, among them two whose work can outlast any test.

use gemmnet::layer::Attention;
use gemmnet::{Network, Shape};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::process::Server;
use crate::tasks::folders::{fixture, with_settings};

pub const CHAT: &str = "/v1/chat/completions";
pub const COMPLETIONS: &str = "/v1/completions";
pub const EMBEDDINGS: &str = "/v1/embeddings";
pub const PREDICT: &str = "/predict";

pub fn serve_fixture(name: &str) -> Server {
    Server::start(fixture(name), &[])
}

pub fn serve_network(network: &Network, flags: &[&str]) -> Server {
    let file = NamedTempFile::new().unwrap();
    network.save(file.path()).unwrap();
    Server::start(file.path(), flags)
}

/// Serves a network that is quick on a few steps, and takes many minutes on thousands. Attention takes
/// means, so steps that are all alike come out as they went in.
pub fn serve_deep_attention(flags: &[&str]) -> Server {
    let mut graph = Network::graph();
    let mut x = graph.input("x", &[Shape::ANY, 4]);
    for _ in 0..2000 {
        x = graph.add(Attention::new(1), &[x, x, x]);
    }
    graph.output("y", x);
    serve_network(&graph.build().unwrap(), flags)
}

/// Returns a request to that network, for one example of so many steps.
pub fn steps(count: usize) -> Value {
    json!({"inputs": {"x": [vec![[1, 0, 0, 2]; count]]}})
}

pub fn endless_prediction() -> Value {
    steps(5000)
}

/// Serves the tiny Llama with a context of a million tokens.
pub fn serve_long_llama(flags: &[&str]) -> Server {
    let folder = with_settings("decoders/llama", json!({"max_position_embeddings": 1_000_000}));
    Server::start(folder.path(), flags)
}

pub fn endless_completion() -> Value {
    json!({"prompt": "1", "min_tokens": 500_000, "max_tokens": 500_000})
}

/// Returns a request with some more parameters.
pub fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

/// Returns the value under a key in each item of a list.
pub fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[track_caller]
pub fn assert_close(found: &Value, expected: impl IntoIterator<Item = f32>, tolerance: f32) {
    let found: Vec<f32> = serde_json::from_value(found.clone()).unwrap();
    let expected = Vec::from_iter(expected);
    assert_eq!(found.len(), expected.len());
    let is_close = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_close, "{found:?} is not {expected:?}");
}
