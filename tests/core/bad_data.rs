//! Bad data gets an error that says what and where, before any weight changes.

use gemmnet::layer::{Embedding, Linear, Mean, Reshape};
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Loss, Mse, Poisson};
use gemmnet::ndarray::{Array1, Array2, arr0, array, s};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Error, Network, Trainer};

use crate::common::{assert_refused, assert_same_bits, classified, random};

/// The bad row comes in a late batch, so only a check beforehand leaves the weights alone.
#[track_caller]
fn assert_fit_refused(start: &Network, loss: impl Loss, data: &Dataset<'_>, parts: &[&str]) {
    let mut network = start.clone();
    let mut trainer = Trainer::new(loss, Sgd::new(0.1)).batch_size(2).shuffle(false);
    assert_refused(trainer.fit(&mut network, data), parts);
    assert_same_bits("after the error", &network, start);
}

fn network() -> Network {
    Network::mlp(&[4, 5, 3]).build().unwrap()
}

#[test]
fn a_wrong_width() {
    let (x, labels) = classified((8, 6), 3);
    let parts = ["input `input`", "(4)", "(8, 6)"];
    assert_fit_refused(
        &network(),
        CrossEntropy::new(),
        &Dataset::new(&x, &labels).unwrap(),
        &parts,
    );
    assert_refused(network().predict(&x), &parts);
    assert_refused(network().predict_one(&[1.0; 3]), &["(4)", "(1, 3)"]);
    assert_refused(network().predict(&arr0(1.0)), &["(4)", "found ()"]);
    let data = Dataset::new(random((8, 4), 1), random((8, 2), 2)).unwrap();
    assert_fit_refused(&network(), Mse::new(), &data, &["output `output`", "3 columns", "found 2"]);
}

#[test]
fn counts_that_differ_and_no_rows() {
    let (x, labels) = classified((8, 4), 3);
    assert_refused(Dataset::new(&x, labels.slice(s![..7])), &["targets", "8 rows", "found 7"]);
    assert_refused(
        Dataset::new(x.slice(s![..0, ..]), labels.slice(s![..0])),
        &["at least one row"],
    );
    assert_refused(Dataset::new(&x, Array2::<f32>::zeros((8, 0))), &["targets", "(8, 0)"]);
    assert_refused(Dataset::new(&x, &labels).unwrap().weighted(array![1.0]), &["weights", "(8)"]);
    assert_refused(Dataset::builder().input("x", &x).build(), &["one target"]);
    assert_refused(Dataset::from_fn(0, &[1], |_| Ok(())), &["0 rows"]);
    assert_refused(Dataset::from_fn(8, &[], |_| Ok(())), &["target", "[]"]);
}

#[test]
fn letters_labelled_from_1_to_26() {
    let network = Network::mlp(&[4, 26]).build().unwrap();
    let data = Dataset::new(random((26, 4), 1), Array1::from_iter(1..=26_u8)).unwrap();
    assert_fit_refused(&network, CrossEntropy::new(), &data, &["row 25", "0 to 25", "found 26"]);
}

#[test]
fn targets_that_the_loss_cannot_mean() {
    let with = |columns: usize, value: f32| {
        let mut targets = Array2::zeros((8, columns));
        targets[[7, columns - 1]] = value;
        Dataset::new(random((8, 4), 1), targets).unwrap()
    };
    let (network, entropy) = (network(), CrossEntropy::new);
    assert_fit_refused(&network, entropy(), &with(1, -1.0), &["row 7", "label", "found -1"]);
    assert_fit_refused(&network, entropy(), &with(1, 0.7), &["row 7", "label", "found 0.7"]);
    assert_fit_refused(&network, entropy(), &with(3, 2.0), &["row 7, column 2", "probability"]);
    assert_fit_refused(&network, BinaryCrossEntropy::new(), &with(3, -1.0), &["row 7, column 2"]);
    assert_fit_refused(&network, Poisson::new(), &with(3, -2.0), &["row 7, column 2", "count"]);
}

#[test]
fn nan_and_infinity_are_named_by_row_and_column() {
    let clean = random((5_000, 4), 1).mapv(f64::from);
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300] {
        let mut x = clean.clone();
        x[[4_321, 2]] = bad;
        let error = Dataset::new(&x, &clean).unwrap_err();
        assert!(matches!(error, Error::Value { row: 4_321, column: 2, .. }), "{error}");
        assert_refused(Dataset::new(&clean, &x), &["targets, row 4321, column 2"]);
        assert_refused(network().predict(&x), &["input `input`, row 4321, column 2"]);
        let weighted = Dataset::new(&clean, &clean).unwrap().weighted(x.column(2).mapv(f64::abs));
        assert_refused(weighted, &["weights, row 4321"]);
    }
    let negative = Dataset::new(array![1, 2], array![1, 2]).unwrap().weighted(array![1, -1]);
    assert_refused(negative, &["weights, row 1", "at least 0"]);
}

#[test]
fn an_embedding_index_past_the_table() {
    let direct = Network::sequential(&[2]);
    let reshaped = Network::sequential(&[1, 2]).layer(Reshape::new(&[2]));
    for chain in [direct, reshaped] {
        let chain = chain.layer_named("table", Embedding::new(10, 3)).layer(Mean::new(1));
        let network = chain.layer(Linear::new(3, 2)).build().unwrap();
        for bad in [10.0, -1.0, 2.5] {
            let mut indices = Array2::<f32>::zeros((300, 2));
            indices[[299, 1]] = bad;
            let parts = ["embedding index, row 299, column 1", "below 10"];
            let data = Dataset::new(&indices, Array1::<u8>::zeros(300)).unwrap();
            assert_fit_refused(&network, CrossEntropy::new(), &data, &parts);
            assert_refused(network.predict(&indices), &parts);
        }
    }
}

#[test]
fn names_that_the_network_does_not_have() {
    let (x, labels) = classified((8, 4), 3);
    let named = |input, output| Dataset::builder().input(input, &x).target(output, &labels).build();
    let entropy = CrossEntropy::new;
    assert_fit_refused(
        &network(),
        entropy(),
        &named("x", "output").unwrap(),
        &["`x`", "are: input"],
    );
    assert_fit_refused(
        &network(),
        entropy(),
        &named("input", "y").unwrap(),
        &["`y`", "are: output"],
    );
    assert_refused(network().param("1.weight"), &["`1.weight`", "0.weight, 0.bias, 2.weight"]);
    assert_refused(network().set_frozen("fc", true), &["layer named `fc`"]);
    assert_refused(network().predict_named(&[]), &["input `input`", "one array"]);
}
