//! A language model with every layer that can follow a cache, and text for it.

use gemmnet::layer::*;
use gemmnet::ndarray::Array2;
use gemmnet::network::TransformerLayer;
use gemmnet::{Network, Shape};

use crate::common::random;

pub const WORDS: usize = 11;
pub const POSITIONS: usize = 40;

/// Builds a model from `tokens`, and a `mask` that may be left out, to `logits`.
pub fn model(width: usize) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let mask = graph.optional_input("mask", 1.0);
    let table = graph.add_named("table", Embedding::new(WORDS, width), &[tokens]);
    let x = graph.add(Positions::learned(POSITIONS, width), &[table, mask]);
    let x = graph.add(Positions::sinusoidal(), &[x]);
    let x = graph.add(GaussianNoise::new(0.1), &[x]);
    let x = graph.transformer_layer(
        "layer",
        TransformerLayer::new(width, 2, width).causal(),
        &[x, mask],
    );
    let kv = graph.add(Linear::new(width, width / 2), &[x]);
    let attention = Attention::new(4).key_heads(2).causal().rotary(100.0).dropout(0.2);
    let y = graph.add(attention, &[x, kv, kv]);
    let y = graph.add(Lstm::new(width, width), &[y, mask]);
    let y = graph.add(Gru::new(width, width), &[y]);
    let x = graph.add(Add::new(), &[x, y]);
    let x = graph.add(RmsNorm::new(width), &[x]);
    let logits = graph.tied_head("head", table, x);
    graph.output("logits", logits);
    graph.seed(5).build().unwrap()
}

pub fn text(rows: usize, steps: usize, seed: u64) -> Array2<usize> {
    random((rows, steps), seed).mapv(|x| ((x + 1.0) / 2.0 * WORDS as f32) as usize)
}
