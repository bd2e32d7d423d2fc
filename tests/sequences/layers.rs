//! Layers on sequences that are long enough to be cut up, with dropout, and on padding.

use gemmnet::check::GradientCheck;
use gemmnet::layer::*;
use gemmnet::ndarray::{Array2, Array3, ArrayView2, Axis, Ix3, array, s};
use gemmnet::network::TransformerLayer;
use gemmnet::{Gradients, Network, Shape, Workspace};

use crate::common::{assert_close, product_by_loops, random};
use crate::sequences::TOLERANCE;

/// Returns the output of one head, and the gradients of q, k and v, in f64.
fn by_loops(
    [q, k, v, dy]: [ArrayView2<'_, f64>; 4],
    sees: impl Fn(usize, usize) -> bool,
) -> [Array2<f64>; 4] {
    let root = (q.ncols() as f64).sqrt();
    let mut p = product_by_loops(q, k.t());
    p.indexed_iter_mut()
        .for_each(|((i, j), p)| *p = if sees(i, j) { (*p / root).exp() } else { 0.0 });
    p /= &p.sum_axis(Axis(1)).mapv(|sum| sum.max(f64::MIN_POSITIVE)).insert_axis(Axis(1));
    let dp = product_by_loops(dy, v.t());
    let ds = &p * (&dp - (&p * &dp).sum_axis(Axis(1)).insert_axis(Axis(1))) / root;
    [(p.view(), v), (ds.view(), k), (ds.t(), q), (p.t(), dy)].map(|(a, b)| product_by_loops(a, b))
}

#[test]
fn long_sequences_agree_with_plain_loops_under_both_masks() {
    for (queries, keys, causal) in
        [(150, 150, true), (70, 141, true), (133, 50, false), (75, 20, true)]
    {
        let [q, k, v, dy] = [(queries, 1), (keys, 2), (keys, 3), (queries, 4)]
            .map(|(steps, seed)| random((1, steps, 5), seed) * 2.0);
        let mask =
            Array2::from_shape_fn((1, keys), |(_, key)| u8::from(key % 7 != 0 && key + 9 < keys));
        let layer = if causal { Attention::new(1).causal() } else { Attention::new(1) };
        let y = layer.apply(&[&q, &k, &v, &mask]).unwrap();
        let gradients = layer.gradients(&[&q, &k, &v, &mask], &dy).unwrap().inputs;

        let exact = [&q, &k, &v, &dy].map(|x| x.index_axis(Axis(0), 0).mapv(f64::from));
        let sees = |query, key| mask[[0, key]] == 1 && (!causal || key + queries <= query + keys);
        for (found, expected) in
            [y].iter().chain(&gradients).zip(by_loops(exact.each_ref().map(|x| x.view()), sees))
        {
            assert_close(
                &format!("{queries} by {keys}"),
                &found.index_axis(Axis(0), 0),
                &expected,
                TOLERANCE,
            );
        }
    }
}

#[test]
fn weights_that_training_keeps_give_the_gradients_of_those_computed_again() {
    let net = Network::sequential(&[100, 24])
        .layer(Attention::new(4).key_heads(2).causal())
        .build()
        .unwrap();
    let [kept, again] = [true, false].map(|training| {
        let mut workspace = Workspace::new().training(training).input_gradients(true);
        let pass = net.forward(&mut workspace, &random((2, 100, 24), 1)).unwrap();
        let pass = pass
            .backward(&net, &[("output", &random((2, 100, 12), 2))], &mut Gradients::new())
            .unwrap();
        pass.gradient("input").unwrap().to_owned()
    });
    assert_eq!(kept, again);
}

#[test]
fn a_recurrent_layer_gives_a_large_batch_what_it_gives_each_example() {
    fn check(layer: impl Layer) {
        let (layer, x, dy) =
            (layer.seeded(1).unwrap(), random((70, 9, 3), 1), random((70, 9, 4), 2));
        let mask = random((70, 9), 3).mapv(|x| u8::from(x > -0.5));
        let (y, all) =
            (layer.apply(&[&x, &mask]).unwrap(), layer.gradients(&[&x, &mask], &dy).unwrap());
        let mut sums: Vec<_> = all.params.iter().map(|whole| whole * 0.0).collect();
        for row in 0..70 {
            let one = s![row..=row, .., ..];
            let (x, mask) = (x.slice(one), mask.slice(s![row..=row, ..]));
            let own = layer.gradients(&[&x, &mask], &dy.slice(one)).unwrap();
            assert_close("y", &y.slice(one), &layer.apply(&[&x, &mask]).unwrap(), TOLERANCE);
            assert_close("dx", &all.inputs[0].slice(one), &own.inputs[0], TOLERANCE);
            sums.iter_mut().zip(&own.params).for_each(|(sum, own)| *sum += own);
        }
        sums.iter()
            .zip(&all.params)
            .for_each(|(sum, whole)| assert_close("dw", whole, sum, TOLERANCE));
    }
    check(Lstm::new(3, 2).bidirectional());
    check(Gru::new(3, 2).bidirectional());
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() {
    let (x, mask) = (random((2, 3, 12), 1) * 1e4, array![[0, 0, 0], [0, 0, 1]]);
    let layer = Attention::new(2).causal();
    let y = layer.apply(&[&x, &mask]).unwrap();
    let dx = layer.gradients(&[&x, &mask], &random((2, 3, 4), 2)).unwrap().inputs.remove(0);
    for values in [y, dx] {
        let (hidden, seen) = values.as_slice().unwrap().split_at(values.len() / 6 * 5);
        assert!(hidden.iter().all(|&value| value == 0.0));
        assert!(
            seen.iter().all(|value| value.is_finite()) && seen.iter().any(|&value| value != 0.0)
        );
    }
}

#[test]
fn dropout_and_noise_have_the_gradients_of_their_draws() {
    let (x, check) = (random((2, 5, 12), 1), GradientCheck::new().elements(40));
    check.layer(Attention::new(2).causal().dropout(0.3), &[&x]).unwrap();
    check.layer(GaussianNoise::new(0.5), &[&x, &random((2, 5, 12), 2)]).unwrap();
}

#[test]
fn dropout_drops_its_share_of_the_weights_and_only_in_training() {
    // With equal scores and the identity for values, the output is the weights themselves.
    let (same, identity) =
        (Array3::<f32>::zeros((1, 50, 1)), Array2::<f32>::eye(50).insert_axis(Axis(0)));
    let mut graph = Network::graph();
    let (x, v) = (graph.input("x", &[50, 1]), graph.input("v", &[50, 50]));
    let y = graph.add(Attention::new(1).dropout(0.2), &[x, x, v]);
    graph.output("y", y);
    let (net, mut workspace) = (graph.build().unwrap(), Workspace::new());
    let pass = net.forward_named(&mut workspace, &[("x", &same), ("v", &identity)]).unwrap();
    let kept: Vec<_> =
        pass.output("y").unwrap().into_iter().copied().filter(|&p| p != 0.0).collect();
    assert!((1_930..2_070).contains(&kept.len()) && kept.iter().all(|p| (p - 0.025).abs() < 1e-7));
    assert!(
        net.predict_named(&[("x", &same), ("v", &identity)]).unwrap()["y"]
            .iter()
            .all(|&p| p == 0.02)
    );
}

#[test]
fn positions_count_only_the_steps_that_a_mask_keeps() {
    let x = random((3, 5, 6), 1);
    let dy = random((3, 5, 6), 2);
    let mask = array![[0, 0, 1, 1, 1], [1, 0, 1, 0, 1], [1, 1, 1, 0, 0]];
    let places = [[0, 1, 0, 1, 2], [0, 1, 1, 3, 2], [0, 1, 2, 3, 4]];
    let learned = Positions::learned(5, 6).seeded(1).unwrap();
    for layer in [learned.clone(), Positions::sinusoidal()] {
        let table = layer.apply(&[&Array3::<f32>::zeros((1, 5, 6))]).unwrap();
        let expected = Array3::from_shape_fn(x.dim(), |(row, step, feature)| {
            x[[row, step, feature]] + table[[0, places[row][step], feature]]
        });
        assert_close("positions", &layer.apply(&[&x, &mask]).unwrap(), &expected, TOLERANCE);
    }

    let mut expected = Array2::<f32>::zeros((5, 6));
    for (&place, dy) in places.as_flattened().iter().zip(dy.rows()) {
        expected.row_mut(place).scaled_add(1.0, &dy);
    }
    let gradients = learned.gradients(&[&x, &mask], &dy).unwrap();
    assert_close("the table's gradient", &gradients.params[0], &expected, TOLERANCE);
    assert_close("the input's gradient", &gradients.inputs[0], &dy, TOLERANCE);
}

#[test]
fn a_sentence_gives_the_same_alone_and_padded_in_a_batch() {
    let mut graph = Network::graph();
    let (x, mask) = (graph.input("x", &[Shape::ANY, 8]), graph.input("mask", &[Shape::ANY]));
    let y = graph.add(Positions::sinusoidal(), &[x]);
    let y = graph.transformer_layer("layer", TransformerLayer::new(8, 2, 16), &[y, mask]);
    let y = graph.add(Lstm::new(8, 3).bidirectional(), &[y, mask]);
    let y = graph.add(Gru::new(6, 3).bidirectional(), &[y, mask]);
    let mean = graph.add(Mean::new(1), &[y, mask]);
    graph.output("steps", y);
    graph.output("mean", mean);
    let net = graph.build().unwrap();

    let (x, mask) = (random((2, 6, 8), 1), array![[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]]);
    let padded = net.predict_named(&[("x", &x), ("mask", &mask)]).unwrap();
    let alone = net
        .predict_named(&[("x", &x.slice(s![1.., ..4, ..])), ("mask", &mask.slice(s![1.., ..4]))])
        .unwrap();
    let steps = padded["steps"].view().into_dimensionality::<Ix3>().unwrap();
    assert_close("steps", &steps.slice(s![1.., ..4, ..]), &alone["steps"], TOLERANCE);
    assert_close("mean", &padded["mean"].slice(s![1.., ..]), &alone["mean"], TOLERANCE);
}

#[test]
fn the_last_kept_step_is_taken_and_gets_the_gradient_wherever_the_padding_lies() {
    let x = random((4, 3, 5), 1);
    let dy = random((4, 5), 2);
    let mask = array![[1, 1, 0], [0, 1, 1], [1, 0, 0], [0, 0, 0]];
    let mut y = Array2::zeros(dy.dim());
    let mut dx = Array3::zeros(x.dim());
    for (row, step) in [1, 2, 0].into_iter().enumerate() {
        y.row_mut(row).assign(&x.slice(s![row, step, ..]));
        dx.slice_mut(s![row, step, ..]).assign(&dy.row(row));
    }
    assert_eq!(Last::new(1).apply(&[&x, &mask]).unwrap(), y.into_dyn());
    assert_eq!(Last::new(1).gradients(&[&x, &mask], &dy).unwrap().inputs[0], dx.into_dyn());
    assert_eq!(Last::new(2).apply(&[&x]).unwrap(), x.slice(s![.., .., -1]).into_dyn());
}

#[test]
fn the_gradient_of_a_maximum_goes_to_the_first_of_equals_and_nan_comes_through() {
    let dx =
        Max::new(1).gradients(&[&array![[1.0, 3.0, 3.0]]], &array![2.0]).unwrap().inputs.remove(0);
    assert_eq!(dx, array![[0.0, 2.0, 0.0]].into_dyn());
    assert!(Max::new(1).apply(&[&array![[1.0, f32::NAN, 3.0]]]).unwrap()[0].is_nan());
}
