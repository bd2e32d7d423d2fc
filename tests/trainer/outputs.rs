//! Probabilities, classes and times of a trained network.

use std::time::Duration;

use gemmnet::loss::{BinaryCrossEntropy, Link, Mse};
use gemmnet::ndarray::{Axis, arr0, aview1};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_close, assert_refused, classified, random};
use crate::trainer::{data, network, trained, trainer};

#[test]
fn cross_entropy_leaves_softmax_probabilities() {
    let (network, (x, labels)) =
        (trained(trainer().epochs(30), &data(300)), classified((300, 4), 3));
    let logits = network.predict(&x).unwrap();
    let odds = logits.mapv(f64::from).exp();
    let expected = &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
    assert_close("softmax", &network.predict_probabilities(&x).unwrap(), &expected, 1e-6);
    let classes = network.predict_classes(&x).unwrap();
    assert!(classes.iter().zip(&labels).filter(|(class, label)| class == label).count() > 280);
    let one = network.predict_one(x.row(7).as_slice().unwrap()).unwrap();
    assert_close("one row", &aview1(&one), &logits.row(7), 1e-5);
}

#[test]
fn binary_cross_entropy_leaves_sigmoid_probabilities() {
    let ((x, labels), mut network) =
        (classified((64, 4), 2), Network::mlp(&[4, 1]).build().unwrap());
    let data = Dataset::new(&x, &labels).unwrap();
    let mut trainer = Trainer::new(BinaryCrossEntropy::new(), Adam::new(0.2)).epochs(200);
    trainer.fit(&mut network, &data).unwrap();
    let expected = network.predict(&x).unwrap().mapv(|z| 1.0 / (1.0 + f64::from(-z).exp()));
    assert_close("sigmoid", &network.predict_probabilities(&x).unwrap(), &expected, 1e-6);
    let classes = network.predict_classes(&x).unwrap();
    assert_eq!(classes, expected.column(0).mapv(|yes| usize::from(yes > 0.5)));
    let right = classes.iter().zip(&labels).filter(|(class, label)| class == label).count();
    assert!(right > 60);
    assert_eq!(trainer.evaluate(&network, &data).unwrap().accuracy, Some(right as f64 / 64.0));
}

#[test]
fn outputs_that_are_not_known_to_be_logits_have_no_probabilities() {
    let (mut network, x) = (network(), random((8, 4), 1));
    assert_refused(network.predict_probabilities(&x), &["`set_link`"]);
    network.set_link("output", Link::Softmax).unwrap();
    assert_close("sum", &arr0(network.predict_probabilities(&x).unwrap().sum()), &arr0(8.0), 1e-6);

    let mut trainer = Trainer::new(Mse::new(), Adam::new(0.1));
    let data = Dataset::new(&x, random((8, 3), 2)).unwrap();
    trainer.fit(&mut network, &data).unwrap();
    assert_refused(network.predict_probabilities(&x), &["not known to hold logits"]);
    assert_refused(network.predict_classes(&x), &["regression"]);
    assert_eq!(trainer.evaluate(&network, &data).unwrap().accuracy, None);
}

#[test]
fn a_profile_times_each_layer_and_counts_its_products() {
    let network = Network::mlp(&[300, 200, 100]).dropout(0.1).build().unwrap();
    let profile = network.profile(&gemmnet::Workspace::new().threads(1), 32, 2).unwrap();
    let names: Vec<_> = profile.nodes().iter().map(|node| (&*node.name, node.kind)).collect();
    assert_eq!(names, [("0", "Linear"), ("1", "ReLU"), ("2", "Dropout"), ("3", "Linear")]);
    // The first layer has no input gradient to compute.
    for (node, size, backward_products) in [(0, 300.0 * 200.0, 1.0), (3, 200.0 * 100.0, 2.0)] {
        let node = &profile.nodes()[node];
        let products = |gflops: f64, time: Duration| {
            arr0(1e9 * gflops * time.as_secs_f64() / (2.0 * 32.0 * size))
        };
        assert_close("forward", &products(node.forward_gflops(), node.forward), &arr0(1.0), 1e-9);
        let backward = products(node.backward_gflops(), node.backward);
        assert_close("backward", &backward, &arr0(backward_products), 1e-9);
    }
    assert_eq!(profile.to_string().lines().count(), 6);
    assert_refused(network.profile(&gemmnet::Workspace::new().threads(1), 32, 0), &["passes"]);
}
