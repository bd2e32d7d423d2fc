//! One network for every length.

use gemmnet::layer::{Activation, Add, Constant, Linear, MatMul, Mean, Reshape, Softmax};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array3, Axis};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Init, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, random};

fn attention(length: usize) -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[length, 4]);
    let queries = graph.add(Linear::new(4, 4), &[x]);
    let scores = graph.add(MatMul::new().transpose_right(), &[queries, x]);
    let shares = graph.add(Softmax::new(), &[scores]);
    let attended = graph.add(MatMul::new(), &[shares, x]);
    let halves = graph.add(Reshape::new(&[Shape::ANY, 2]), &[attended]);
    graph.output("y", halves);
    graph.seed(1).build().unwrap()
}

#[test]
fn every_length_gives_what_a_network_of_that_length_does_also_from_its_file() {
    let free = attention(Shape::ANY);
    let loaded = Network::from_bytes(&free.to_bytes().unwrap()).unwrap();
    let mut workspace = Workspace::new();
    for (rows, length) in [(3, 1), (300, 7), (2, 100), (3, 1)] {
        let x = random((rows, length, 4), 2);
        let expected = attention(length).predict(&x).unwrap();
        assert_eq!(expected.dim(), (rows, 4 * length));
        assert_eq!(free.predict_with(&mut workspace, &x).unwrap(), expected);
        assert_eq!(loaded.predict_with(&mut workspace, &x).unwrap(), expected);
    }
}

#[test]
fn arrays_that_do_not_fit_are_refused_with_the_pattern() {
    let net = attention(Shape::ANY);
    assert_refused(net.predict(&random((2, 5, 3), 1)), &["input `x`", "(any, 4)", "(2, 5, 3)"]);
    assert_refused(net.predict(&random((2, 20), 1)), &["(any, 4)"]);
    assert_refused(net.predict(&random((2, 0, 4), 1)), &["(any, 4)", "(2, 0, 4)"]);
}

#[test]
fn a_network_that_no_length_fits_is_refused_when_it_is_built() {
    let wrong = Network::sequential(&[Shape::ANY, 4]).layer(Linear::new(5, 2)).build();
    assert_refused(wrong, &["free axes", "layer `0`", "(…, 5)"]);
    let twice = Network::sequential(&[8]).layer(Reshape::new(&[Shape::ANY, Shape::ANY])).build();
    assert_refused(twice, &["at most one free extent"]);
    let uneven = Network::sequential(&[8]).layer(Reshape::new(&[Shape::ANY, 3])).build();
    assert_refused(uneven, &["(any, 3)"]);
}

#[test]
fn a_length_that_a_later_layer_cannot_take_is_an_error_and_the_next_one_works() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 2]);
    let positions = graph.add(Constant::new(&[16, 2], Init::Constant(1.0)), &[]);
    let y = graph.add_named("placed", Add::new(), &[x, positions]);
    graph.output("y", y);
    let (net, mut workspace) = (graph.build().unwrap(), Workspace::new());
    for _ in 0..2 {
        assert_refused(net.predict_with(&mut workspace, &random((1, 5, 2), 1)), &["`placed`"]);
    }
    let y = net.predict_with(&mut workspace, &Array3::<f32>::ones((1, 16, 2))).unwrap();
    assert!(y.iter().all(|&value| value == 2.0));
}

#[test]
fn a_scaling_is_shared_by_all_steps_and_serves_other_lengths() {
    let build = || Network::sequential(&[Shape::ANY, 2]).layer(Linear::new(2, 1));
    let mut net = build().layer(Mean::new(1)).build().unwrap();
    let series = |rows, length, seed| random((rows, length, 2), seed) * 10.0 + 1000.0;
    let target = |x: &Array3<f32>| x.sum_axis(Axis(2)).mean_axis(Axis(1)).unwrap();
    let x = series(200, 3, 1);
    let data = Dataset::new(x.clone(), target(&x)).unwrap();
    Trainer::new(Mse::new(), Adam::new(0.02))
        .standardize()
        .epochs(60)
        .fit(&mut net, &data)
        .unwrap();

    let (loaded, longer) =
        (Network::from_bytes(&net.to_bytes().unwrap()).unwrap(), series(5, 11, 2));
    assert_close("longer", &loaded.predict(&longer).unwrap().column(0), &target(&longer), 1e-4);
}

#[test]
fn a_source_without_shapes_cannot_feed_a_free_axis() {
    let chain = Network::sequential(&[Shape::ANY]).layer(Activation::Relu);
    let data = Dataset::from_fn(4, &[1], |_| Ok(())).unwrap();
    let fit = Trainer::new(Mse::new(), Adam::new(0.1)).fit(&mut chain.build().unwrap(), &data);
    assert_refused(fit, &["free axis", "`input_shape`"]);
}
