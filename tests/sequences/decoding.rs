//! Sequences that the caller owns, decoded together. The truth is a plain prediction of each alone.

use gemmnet::data::Ragged;
use gemmnet::layer::*;
use gemmnet::ndarray::{Array1, Array2, Axis, array, aview1, s};
use gemmnet::network::{MultiHeadAttention, Sampler, Sequence, TransformerLayer};
use gemmnet::{Init, Network, Shape, Workspace};

use crate::common::{assert_close, assert_refused};
use crate::counter::allocations;
use crate::sequences::TOLERANCE;
use crate::sequences::language::{POSITIONS, WORDS, model, text};

fn row(tokens: &[usize]) -> Array2<usize> {
    aview1(tokens).insert_axis(Axis(0)).to_owned()
}

/// A sequence, with all that it has been given.
#[derive(Clone, Default)]
struct Text {
    sequence: Sequence,
    source: Option<Array2<usize>>,
    tokens: Vec<usize>,
}

impl Text {
    fn from_source(net: &Network, source: &[usize]) -> Self {
        let source = row(source);
        let sequence = net.start(&mut Workspace::new(), &[("source", &source)]).unwrap();
        Self { sequence, source: Some(source), tokens: Vec::new() }
    }

    fn truncate(&mut self, steps: usize) {
        self.sequence.truncate(steps);
        self.tokens.truncate(steps);
    }

    fn logits_without_cache(&self, net: &Network) -> Array1<f32> {
        let tokens = row(&self.tokens);
        let outputs = match &self.source {
            Some(source) => net.predict_named(&[("source", source), ("tokens", &tokens)]),
            None => net.predict_named(&[("tokens", &tokens)]),
        };
        outputs.unwrap()["logits"].slice(s![0, -1, ..]).to_owned()
    }
}

/// Advances the texts in one call, and compares each one's logits with those that it has alone.
#[track_caller]
fn advance(net: &Network, workspace: &mut Workspace, texts: &mut [&mut Text], new: &[&[usize]]) {
    let rows = Ragged::new(new.iter().map(|tokens| aview1(tokens))).unwrap();
    let mut sequences: Vec<_> = texts.iter_mut().map(|text| &mut text.sequence).collect();
    let logits = net.advance(workspace, &mut sequences, &rows).unwrap();
    for (place, text) in texts.iter_mut().enumerate() {
        text.tokens.extend(new[place]);
        assert_eq!(text.sequence.steps(), text.tokens.len());
        let expected = text.logits_without_cache(net);
        assert_close(&format!("{:?}", text.tokens), &logits.row(place), &expected, TOLERANCE);
    }
}

/// Builds a transformer from `source` and `tokens` to `logits`, with relative biases as in T5.
fn translator() -> Network {
    let mut graph = Network::graph();
    let source = graph.input("source", &[Shape::ANY]);
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let memory = graph.add(Embedding::new(WORDS, 8), &[source]);
    let memory = graph.add(Positions::sinusoidal(), &[memory]);
    let memory = graph.transformer_layer("encoder", TransformerLayer::new(8, 2, 16), &[memory]);

    let x = graph.add(Embedding::new(WORDS, 8), &[tokens]);
    let qkv = graph.add(Linear::new(8, 24), &[x]);
    let bias = graph.add(Constant::new(&[2, 7], Init::Normal(1.0)), &[]);
    let y = graph.add(Attention::new(2).causal().scale(1.0).relative_bias(), &[qkv, bias]);
    let x = graph.add(Add::new(), &[x, y]);
    let y =
        graph.multi_head_attention("cross", MultiHeadAttention::new(8, 2), &[x, memory, memory]);
    let x = graph.add(Add::new(), &[x, y]);
    let logits = graph.add(Linear::new(8, WORDS), &[x]);
    graph.output("logits", logits);
    graph.seed(2).build().unwrap()
}

#[test]
fn prompts_of_different_lengths_join_late_are_truncated_and_keep_their_own_logits() {
    let net = &model(8);
    let workspace = &mut Workspace::new();
    let [mut a, mut b, mut c] = <[Text; 3]>::default();
    advance(net, workspace, &mut [&mut a, &mut b], &[&[3, 1, 4, 1, 5, 9, 2], &[6, 5]]);
    advance(net, workspace, &mut [&mut a, &mut b], &[&[3], &[5]]);
    advance(net, workspace, &mut [&mut a, &mut c, &mut b], &[&[8], &[9, 7, 9, 0], &[0]]);
    a.truncate(3);
    advance(net, workspace, &mut [&mut c, &mut b, &mut a], &[&[2], &[3], &[10, 4]]);
    let mut fork = c.clone();
    b.truncate(0);
    for token in 0..WORDS {
        let texts = &mut [&mut a, &mut b, &mut c, &mut fork];
        advance(net, workspace, texts, &[&[token], &[1, token], &[token], &[10 - token]]);
    }
    advance(net, &mut Workspace::new(), &mut [&mut fork], &[&[4]]);
}

#[test]
fn a_window_slides_over_the_cache_and_positions_go_on_counting() {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let words = graph.add(Embedding::new(WORDS, 24), &[tokens]);
    let places = graph.add(PositionIds::new(100, 1), &[tokens]);
    let positions = graph.add(Embedding::new(100, 24), &[places]);
    let qkv = graph.add(Add::new(), &[words, positions]);
    let y = graph.add(Attention::new(2).causal().window(4).rotary(100.0), &[qkv]);
    let logits = graph.add(Linear::new(8, WORDS), &[y]);
    graph.output("logits", logits);
    let net = &graph.build().unwrap();

    let workspace = &mut Workspace::new();
    let [mut a, mut b] = <[Text; 2]>::default();
    let long = Vec::from_iter((0..70).map(|step| step * 7 % WORDS));
    advance(net, workspace, &mut [&mut a, &mut b], &[&long, &[6, 1]]);
    a.truncate(66);
    for token in 0..WORDS {
        advance(net, workspace, &mut [&mut a, &mut b], &[&[token], &[1, token]]);
    }
}

#[test]
fn sources_of_different_lengths_are_decoded_together() {
    let net = &translator();
    let workspace = &mut Workspace::new();
    let mut a = Text::from_source(net, &[1, 2, 3, 4, 5, 6]);
    let mut b = Text::from_source(net, &[7, 8]);
    advance(net, workspace, &mut [&mut a, &mut b], &[&[0], &[0, 4, 2, 2, 9, 1]]);
    advance(net, workspace, &mut [&mut b, &mut a], &[&[3], &[5]]);
    let mut fork = b.clone();
    fork.truncate(0);
    advance(net, workspace, &mut [&mut a, &mut b, &mut fork], &[&[1, 1, 6, 7], &[2], &[6]]);
}

#[test]
fn an_encoder_decoder_generates_the_tokens_of_its_plain_predictions() {
    let net = &translator();
    let mut text = Text::from_source(net, &[1, 2, 3, 4]);
    let mut workspace = Workspace::new();
    let mut sampler = Sampler::new(4);
    // The second prompt follows the first one's tokens.
    for prompt in [&[0][..], &[5, 6]] {
        let tokens = net.generate_in(&mut workspace, &mut text.sequence, prompt, sampler.clone());
        let tokens: Vec<_> = tokens.unwrap().take(6).map(Result::unwrap).collect();
        text.tokens.extend(prompt);
        for token in tokens {
            let logits = text.logits_without_cache(net);
            assert_eq!(token, sampler.sample(&logits.to_vec()).unwrap());
            text.tokens.push(token);
        }
        text.tokens.pop();
        assert_eq!(text.sequence.steps(), text.tokens.len());
    }
}

#[test]
fn a_recurrent_decoder_starts_from_its_encoders_state_and_attends_under_its_mask() {
    let mut graph = Network::graph();
    let source = graph.input("source", &[Shape::ANY]);
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let mask = graph.optional_input("mask", 1.0);
    let x = graph.add(Embedding::new(WORDS, 4), &[source]);
    let encoder = graph.recurrent("encoder", Lstm::new(4, 3).bidirectional(), &[x, mask]);
    let x = graph.add(Embedding::new(WORDS, 4), &[tokens]);
    let x = graph.add(Lstm::new(4, 6), &[x, encoder.state]);
    let x = graph.add(Attention::new(2), &[x, encoder.steps, encoder.steps, mask]);
    let logits = graph.add(Linear::new(6, WORDS), &[x]);
    graph.output("logits", logits);
    let net = &graph.build().unwrap();

    let workspace = &mut Workspace::new();
    let mut a = Text::from_source(net, &[1, 2, 3]);
    let mut b = Text::from_source(net, &[4, 5]);
    let padded = [("source", &array![[4, 5, 9, 9]] as _), ("mask", &array![[1, 1, 0, 0]] as _)];
    b.sequence = net.start(workspace, &padded).unwrap();
    advance(net, workspace, &mut [&mut a], &[&[0, 1]]);
    advance(net, workspace, &mut [&mut a, &mut b], &[&[2], &[0, 7, 3]]);
    a.truncate(0);
    b.truncate(1);
    advance(net, workspace, &mut [&mut a, &mut b], &[&[5], &[5]]);
}

#[test]
fn a_decoding_step_allocates_nothing_in_the_room_that_was_reserved() {
    fn check(net: &Network, mut sequences: [Sequence; 2]) {
        let mut workspace = Workspace::new().threads(1);
        sequences.iter_mut().for_each(|sequence| sequence.reserve(POSITIONS).unwrap());
        let prompts = Ragged::new([aview1(&[1, 2, 3]), aview1(&[4])]).unwrap();
        net.advance(&mut workspace, &mut sequences, &prompts).unwrap();
        let tokens = text(2, POSITIONS - 3, 1);
        let before = allocations();
        for step in tokens.axis_chunks_iter(Axis(1), 1) {
            net.advance(&mut workspace, &mut sequences, &step).unwrap();
        }
        sequences.iter_mut().for_each(|sequence| sequence.truncate(2));
        net.advance(&mut workspace, &mut sequences, &prompts).unwrap();
        assert_eq!(allocations() - before, 0);
    }
    check(&model(8), Default::default());
    let net = translator();
    check(&net, [&[1, 2][..], &[3, 4, 5]].map(|source| Text::from_source(&net, source).sequence));
}

#[test]
fn a_step_that_fails_leaves_every_sequence_as_it_was() {
    let mut net = model(8);
    let workspace = &mut Workspace::new();
    let [mut a, mut b] = <[Text; 2]>::default();
    advance(&net, workspace, &mut [&mut a, &mut b], &[&[1, 2, 3], &[4]]);
    let mut refuse = |first: &[usize], second: &[usize], parts: &[&str]| {
        let rows = Ragged::new([aview1(first), aview1(second)]).unwrap();
        assert_refused(
            net.advance(workspace, &mut [&mut a.sequence, &mut b.sequence], &rows),
            parts,
        );
    };
    refuse(&[1], &[2, 3, 99], &["row 1, column 2", "99"]);
    refuse(&[1], &[], &["sequence 1", "at least one"]);
    refuse(&[1], &[0; POSITIONS], &["sequence 1", "at most 40 steps", "41"]);
    let one = array![[1]];
    let both = &mut [&mut a.sequence, &mut b.sequence];
    assert_refused(net.advance(workspace, both, &one), &["each of the 2 sequences"]);
    assert_refused(net.advance(workspace, &mut both[..0], &one), &["at least one"]);
    assert_refused(both[0].reserve(usize::MAX), &["the cache"]);
    advance(&net, workspace, &mut [&mut a, &mut b], &[&[5], &[6, 7]]);

    net.param_mut("table.weight").unwrap().value_mut().fill(0.5);
    assert_refused(net.advance(workspace, &mut [&mut a.sequence], &one), &["other weights"]);
    a.truncate(0);
    advance(&net, workspace, &mut [&mut a], &[&[5, 2]]);
}

#[test]
fn keys_that_were_cached_before_a_later_layer_failed_are_forgotten() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 3]);
    let y = graph.add(Attention::new(1).causal(), &[x]);
    let mask = graph.add(Slice::at(2, 0), &[x]);
    let y = graph.add(Positions::sinusoidal(), &[y, mask]);
    graph.output("y", y);
    let net = graph.build().unwrap();

    let x = array![[[1.0, 0.5, 2.0], [0.0, 0.3, -1.0], [1.0, -0.7, 4.0]]];
    let mut workspace = Workspace::new();
    let sequences = &mut [Sequence::new()];
    net.advance(&mut workspace, sequences, &x.slice(s![.., ..2, ..])).unwrap();
    assert_refused(net.advance(&mut workspace, sequences, &array![[[7.0, 9.0, 9.0]]]), &["mask"]);
    let last = net.advance(&mut workspace, sequences, &x.slice(s![.., 2.., ..])).unwrap();
    assert_close("after an error", &last, &net.predict(&x).unwrap().slice(s![.., 2..]), TOLERANCE);
}

#[test]
fn a_source_must_be_given_once_for_one_sequence() {
    let net = translator();
    let workspace = &mut Workspace::new();
    let one = array![[1]];
    assert_refused(net.advance(workspace, &mut [Sequence::new()], &one), &["2 inputs", "`start`"]);
    assert_refused(net.start(workspace, &[("source", &one), ("tokens", &one)]), &["0 inputs"]);
    assert_refused(
        net.start(workspace, &[("source", &text(2, 3, 1))]),
        &["`source`", "one example"],
    );
    assert_refused(net.start(workspace, &[("tokens", &one)]), &["earlier steps"]);
    let mut mixed = [Text::from_source(&net, &[1]).sequence, Sequence::new()];
    assert_refused(
        net.advance(workspace, &mut mixed, &text(2, 1, 1)),
        &["sequence 1", "other inputs"],
    );
    assert_refused(translator().advance(workspace, &mut mixed[..1], &one), &["other weights"]);
}

#[test]
fn steps_cannot_read_an_input_that_has_no_rows() {
    let mut graph = Network::graph();
    let operands = [graph.input("x", &[Shape::ANY, 2]), graph.fixed_input("shift", &[2])];
    let y = graph.add(Add::new(), &operands);
    graph.output("y", y);
    let started = graph.build().unwrap().start(&mut Workspace::new(), &[("shift", &array![1, 2])]);
    assert_refused(started, &["`shift`", "no batch axis"]);
}
