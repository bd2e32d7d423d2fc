//! The shapes and counts that a summary lists.

use gemmnet::Network;

use crate::common::assert_refused;

/// `counts` are the parameters, and the multiplications of a forward pass and of a step.
fn check(widths: [usize; 4], batch: usize, counts: [u64; 3]) {
    let summary = Network::mlp(&widths).build().unwrap().summary(batch).unwrap();
    let text = summary.to_string();
    let listed = |name: &str, symbol: &str, expected: [usize; 2]| {
        assert_eq!(*summary.shape(name).unwrap(), expected, "{name}");
        let line = text.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap();
        assert!(line.contains(&format!(" {symbol}  ({}, {})", expected[0], expected[1])), "{line}");
    };
    listed("input", "X", [batch, widths[0]]);
    for (layer, pair) in (0..).step_by(2).zip(widths.windows(2)) {
        listed(&format!("{layer}.weight"), "W", [pair[1], pair[0]]);
        listed(&format!("{layer}.bias"), "b", [1, pair[1]]);
        listed(&format!("{layer}"), "Z", [batch, pair[1]]);
    }
    listed("1", "A", [batch, widths[1]]);
    listed("3", "A", [batch, widths[2]]);
    listed("output probabilities", "P", [batch, widths[3]]);
    let found = [summary.parameters(), summary.multiplications(), summary.step_multiplications()];
    assert_eq!(found, counts);
}

#[test]
fn the_mnist_network_at_a_batch_of_32() {
    check([784, 256, 128, 10], 32, [235_146, 7_512_064, 16_113_664]);
}

#[test]
fn a_small_network_at_a_batch_of_8() {
    check([10, 64, 64, 3], 8, [5_059, 39_424, 113_152]);
}

#[test]
fn a_frozen_first_layer_saves_its_own_gradient_and_the_one_that_led_to_it() {
    let mut network = Network::mlp(&[10, 64, 64, 3]).build().unwrap();
    network.set_frozen("0", true).unwrap();
    let saved = 8 * (10 * 64 + 64 * 64);
    assert_eq!(network.summary(8).unwrap().step_multiplications(), 113_152 - saved);
}

#[test]
fn a_batch_of_no_rows_or_of_too_many_is_refused() {
    let network = Network::mlp(&[10, 3]).build().unwrap();
    assert_refused(network.summary(0), &["batch size", "at least 1"]);
    assert_refused(network.summary(usize::MAX), &["memory"]);
}
