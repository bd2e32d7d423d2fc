//! Padding reaches no product, and an encoder runs once.

use gemmnet::data::Ragged;
use gemmnet::layer::{Attention, Embedding, Linear, Mean, Positions, Slice};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2, array};
use gemmnet::network::{Sampler, TransformerLayer};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Shape, Trainer, Workspace};

use crate::recorder::{calls, multiplications};

const WORDS: usize = 7;
const WIDTH: usize = 16;
const HIDDEN: usize = 24;
const LENGTHS: [usize; 4] = [3, 29, 1, 12];

fn count<R>(work: impl FnOnce() -> R) -> usize {
    multiplications(&calls(work)).values().sum::<i32>() as usize
}

/// Counts the multiplications of the weights, and those of attention, in a transformer layer.
fn of_a_layer(steps: usize) -> (usize, usize) {
    (steps * (4 * WIDTH * WIDTH + 2 * WIDTH * HIDDEN), 2 * steps * steps * WIDTH)
}

#[test]
fn a_transformer_multiplies_only_the_real_tokens_of_a_ragged_batch() {
    let tokens = Ragged::new(LENGTHS.map(|length| Array1::from_elem(length, 2))).unwrap();
    let weights: usize = LENGTHS.iter().map(|&length| of_a_layer(length).0).sum();
    let attention: usize = LENGTHS.iter().map(|&length| of_a_layer(length).1).sum();
    for pooling in ["none", "mean", "first"] {
        let mut graph = Network::graph();
        let x = graph.input("tokens", &[Shape::ANY]);
        let mask = graph.optional_input("mask", 1.0);
        let x = graph.add(Embedding::new(WORDS, WIDTH), &[x]);
        let x = graph.add(Positions::learned(32, WIDTH), &[x]);
        let x =
            graph.transformer_layer("layer", TransformerLayer::new(WIDTH, 2, HIDDEN), &[x, mask]);
        let x = match pooling {
            "mean" => graph.add(Mean::new(1), &[x, mask]),
            "first" => graph.add(Slice::at(1, 0), &[x]),
            _ => x,
        };
        let logits = graph.add(Linear::new(WIDTH, WORDS), &[x]);
        graph.output("logits", logits);
        let mut net = graph.build().unwrap();

        let data = Dataset::builder().input("tokens", &tokens);
        let (data, head_rows) = match pooling {
            "none" => (data.target("logits", &tokens), LENGTHS.iter().sum()),
            _ => (data.target("logits", array![0, 1, 2, 3]), LENGTHS.len()),
        };
        let forward = weights + attention + head_rows * WIDTH * WORDS;
        let mut workspace = Workspace::new().threads(1);
        assert_eq!(count(|| net.predict_with(&mut workspace, &tokens).unwrap().len()), forward);

        // Each product has two more in the backward pass, one for each operand.
        let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).epochs(1).threads(1);
        let data = data.build().unwrap();
        assert_eq!(count(|| trainer.fit(&mut net, &data).unwrap()), 3 * forward, "{pooling}");
    }
}

#[test]
fn a_frozen_stem_and_a_wide_head_multiply_no_padding_either() {
    // So many values make each of the two a stage of its own.
    const WIDE: usize = 4096;
    let lengths: Vec<_> = (0..32).map(|row| 1 + row * 11 % 40).collect();
    let tokens = Ragged::new(lengths.iter().map(|&length| Array1::from_elem(length, 2))).unwrap();
    let mut net = Network::sequential(&[Shape::ANY])
        .layer_named("table", Embedding::new(WORDS, WIDE))
        .layer_named("frozen", Linear::new(WIDE, 4))
        .layer(Linear::new(4, 8))
        .layer(Linear::new(8, WIDE))
        .build()
        .unwrap();
    net.set_frozen("table", true).unwrap();
    net.set_frozen("frozen", true).unwrap();

    let data = Dataset::new(&tokens, &tokens).unwrap();
    let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).epochs(1).threads(1);
    let per_token = WIDE * 4 + 2 * 4 * 8 + 3 * 8 * WIDE;
    let expected = lengths.iter().sum::<usize>() * per_token;
    assert_eq!(count(|| trainer.fit(&mut net, &data).unwrap()), expected);
}

#[test]
fn after_the_last_attention_only_a_prompts_last_step_is_multiplied() {
    const STEPS: usize = 9;
    let mut graph = Network::graph();
    let x = graph.input("tokens", &[Shape::ANY]);
    let x = graph.add(Embedding::new(WORDS, WIDTH), &[x]);
    let x =
        graph.transformer_layer("layer", TransformerLayer::new(WIDTH, 2, HIDDEN).causal(), &[x]);
    let logits = graph.add(Linear::new(WIDTH, WORDS), &[x]);
    graph.output("logits", logits);
    let net = graph.build().unwrap();

    let up_to_attention = STEPS * 3 * WIDTH * WIDTH + of_a_layer(STEPS).1;
    let after_attention = WIDTH * (WIDTH + 2 * HIDDEN + WORDS);
    let mut workspace = Workspace::new().threads(1);
    let prompt = Array2::from_elem((1, STEPS), 2);
    let found = count(|| net.predict_next(&mut workspace, &prompt).unwrap().len());
    assert_eq!(found, up_to_attention + after_attention);
}

#[test]
fn an_encoder_and_the_keys_of_cross_attention_are_computed_once() {
    let mut graph = Network::graph();
    let source = graph.input("source", &[Shape::ANY]);
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let memory = graph.add(Embedding::new(WORDS, WIDTH), &[source]);
    let layer = TransformerLayer::new(WIDTH, 2, HIDDEN);
    let memory = graph.transformer_layer("encoder", layer, &[memory]);
    let [k, v] = [(); 2].map(|()| graph.add(Linear::new(WIDTH, WIDTH), &[memory]));
    let x = graph.add(Embedding::new(WORDS, WIDTH), &[tokens]);
    let x = graph.transformer_layer("decoder", layer.causal(), &[x]);
    let x = graph.add(Attention::new(2), &[x, k, v]);
    let logits = graph.add(Linear::new(WIDTH, WORDS), &[x]);
    graph.output("logits", logits);
    let net = graph.build().unwrap();

    let mut workspace = Workspace::new().threads(1);
    let source = array![[1, 2, 3, 4, 5]];
    let found = count(|| {
        let mut sequence = net.start(&mut workspace, &[("source", &source)]).unwrap();
        let tokens = net.generate_in(&mut workspace, &mut sequence, &[0], Sampler::new(1));
        assert_eq!(tokens.unwrap().take(6).map(Result::unwrap).count(), 6);
    });
    let once = of_a_layer(5).0 + of_a_layer(5).1 + 2 * 5 * WIDTH * WIDTH;
    let step = |keys: usize| of_a_layer(1).0 + 2 * (keys + 5) * WIDTH + WIDTH * WORDS;
    assert_eq!(found, once + (1..=6).map(step).sum::<usize>());
}
