//! `Ragged` batches, which run without their padding. The truth is the same batch as plain arrays.

use gemmnet::data::{DatasetBuilder, Ragged};
use gemmnet::layer::*;
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array1, Array2, Array3, Axis, array, s};
use gemmnet::network::{GraphBuilder, MultiHeadAttention, NodeId, TransformerLayer};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Init, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random};
use crate::counter::allocations;
use crate::sequences::TOLERANCE;
use crate::sequences::language::{WORDS, model, text};

const LENGTHS: [usize; 5] = [9, 1, 37, 0, 20];

/// Rows of tokens, both as they are and padded with zeros.
struct Sentences {
    ragged: Ragged,
    padded: Array2<usize>,
    mask: Array2<f32>,
}

fn sentences(lengths: &[usize], seed: u64) -> Sentences {
    let mut padded = text(lengths.len(), *lengths.iter().max().unwrap(), seed);
    let mask = Array2::from_shape_fn(padded.dim(), |at| f32::from(at.1 < lengths[at.0]));
    padded.zip_mut_with(&mask, |token, &kept| *token *= kept as usize);
    let rows = lengths.iter().enumerate().map(|(row, &length)| padded.slice(s![row, ..length]));
    Sentences { ragged: Ragged::new(rows).unwrap(), padded, mask }
}

/// Builds a network from `tokens` and `mask`, through `layers` on vectors of 8, to `logits`.
fn network(layers: impl FnOnce(&mut GraphBuilder, NodeId, NodeId) -> NodeId) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let mask = graph.optional_input("mask", 1.0);
    let x = graph.add(Embedding::new(WORDS, 8), &[tokens]);
    let x = layers(&mut graph, x, mask);
    let logits = graph.add(Linear::new(8, WORDS), &[x]);
    graph.output("logits", logits);
    graph.seed(1).build().unwrap()
}

fn encode(graph: &mut GraphBuilder, x: NodeId, mask: NodeId) -> NodeId {
    let x = graph.add(Positions::learned(40, 8), &[x]);
    let x = graph.add(Dropout2d::new(0.1), &[x]);
    let x = graph.transformer_layer("layer", TransformerLayer::new(8, 2, 16), &[x, mask]);
    let k = graph.add(Linear::new(8, 4), &[x]);
    let bias = graph.add(Constant::new(&[2, 9], Init::Normal(1.0)), &[]);
    let attention = Attention::new(2).key_heads(1).rotary(50.0).relative_bias();
    let y = graph.add(attention, &[x, k, k, bias, mask]);
    let y = graph.add(Gru::new(8, 4).bidirectional(), &[y, mask]);
    graph.add(Add::new(), &[x, y])
}

/// Returns networks with an output for each step. The last two let their padding reach real steps.
fn taggers() -> [Network; 4] {
    let unmasked = |graph: &mut GraphBuilder, x, _| graph.add(Attention::new(2), &[x, x, x]);
    let convolved = |graph: &mut GraphBuilder, x, _| {
        let x = graph.add(Permute::new(&[0, 2, 1]), &[x]);
        let x = graph.add(Conv1d::new(8, 8, 3).padding(1), &[x]);
        let x = graph.add(Permute::new(&[0, 2, 1]), &[x]);
        graph.add(LayerNorm::new(8), &[x])
    };
    [model(8), network(encode), network(unmasked), network(convolved)]
}

fn classifier() -> Network {
    network(|graph, x, mask| {
        let x = encode(graph, x, mask);
        let mean = graph.add(Mean::new(1), &[x, mask]);
        let largest = graph.add(Max::new(1), &[x, mask]);
        let first = graph.add(Slice::at(1, 0), &[x]);
        let last = graph.add(Last::new(1), &[x, mask]);
        let sum = graph.add(Add::new(), &[mean, largest]);
        let sum = graph.add(Add::new(), &[sum, last]);
        graph.add(Add::new(), &[sum, first])
    })
}

/// Takes one step of plain SGD with a rate of 1 from the same weights on both sets, with the same
/// dropout, and compares the steps, which are the gradients.
#[track_caller]
fn assert_same_gradients(net: &Network, ragged: &Dataset<'_>, padded: &Dataset<'_>) {
    let [found, expected] = [ragged, padded].map(|data| {
        let mut trained = net.clone();
        let mut trainer = Trainer::new(CrossEntropy::new().ignore_index(-100), Sgd::new(1.0));
        trainer = trainer.epochs(1).shuffle(false).seed(3);
        trainer.fit(&mut trained, data).unwrap();
        let steps = net.params().zip(trained.params());
        let steps = steps.flat_map(|(before, after)| &before.1.value() - &after.1.value());
        Array1::from_iter(steps)
    });
    assert_close("gradients", &found, &expected, TOLERANCE);
    assert!(expected.iter().any(|gradient| gradient.abs() > 0.01));
}

/// Returns labels for each step, as they are and padded with the index that the loss ignores.
fn tags(lengths: &[usize]) -> (Ragged, Array2<f32>) {
    let tags = sentences(lengths, 7);
    (tags.ragged, tags.padded.mapv(|tag| tag as f32) + (tags.mask - 1.0) * 100.0)
}

fn ragged_set(x: &Sentences) -> DatasetBuilder<'_> {
    Dataset::builder().input("tokens", &x.ragged)
}

fn padded_set(x: &Sentences) -> DatasetBuilder<'_> {
    Dataset::builder().input("tokens", &x.padded).input("mask", &x.mask)
}

#[test]
fn real_steps_have_the_outputs_of_the_padded_batch() {
    let x = sentences(&LENGTHS, 1);
    let predict = |net: &Network| {
        let found = net.predict_named(&[("tokens", &x.ragged)]).unwrap().remove("logits");
        let expected = net.predict_named(&[("tokens", &x.padded), ("mask", &x.mask)]);
        [found.unwrap(), expected.unwrap().remove("logits").unwrap()]
    };
    for net in taggers() {
        let [found, expected] = predict(&net).map(|y| y * x.mask.view().insert_axis(Axis(2)));
        assert_close("steps", &found, &expected, TOLERANCE);
    }
    let [found, expected] = predict(&classifier());
    assert_close("pooled", &found, &expected, TOLERANCE);
}

#[test]
fn all_gradients_are_those_of_the_padded_batch() {
    let x = sentences(&LENGTHS, 1);
    // Targets may be shorter or longer than their inputs.
    for lengths in [LENGTHS, [4, 6, 37, 2, 20]] {
        let (ragged_tags, padded_tags) = tags(&lengths);
        let ragged = ragged_set(&x).target("logits", ragged_tags).build().unwrap();
        let padded = padded_set(&x).target("logits", padded_tags).build().unwrap();
        taggers().iter().for_each(|net| assert_same_gradients(net, &ragged, &padded));
    }
    let labels = array![0, 3, 1, 2, 9];
    let ragged = ragged_set(&x).target("logits", &labels).build().unwrap();
    let padded = padded_set(&x).target("logits", &labels).build().unwrap();
    assert_same_gradients(&classifier(), &ragged, &padded);
    let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(1.0));
    let [found, expected] =
        [ragged, padded].map(|data| trainer.evaluate(&classifier(), &data).unwrap());
    assert!((found.loss - expected.loss).abs() < TOLERANCE * expected.loss);
}

#[test]
fn padding_that_a_plain_target_or_a_plain_mask_counts_is_still_computed() {
    let x = sentences(&LENGTHS, 1);
    let net = network(encode);
    let every_step = text(5, 37, 2);
    let ragged = ragged_set(&x).target("logits", &every_step).build().unwrap();
    let padded = padded_set(&x).target("logits", &every_step).build().unwrap();
    assert_same_gradients(&net, &ragged, &padded);

    let ones = Array2::<f32>::ones((5, 37));
    let (ragged_tags, padded_tags) = tags(&LENGTHS);
    let ragged = ragged_set(&x).input("mask", &ones).target("logits", ragged_tags);
    let padded = Dataset::builder().input("tokens", &x.padded).target("logits", padded_tags);
    assert_same_gradients(&net, &ragged.build().unwrap(), &padded.build().unwrap());
    let found = net.predict_named(&[("tokens", &x.ragged), ("mask", &ones)]).unwrap();
    assert_eq!(found, net.predict_named(&[("tokens", &x.padded)]).unwrap());
}

#[test]
fn sources_and_targets_are_packed_each_by_their_own_lengths() {
    let mut graph = Network::graph();
    let source = graph.input("source", &[Shape::ANY]);
    let mask = graph.input("mask", &[Shape::ANY]);
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let memory = graph.add(Embedding::new(WORDS, 8), &[source]);
    let memory = encode(&mut graph, memory, mask);
    let x = graph.add(Embedding::new(WORDS, 8), &[tokens]);
    let x = graph.transformer_layer("decoder", TransformerLayer::new(8, 2, 8).causal(), &[x]);
    let cross = MultiHeadAttention::new(8, 2).dropout(0.1);
    let x = graph.multi_head_attention("cross", cross, &[x, memory, memory, mask]);
    let logits = graph.add(Linear::new(8, WORDS), &[x]);
    graph.output("logits", logits);

    let lengths = [2, 11, 5, 3, 1];
    let source = sentences(&LENGTHS, 1);
    let tokens = sentences(&lengths, 2);
    let (ragged_tags, padded_tags) = tags(&lengths);
    let ragged = ragged_set(&tokens).input("source", &source.ragged);
    let ragged = ragged.input("mask", source.ragged.mask()).target("logits", ragged_tags);
    let padded = Dataset::builder().input("tokens", &tokens.padded).input("source", &source.padded);
    let padded = padded.input("mask", &source.mask).target("logits", padded_tags);
    let net = graph.build().unwrap();
    assert_same_gradients(&net, &ragged.build().unwrap(), &padded.build().unwrap());
}

#[test]
fn a_frozen_stem_leaves_out_only_the_padding_that_no_later_layer_sees() {
    // The stem has enough values to run apart from the layers that are trained.
    let lengths: Vec<_> = (0..32).map(|row| 1 + row * 11 % 40).collect();
    let x = sentences(&lengths, 1);
    let labels = Array1::from_shape_fn(32, |row| row % 3);
    let ragged = ragged_set(&x).target("logits", &labels).build().unwrap();
    let padded = padded_set(&x).target("logits", &labels).build().unwrap();
    for operands in [1, 2] {
        let mut net = network(|graph, x, mask| {
            let x = graph.add(Linear::new(8, 4096), &[x]);
            let x = graph.add(Dropout::new(0.1), &[x]);
            let x = graph.add(Linear::new(4096, 8), &[x]);
            let x = graph.add_named("trained", Linear::new(8, 8), &[x]);
            graph.add(Mean::new(1), &[x, mask][..operands])
        });
        for (name, param) in net.params_mut() {
            param.set_frozen(!name.starts_with("trained"));
        }
        assert_same_gradients(&net, &ragged, &padded);
    }
}

#[test]
fn packed_steps_have_the_same_bits_on_any_threads_and_allocate_nothing() {
    let lengths: Vec<_> = (0..64).map(|row| 1 + row * 11 % 40).collect();
    let x = sentences(&lengths, 1);
    let data = ragged_set(&x).target("logits", tags(&lengths).0).build().unwrap();
    let trainer = || Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).batch_size(64);
    let [one, three] = [1, 3].map(|threads| {
        let mut net = model(32);
        trainer().epochs(2).threads(threads).fit(&mut net, &data).unwrap();
        net
    });
    assert_same_bits("threads", &three, &one);

    let mut workspace = Workspace::new().threads(1);
    let [_, warm] = [(); 2].map(|()| {
        let before = allocations();
        one.predict_with(&mut workspace, &x.ragged).unwrap();
        allocations() - before
    });
    assert_eq!(warm, 0);
    let mut counts = Vec::with_capacity(8);
    let counting = trainer().batch_size(16).shuffle(false).epochs(2).threads(1).on_step(|_, _| {
        counts.push(allocations());
        Ok(gemmnet::train::Control::Continue)
    });
    { counting }.fit(&mut model(8), &data).unwrap();
    assert_eq!(counts[4], counts[7]);
}

#[test]
fn a_bad_value_is_found_in_its_own_row_and_column() {
    let net = network(encode);
    let tokens = Ragged::new([array![1, 2, 3, 4], array![2], array![5, 99]]).unwrap();
    assert_refused(net.predict(&tokens), &["row 2, column 1", "99"]);
    let tokens = Ragged::new([array![1, 1, 1], array![1], array![1, 2]]).unwrap();
    let as_mask = net.predict_named(&[("tokens", &tokens), ("mask", &tokens)]);
    assert_refused(as_mask, &["mask, row 2, column 1"]);
}

#[test]
fn an_input_that_is_also_an_output_keeps_its_real_steps() {
    let net = Network::sequential(&[Shape::ANY, 2]).layer(Dropout::new(0.5)).build().unwrap();
    let x: Array3<f32> = random((2, 3, 2), 1);
    let ragged = Ragged::new([x.slice(s![0, ..1, ..]), x.slice(s![1, .., ..])]).unwrap();
    let y = net.predict(&ragged).unwrap().into_shape_with_order((2, 3, 2)).unwrap();
    assert_eq!(y.slice(s![.., 0, ..]), x.slice(s![.., 0, ..]));
    assert_eq!(y.slice(s![1, .., ..]), x.slice(s![1, .., ..]));
    let data = Dataset::new(&ragged, &ragged).unwrap();
    assert_eq!(Trainer::new(Mse::new(), Sgd::new(0.1)).evaluate(&net, &data).unwrap().loss, 0.0);
}
