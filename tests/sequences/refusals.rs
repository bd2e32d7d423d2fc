//! Bad settings, shapes, masks and prompts.

use gemmnet::layer::*;
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Loss};
use gemmnet::ndarray::{Array2, array};
use gemmnet::network::{Sampler, TransformerLayer};
use gemmnet::{Network, Shape, Workspace};

use crate::common::{assert_refused, random};
use crate::sequences::language::{POSITIONS, model, text};

#[test]
fn heads_must_fit_the_widths() {
    let (x, narrow) = (random((2, 3, 12), 1), random((2, 3, 6), 1));
    assert_refused(Attention::new(5).apply(&[&x, &x, &x]), &["a width that 5 heads divide", "12"]);
    assert_refused(Attention::new(3).apply(&[&x]), &["side by side", "9 heads"]);
    assert_refused(Attention::new(0).apply(&[&x]), &["heads must be at least 1"]);
    assert_refused(Attention::new(usize::MAX).apply(&[&x]), &["heads divide"]);
    assert_refused(Attention::new(4).key_heads(3).apply(&[&x]), &["divides the 4 heads"]);
    assert_refused(Attention::new(4).key_heads(0).apply(&[&x]), &["divides the 4 heads"]);
    assert_refused(Attention::new(2).apply(&[&x, &narrow, &x]), &["keys", "(2, T, 12)"]);
    assert_refused(
        Attention::new(2).apply(&[&x, &x, &random((2, 4, 12), 1)]),
        &["values", "(2, 3, …)"],
    );
    assert_refused(Attention::new(4).rotary(1e4).apply(&[&x, &x, &x]), &["an even width"]);
    assert_refused(Attention::new(2).dropout(1.5).apply(&[&x]), &["dropout"]);

    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 10]);
    let y = graph.transformer_layer("layer", TransformerLayer::new(10, 4, 8), &[x]);
    graph.output("y", y);
    assert_refused(graph.build(), &["heads", "divides the width of 10", "4"]);
}

#[test]
fn a_mask_must_have_a_0_or_a_1_for_each_step() {
    fn check(layer: impl Layer) {
        let (x, layer) = (random((2, 3, 12), 1), layer.seeded(1).unwrap());
        assert_refused(
            layer.apply(&[&x, &Array2::<f32>::ones((3, 3))]),
            &["mask", "(2, 3)", "(3, 3)"],
        );
        let additive = array![[0.0, 0.0, 0.0], [0.0, 0.0, -1e9]];
        assert_refused(layer.apply(&[&x, &additive]), &["mask, row 1, column 2", "1, which keeps"]);
    }
    check(Attention::new(2));
    check(Lstm::new(12, 2));
    check(Mean::new(1));
    check(Max::new(1));
    check(Last::new(1));
}

#[test]
fn a_prompt_must_fit_the_positions() {
    let (net, mut workspace) = (model(8), Workspace::new());
    assert_refused(
        net.predict(&text(1, POSITIONS + 1, 1)),
        &["at most 40 steps", "positions", "41"],
    );
    assert_refused(
        net.generate(&mut workspace, &[0; 41], Sampler::greedy()),
        &["prompt", "at most 40", "41"],
    );
    assert_refused(
        net.generate(&mut workspace, &[], Sampler::greedy()),
        &["prompt", "at least one"],
    );
    let mut tokens = net.generate(&mut workspace, &[99], Sampler::greedy()).unwrap();
    assert_refused(tokens.next().unwrap(), &["embedding index", "99"]);
    assert!(tokens.next().is_none());
}

#[test]
fn a_layer_that_sees_later_steps_cannot_follow_a_cache() {
    fn check(layer: impl Layer + Clone, example: usize, parts: &[&str]) {
        let net = Network::sequential(&[example, 6]).layer(layer).build().unwrap();
        assert_refused(net.predict_next(&mut Workspace::new(), &random((1, 3, 6), 1)), parts);
    }
    check(Attention::new(1), Shape::ANY, &["(Attention)", "earlier steps"]);
    check(Gru::new(6, 2).bidirectional(), Shape::ANY, &["(GRU)", "earlier steps"]);
    check(Mean::new(1), Shape::ANY, &["(Mean)", "earlier steps"]);
    check(Reshape::new(&[Shape::ANY, 3]), Shape::ANY, &["(Reshape)", "earlier steps"]);
    check(Permute::new(&[0, 2, 1]), Shape::ANY, &["(Permute)", "earlier steps"]);
    check(Gru::new(6, 2), 3, &["Shape::ANY"]);

    // This keeps the steps only while the second free extent is 64.
    let net = Network::sequential(&[Shape::ANY; 2]).layer(Reshape::new(&[Shape::ANY, 64]));
    let x = random((1, 3, 128), 1);
    assert_refused(net.build().unwrap().predict_next(&mut Workspace::new(), &x), &["(Reshape)"]);
}

#[test]
fn other_settings_and_shapes_are_checked() {
    let (x, lstm) = (random((2, 3, 4), 1), Lstm::new(4, 5).seeded(1).unwrap());
    assert_refused(lstm.apply(&[&x, &random((2, 1, 5), 1)]), &["first state", "(2, 2, 5)"]);
    assert_refused(lstm.apply(&[&random((2, 4), 1)]), &["(B, T, 4)"]);
    assert_refused(Gru::new(4, 0).seeded(1), &["weight_ih_l0"]);
    assert_refused(Network::sequential(&[3, 4]).layer(Lstm::new(4, usize::MAX)).build(), &["LSTM"]);
    assert_refused(Permute::new(&[0, 1, 1]).apply(&[&x]), &["each axis", "(0, 1, 1)"]);
    assert_refused(Slice::new(2, 2..5).apply(&[&x]), &["at least 5 places on axis 2"]);
    assert_refused(Slice::new(1, 2..2).apply(&[&x]), &["not empty"]);
    assert_refused(Slice::at(3, 0).apply(&[&x]), &["axis 3"]);
    assert_refused(Concat::new(1).apply(&[&x, &random((3, 1, 4), 1)]), &["differ in no other"]);
    assert_refused(GaussianNoise::new(-1.0).apply(&[&x]), &["deviation"]);
    assert_refused(
        Network::sequential(&[2]).layer(Embedding::new(3, 2).padding_index(3)).build(),
        &["padding index", "below 3"],
    );

    assert_refused(Sampler::new(1).top_k(0).sample(&[1.0]), &["top-k"]);
    assert_refused(Sampler::new(1).top_p(1.5).sample(&[1.0]), &["top-p"]);
    assert_refused(Sampler::new(1).temperature(-1.0).sample(&[1.0]), &["temperature"]);
    for logits in [&[][..], &[1.0, f32::NAN], &[f32::INFINITY], &[f32::NEG_INFINITY]] {
        assert_refused(Sampler::new(1).sample(logits), &["logits"]);
    }

    let logits = random((2, 3), 1);
    assert_refused(
        CrossEntropy::new().ignore_index(-100).mean(logits.view(), &array![0, -1], None),
        &["label", "-1"],
    );
    assert_refused(
        BinaryCrossEntropy::new().pos_weight(&[1.0, 2.0]).mean(logits.view(), &logits.abs(), None),
        &["positive weights"],
    );
}
