//! Several inputs and outputs, weighted losses, shared and frozen layers.

use gemmnet::layer::{Activation, Concat, L2Normalize, Linear, MatMul, Scale};
use gemmnet::loss::{CrossEntropy, Link, Loss, Mse};
use gemmnet::ndarray::{Array1, Array2, Ix2, arr0};
use gemmnet::network::Normalization;
use gemmnet::optim::{AdamW, Optimizer, Sgd};
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, classified, random, weights};

fn two_heads() -> Network {
    let mut graph = Network::graph();
    let inputs = [graph.input("a", &[4]), graph.input("b", &[2])];
    let joined = graph.add(Concat::new(1), &inputs);
    let trunk = graph.add_named("trunk", Linear::new(6, 7), &[joined]);
    let trunk = graph.add(Activation::Tanh, &[trunk]);
    for (name, width) in [("class", 3), ("value", 2)] {
        let head = graph.add_named(name, Linear::new(7, width), &[trunk]);
        graph.output(name, head);
    }
    graph.build().unwrap()
}

#[test]
fn the_trainer_descends_the_weighted_sum_of_the_outputs_losses() {
    let ((a, labels), b, values) = (classified((9, 4), 3), random((9, 2), 2), random((9, 2), 3));
    let data = Dataset::builder().input("b", &b).input("a", &a);
    let data = data.target("value", &values).target("class", &labels).build().unwrap();
    let mut fitted = two_heads();
    let trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.5));
    let history = trainer.output_loss("value", Mse::new(), 0.25).fit(&mut fitted, &data).unwrap();

    let (mut looped, mut workspace, mut gradients) =
        (two_heads(), Workspace::new(), Gradients::new());
    let pass = looped.forward_named(&mut workspace, &[("a", &a), ("b", &b)]).unwrap();
    let class = CrossEntropy::new().mean(pass.output("class").unwrap(), &labels, None).unwrap();
    let value = Mse::new().mean(pass.output("value").unwrap(), &values, None).unwrap();
    pass.backward(&looped, &[("class", &class.1), ("value", &(0.25 * value.1))], &mut gradients)
        .unwrap();
    Sgd::new(0.5).step(&mut looped, &gradients).unwrap();

    assert_close("loss", &arr0(history.epochs()[0].loss), &arr0(class.0 + 0.25 * value.0), 1e-6);
    assert_close("weights", &weights(&fitted), &weights(&looped), 1e-6);
    let links = ["class", "value"].map(|output| fitted.link(output).unwrap());
    assert_eq!(links, [Some(Link::Softmax), Some(Link::Identity)]);
}

#[test]
fn an_output_without_a_target_leaves_its_head_alone_even_under_decay() {
    let ((a, labels), b) = (classified((9, 4), 3), random((9, 2), 2));
    let partial = Dataset::builder().input("a", &a).target("class", &labels);
    let (start, mut network) = (two_heads(), two_heads());
    let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.1));
    let lacking = partial.clone().build().unwrap();
    assert_refused(trainer.fit(&mut network, &lacking), &["nothing for input `b`"]);
    assert_refused(network.predict(&a), &["2 outputs", "`predict_named`"]);

    trainer.fit(&mut network, &partial.input("b", &b).build().unwrap()).unwrap();
    for ((name, now), (_, before)) in network.params().zip(start.params()) {
        assert_eq!(now.value() == before.value(), name.starts_with("value"), "{name}");
    }
}

#[test]
fn frozen_layers_keep_their_weights_and_statistics_until_they_thaw() {
    let (x, labels) = classified((12, 4), 3);
    let data = Dataset::new(&x, &labels).unwrap();
    let start = Network::mlp(&[4, 6, 3]).normalization(Normalization::Batch).build().unwrap();
    let mut network = start.clone();
    let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.1));
    for frozen in [true, false] {
        ["1", "3"].into_iter().for_each(|layer| network.set_frozen(layer, frozen).unwrap());
        trainer.fit(&mut network, &data).unwrap();
        for ((name, now), (_, before)) in network.params().zip(start.params()) {
            assert_eq!(now.value() == before.value(), frozen && name != "0.weight", "{name}");
        }
    }
    network.params_mut().for_each(|(_, param)| param.set_frozen(true));
    assert_refused(trainer.fit(&mut network, &data), &["frozen"]);
}

#[test]
fn two_towers_learn_each_rows_own_place_and_are_never_cut_into_chunks() {
    let mut graph = Network::graph();
    let (left, right) = (graph.input("left", &[8]), graph.input("right", &[8]));
    let towers = [left, right].map(|input| {
        let tower = graph.add(Linear::new(8, 8), &[input]);
        graph.add(L2Normalize::new(), &[tower])
    });
    let cosines = graph.add(MatMul::new().transpose_right(), &towers);
    let scores = graph.add(Scale::new(10.0), &[cosines]);
    graph.output("scores", scores);
    let mut network = graph.build().unwrap();

    let x = random((300, 8), 1);
    let data = Dataset::builder().input("left", &x).input("right", -&x).own_place_target("scores");
    let data = data.build().unwrap();
    let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.02)).epochs(10);
    trainer.fit(&mut network, &data).unwrap();
    assert!(trainer.evaluate(&network, &data).unwrap().accuracy.unwrap() > 0.99);
    let scores =
        network.predict_named(&[("left", &x), ("right", &-&x)]).unwrap().remove("scores").unwrap();
    assert_eq!(scores.into_dimensionality::<Ix2>().unwrap().dim(), (300, 300));
}

#[test]
fn an_output_with_positions_has_a_label_for_each() {
    let x = random((6, 4, 5), 1);
    let labels = Array2::from_shape_fn((6, 4), |(row, position)| (row + position) % 3);
    let example_weights = Array1::range(1.0, 7.0, 1.0);
    let train = |example: &[usize], data: Dataset<'_>| {
        let mut network = Network::sequential(example).layer(Linear::new(5, 3)).build().unwrap();
        Trainer::new(CrossEntropy::new(), Sgd::new(0.5)).fit(&mut network, &data).unwrap();
        weights(&network)
    };
    let nested = Dataset::new(&x, &labels).unwrap().weighted(&example_weights).unwrap();
    let flat = Dataset::new(x.to_shape((24, 5)).unwrap(), labels.flatten()).unwrap();
    let flat = flat.weighted(Array1::from_shape_fn(24, |row| example_weights[row / 4])).unwrap();
    assert_close("weights", &train(&[4, 5], nested), &train(&[5], flat), 1e-6);
}
