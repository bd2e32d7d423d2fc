//! Predictions do not depend on the layout, number type or grouping of the rows.

use gemmnet::layer::Linear;
use gemmnet::loss::{CrossEntropy, Loss};
use gemmnet::ndarray::{Array2, aview1, s};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::{
    assert_close, assert_refused, assert_same_bits, classified, every_layer, random, tokens,
};

#[test]
fn any_strides_or_number_type_give_the_bits_of_a_copy() {
    let (network, x) = (Network::mlp(&[6, 9, 3]).build().unwrap(), random((12, 12), 1));
    let row = random(6, 2);
    for view in [
        x.slice(s![.., 3..9]),
        x.slice(s![..;-1, ..;2]),
        x.slice(s![4..5, ..6]),
        x.slice(s![..6, ..]).reversed_axes(),
        row.broadcast((5, 6)).unwrap(),
    ] {
        let expected = network.predict(&view.as_standard_layout()).unwrap();
        assert_eq!(network.predict(&view).unwrap(), expected);
        assert_eq!(network.predict(&view.mapv(f64::from)).unwrap(), expected);
    }
    let bytes = Array2::from_shape_fn((4, 6), |(row, column)| (60 * row + column) as u8);
    assert_eq!(network.predict(&bytes).unwrap(), network.predict(&bytes.mapv(f32::from)).unwrap());
}

#[test]
fn one_workspace_serves_any_number_of_rows_and_any_network() {
    let (network, other, x) =
        (every_layer(6), Network::mlp(&[8, 2]).build().unwrap(), tokens(513).0);
    let alone = |row: usize| network.predict_one(&x.row(row).mapv(|x| x as f32).to_vec()).unwrap();
    let mut workspace = Workspace::new();
    for rows in [513, 0, 1, 256, 257, 2] {
        let found = network.predict_with(&mut workspace, &x.slice(s![..rows, ..])).unwrap();
        assert_eq!(found.dim(), (rows, 5));
        for (row, found) in found.rows().into_iter().enumerate() {
            assert_close(&format!("row {row} of {rows}"), &found, &aview1(&alone(row)), 1e-5);
        }
        assert_eq!(other.predict_with(&mut workspace, &x).unwrap(), other.predict(&x).unwrap());
    }
}

#[test]
fn weights_stored_for_serving_predict_and_train_as_before() {
    let ((x, labels), mut plain) = (tokens(20), every_layer(6));
    let mut served = plain.clone();
    served.optimize_for_serving().unwrap();
    assert_same_bits("values", &served.clone(), &plain);
    assert_close("logits", &served.predict(&x).unwrap(), &plain.predict(&x).unwrap(), 1e-5);
    for network in [&mut plain, &mut served] {
        let mut trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.01)).epochs(2);
        trainer.fit(network, &Dataset::new(&x, &labels).unwrap()).unwrap();
    }
    assert_same_bits("trained", &served, &plain);
}

#[test]
fn wide_weights_stored_for_serving_predict_save_and_train_as_before() {
    let (x, labels) = classified((40, 9), 3);
    let plain = Network::mlp(&[9, 128, 70, 3]).build().unwrap();
    let mut served = plain.clone();
    served.optimize_for_serving().unwrap();
    for rows in [x.view(), x.slice(s![..1, ..])] {
        assert_close(
            "logits",
            &served.clone().predict(&rows).unwrap(),
            &plain.predict(&rows).unwrap(),
            1e-5,
        );
    }
    assert_same_bits("saved", &Network::from_bytes(&served.to_bytes().unwrap()).unwrap(), &plain);
    let [plain, served] = [plain, served].map(|mut network| {
        network.set_frozen("0", true).unwrap();
        let mut trainer = Trainer::new(CrossEntropy::new(), gemmnet::optim::Sgd::new(0.1));
        trainer.fit(&mut network, &Dataset::new(&x, &labels).unwrap()).unwrap();
        network.predict(&x).unwrap()
    });
    assert_close("trained", &served, &plain, 1e-4);
}

#[test]
fn several_sets_of_logits_in_an_example_are_not_taken_for_one() {
    let network = Network::sequential(&[5, 4]).layer(Linear::new(4, 3)).build().unwrap();
    let x = random((2, 5, 4), 1);
    assert_refused(network.predict_classes(&x), &["5 sets of logits"]);
    let (logits, targets) =
        (network.predict(&x).unwrap(), random((2, 5, 3), 2).mapv(|_| 1.0 / 3.0));
    assert_refused(CrossEntropy::new().mean(logits.view(), &targets, None), &["(rows, classes)"]);
}

#[test]
fn a_parameter_replaced_by_one_of_another_shape_is_named() {
    let [mut network, other] = [8, 5].map(|width| Network::mlp(&[4, width, 2]).build().unwrap());
    *network.param_mut("0.weight").unwrap() = other.param("0.weight").unwrap().clone();
    assert_refused(network.predict(&random((3, 4), 1)), &["0.weight", "(8, 4)", "(5, 4)"]);
    assert_refused(network.to_bytes(), &["0.weight"]);
}
