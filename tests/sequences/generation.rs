//! The cache, and the sampler.

use gemmnet::data::Ragged;
use gemmnet::layer::*;
use gemmnet::ndarray::{Array1, Axis, Ix3, array, aview1, s};
use gemmnet::network::Sampler;
use gemmnet::{Network, Shape, Workspace};

use crate::common::{assert_close, assert_refused, random};
use crate::counter::allocations;
use crate::sequences::TOLERANCE;
use crate::sequences::language::{POSITIONS, model, text};

fn generate(net: &Network, prompt: &[usize], sampler: Sampler, count: usize) -> Vec<usize> {
    net.generate(&mut Workspace::new(), prompt, sampler)
        .unwrap()
        .take(count)
        .map(Result::unwrap)
        .collect()
}

#[test]
fn cached_logits_are_those_of_the_whole_sequence_however_it_is_cut() {
    let (net, tokens, mut workspace) = (model(8), text(3, POSITIONS, 1), Workspace::new());
    let whole = net.predict_named(&[("tokens", &tokens)]).unwrap().remove("logits").unwrap();
    let whole = whole.into_dimensionality::<Ix3>().unwrap();
    for ends in [vec![1, 2, 3, 4], vec![5, 6, 9, 39, 40], vec![40]] {
        workspace.clear_cache();
        for end in ends {
            let new = tokens.slice(s![.., workspace.cached_steps()..end]);
            let logits = net.predict_next(&mut workspace, &new).unwrap();
            assert_close(
                &format!("step {end}"),
                &logits,
                &whole.index_axis(Axis(1), end - 1),
                TOLERANCE,
            );
            // A plain prediction in between leaves the cache alone.
            net.predict_with(&mut workspace, &tokens.slice(s![..1, ..2])).unwrap();
        }
    }
}

#[test]
fn every_layer_that_treats_steps_alone_can_follow_a_cache() {
    fn check(layer: impl Layer + Clone, step: &[usize]) {
        let kind = layer.kind();
        let example = [&[Shape::ANY], step].concat();
        let net = Network::sequential(&example).layer(layer).build().unwrap();
        let x = random([&[2, 5], step].concat(), 1);
        let whole = net.predict(&x).unwrap();
        let mut workspace = Workspace::new();
        net.predict_next(&mut workspace, &x.slice_axis(Axis(1), (..3).into())).unwrap();
        let last = net.predict_next(&mut workspace, &x.slice_axis(Axis(1), (3..).into())).unwrap();
        assert_close(kind, &last, &whole.slice(s![.., whole.ncols() / 5 * 4..]), TOLERANCE);
    }
    check(L2Normalize::new(), &[6]);
    check(PRelu::new(1), &[6]);
    check(StopGradient::new(), &[6]);
    check(Reshape::new(&[Shape::ANY, 2, 3]), &[6]);
    check(Permute::new(&[0, 1, 3, 2]), &[2, 3]);
    check(Pad::reflect(&[1, 2]), &[6]);
    check(MaxPool1d::new(2), &[6]);
    check(AvgPool2d::new(2), &[4, 4]);
    check(AdaptiveAvgPool2d::new(2), &[4, 4]);
    check(Upsample::nearest(2), &[2, 3]);
}

#[test]
fn a_cache_remembers_the_steps_that_a_mask_hid_from_the_positions() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 4]);
    let mask = graph.add(Slice::at(2, 0), &[x]);
    let y = graph.add(Positions::learned(6, 4), &[x, mask]);
    let y = graph.add(Positions::sinusoidal(), &[y, mask]);
    graph.output("y", y);
    let net = graph.build().unwrap();

    let mut x = random((2, 6, 4), 1);
    x.index_axis_mut(Axis(2), 0)
        .assign(&array![[0., 0., 1., 1., 0., 1.], [1., 0., 1., 1., 1., 1.]]);
    let whole = net.predict(&x).unwrap();
    let mut workspace = Workspace::new();
    for end in [2, 4, 6] {
        let last = net.predict_next(&mut workspace, &x.slice(s![.., end - 2..end, ..])).unwrap();
        assert_close("positions", &last, &whole.slice(s![.., 4 * (end - 1)..4 * end]), TOLERANCE);
    }
}

#[test]
fn generation_draws_from_the_uncached_logits_and_then_from_half_the_window() {
    let (net, mut sampler) = (model(8), Sampler::new(3).temperature(5.0));
    let mut window = text(1, POSITIONS - 4, 2).row(0).to_vec();
    for token in generate(&net, &window, sampler.clone(), 9) {
        if window.len() > POSITIONS {
            window = window.split_off(window.len() - POSITIONS / 2);
        }
        let logits =
            net.predict_named(&[("tokens", &aview1(&window).insert_axis(Axis(0)))]).unwrap();
        assert_eq!(token, sampler.sample(&logits["logits"].slice(s![0, -1, ..]).to_vec()).unwrap());
        window.push(token);
    }
    assert_eq!(window.len(), POSITIONS / 2 + 4);
}

#[test]
fn the_seed_decides_the_tokens() {
    let net = model(8);
    let [first, again, other] =
        [1, 1, 2].map(|seed| generate(&net, &[4], Sampler::new(seed).temperature(5.0), 20));
    assert!(first == again && first != other);
}

#[test]
fn a_warm_step_after_a_cache_allocates_nothing() {
    let (net, tokens, mut workspace) = (model(8), text(2, 9, 1), Workspace::new().threads(1));
    let [cold, warm] = [(); 2].map(|()| {
        let before = allocations();
        workspace.clear_cache();
        for step in tokens.axis_chunks_iter(Axis(1), 1) {
            net.predict_next(&mut workspace, &step).unwrap();
        }
        allocations() - before
    });
    assert!(cold > 0 && warm == 0, "{warm}");
}

#[test]
fn classes_are_drawn_as_often_as_their_settings_say() {
    let logits = [0.1_f32, 0.4, 0.0, 0.2, 0.3].map(f32::ln);
    let cases = [
        (Sampler::new(1), [1.0, 4.0, 0.0, 2.0, 3.0]),
        (Sampler::new(1).temperature(0.5), [1.0, 16.0, 0.0, 4.0, 9.0]),
        (Sampler::new(1).top_k(3), [0.0, 4.0, 0.0, 2.0, 3.0]),
        (Sampler::new(1).top_p(0.6), [0.0, 4.0, 0.0, 0.0, 3.0]),
        (Sampler::new(1).top_k(2).top_p(0.55), [0.0, 1.0, 0.0, 0.0, 0.0]),
        (Sampler::greedy(), [0.0, 1.0, 0.0, 0.0, 0.0]),
    ];
    for (mut sampler, weights) in cases {
        let mut shares = Array1::<f64>::zeros(5);
        (0..10_000).for_each(|_| shares[sampler.sample(&logits).unwrap()] += 1e-4);
        for (share, weight) in shares.iter().zip(weights) {
            let expected = weight / weights.iter().sum::<f64>();
            assert!((share - expected).abs() <= 0.03 * expected.sqrt(), "{sampler:?}: {shares}");
        }
    }
}

#[test]
fn sequences_of_different_lengths_have_no_last_step_in_common() {
    let net = model(8);
    let next = |second: &[usize]| {
        let rows = Ragged::new([aview1(&[1, 2, 3]), aview1(second)]).unwrap();
        net.predict_next(&mut Workspace::new(), &rows).map(|logits| logits.nrows())
    };
    assert_eq!(next(&[4, 5, 6]).unwrap(), 2);
    assert_refused(next(&[4]), &["row 1", "3 steps", "found 1"]);
}

#[test]
fn a_cache_is_never_continued_wrongly() {
    let (mut net, mut workspace) = (model(8), Workspace::new());
    net.predict_next(&mut workspace, &text(2, POSITIONS, 1)).unwrap();
    assert_refused(net.predict_next(&mut workspace, &text(2, 1, 1)), &["at most 40 steps", "41"]);
    assert_eq!(workspace.cached_steps(), 0);

    net.predict_next(&mut workspace, &text(2, 3, 1)).unwrap();
    assert_refused(net.predict_next(&mut workspace, &text(1, 1, 1)), &["2 rows, as the cache has"]);
    net.predict_next(&mut workspace, &text(2, 3, 1)).unwrap();
    assert_refused(model(8).predict_next(&mut workspace, &text(2, 1, 1)), &["other weights"]);
    net.predict_next(&mut workspace, &text(2, 3, 1)).unwrap();
    net.param_mut("table.weight").unwrap().value_mut().fill(0.5);
    assert_refused(net.predict_next(&mut workspace, &text(2, 1, 1)), &["other weights"]);
}
