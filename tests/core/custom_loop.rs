//! Forward, backward, clip and step as separate calls.

use gemmnet::ndarray::{Array2, Axis, arr0, s};
use gemmnet::optim::{Adam, Optimizer, Sgd};
use gemmnet::{Gradients, Network, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random, weights};

fn network(seed: u64) -> Network {
    Network::mlp(&[4, 6, 3]).seed(seed).build().unwrap()
}

fn gradients_of(network: &Network) -> Gradients {
    let (mut workspace, mut gradients) = (Workspace::new(), Gradients::new());
    let pass = network.forward(&mut workspace, &random((5, 4), 1)).unwrap();
    pass.backward(network, &[("output", &random((5, 3), 2))], &mut gradients).unwrap();
    gradients
}

#[test]
fn each_nodes_data_and_diff_can_be_read() {
    let (network, mut workspace, mut gradients) = (network(0), Workspace::new(), Gradients::new());
    let pass = network.forward(&mut workspace, &random((5, 4), 1)).unwrap();
    assert_eq!(pass.data("1").unwrap(), pass.data("0").unwrap().mapv(|z| z.max(0.0)));
    assert_refused(pass.gradient("0"), &["no gradient reached node `0`"]);

    let pass = pass.backward(&network, &[("output", &random((5, 3), 2))], &mut gradients).unwrap();
    let open = pass.data("0").unwrap().mapv(|z| f32::from(z > 0.0));
    assert_eq!(pass.gradient("0").unwrap(), open * pass.gradient("1").unwrap());
    let column_sums = pass.gradient("0").unwrap().sum_axis(Axis(0));
    assert_close("db", &gradients.get("0.bias").unwrap().row(0), &column_sums, 1e-6);
    assert_refused(pass.gradient("input"), &["input_gradients"]);
}

#[test]
fn accumulated_halves_add_up_to_the_whole_batch() {
    let (network, mut workspace) = (network(0), Workspace::new());
    let (x, slope, whole) = (random((5, 4), 1), random((5, 3), 2), gradients_of(&network));
    let mut halves = whole.clone();
    halves.clear();
    for rows in [s![..2, ..], s![2.., ..]] {
        let pass = network.forward(&mut workspace, &x.slice(rows)).unwrap();
        pass.accumulate(&network, &[("output", &slope.slice(rows))], &mut halves).unwrap();
    }
    for (name, _) in network.params() {
        assert_close(name, &halves.get(name).unwrap(), &whole.get(name).unwrap(), 1e-6);
    }
}

#[test]
fn a_clipped_step_has_the_length_of_the_limit_times_the_rate() {
    let (start, mut network, mut sgd) = (network(0), network(0), Sgd::new(1.0));
    let mut gradients = gradients_of(&network);
    let norm = gradients.clip_norm(1e6);
    assert!(norm > 1.0 && gradients.clip_norm(0.5) == norm);
    sgd.set_learning_rate(0.2);
    sgd.step(&mut network, &gradients).unwrap();
    let length = (weights(&network) - weights(&start)).pow2().sum().sqrt();
    assert_close("length", &arr0(length), &arr0(0.1), 1e-5);
}

#[test]
fn a_step_that_cannot_be_taken_changes_nothing() {
    let (start, mut network, mut adam) = (network(0), network(0), Adam::new(0.1));
    let mut wider = Network::mlp(&[4, 7, 3]).build().unwrap();
    assert_refused(adam.step(&mut network, &gradients_of(&wider)), &["this network"]);
    assert_refused(adam.step(&mut network, &Gradients::new()), &["this network"]);
    let mut overflowed = gradients_of(&network);
    overflowed.scale(f32::INFINITY);
    assert_refused(adam.step(&mut network, &overflowed), &["gradient of `0.weight`", "finite"]);

    let gradients = gradients_of(&wider);
    adam.step(&mut wider, &gradients).unwrap();
    assert_refused(adam.step(&mut network, &gradients_of(&start)), &["different network"]);
    assert_same_bits("refused", &network, &start);
}

#[test]
fn a_backward_pass_checks_its_network_and_its_gradients() {
    let (own, x) = (network(0), random((5, 4), 1));
    let backward = |network: &Network, output, slope: Array2<f32>| {
        let mut workspace = Workspace::new();
        let pass = own.forward(&mut workspace, &x)?;
        pass.backward(network, &[(output, &slope)], &mut Gradients::new()).map(drop)
    };
    assert_refused(backward(&network(1), "output", random((5, 3), 2)), &["different network"]);
    assert_refused(backward(&own, "logits", random((5, 3), 2)), &["`logits`"]);
    assert_refused(backward(&own, "output", random((3, 5), 2)), &["(5, 3)", "(3, 5)"]);
    assert_refused(backward(&own, "output", random((5, 3), 2) / 0.0), &["row 0, column 0"]);
}

#[test]
fn a_target_network_follows_by_blending() {
    let (source, mut target) = (network(1), network(2));
    let expected = 0.75 * weights(&target) + 0.25 * weights(&source);
    target.blend_from(&source, 0.25).unwrap();
    assert_close("a quarter", &weights(&target), &expected, 1e-6);
    target.blend_from(&source, 1.0).unwrap();
    assert_same_bits("all", &target, &source);
    assert_refused(target.blend_from(&source, 1.5), &["share"]);
    let wider = Network::mlp(&[4, 7, 3]).build().unwrap();
    assert_refused(target.blend_from(&wider, 0.5), &["same names and shapes"]);
}
