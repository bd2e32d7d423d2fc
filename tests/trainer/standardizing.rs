//! One option scales inputs and regression targets, and the user never sees the scaled units.

use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array2, Axis, array, s};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::common::{assert_close, assert_same_bits, every_layer, random, tokens, weights};

/// A timestamp that f32 cannot resolve, a tiny column and a constant one, and two linear targets.
fn readings() -> (Array2<f64>, Array2<f64>) {
    let varying = random((64, 3), 1).mapv(f64::from) * array![10.0, 1e-6, 0.0];
    let slopes = array![[30.0, 0.0], [2e8, -1e3], [0.0, 0.0]];
    let weighed = |(row, target)| (&varying.row(row) * &slopes.column(target)).sum();
    let targets = Array2::from_shape_fn((64, 2), weighed) + array![5e3, 0.0];
    (varying + array![1.7e9, 0.0, 42.0], targets)
}

fn regress(
    trainer: impl FnOnce(Trainer<'static>) -> Trainer<'static>,
    data: &Dataset<'_>,
) -> Network {
    let mut network = Network::mlp(&[3, 2]).build().unwrap();
    let plain = Trainer::new(Mse::new(), Sgd::new(0.3)).epochs(40);
    trainer(plain).fit(&mut network, data).unwrap();
    network
}

#[test]
fn predictions_and_input_gradients_are_in_the_users_units() {
    let (x, targets) = readings();
    let network = regress(Trainer::standardize, &Dataset::new(&x, &targets).unwrap());
    let predicted = network.predict(&x).unwrap();
    let mut workspace = Workspace::new().input_gradients(true);
    for (target, column, slope) in [(0, 0, 30.0), (0, 1, 2e8), (1, 1, -1e3)] {
        assert_close("prediction", &predicted.column(target), &targets.column(target), 1e-5);

        let pass = network.forward(&mut workspace, &x).unwrap();
        assert_eq!(pass.output("output").unwrap(), predicted);
        let chosen = Array2::from_shape_fn((64, 2), |(_, at)| f32::from(at == target));
        let pass = pass.backward(&network, &[("output", &chosen)], &mut Gradients::new()).unwrap();
        let found = pass.gradient("input").unwrap();
        assert_close("slope", &found.slice(s![..1, column]), &array![slope], 1e-4);
    }
}

#[test]
fn it_trains_as_on_data_standardised_by_hand() {
    let (x, targets) = readings();
    let by_hand = |values: &Array2<f64>| {
        let centred = values - &values.row(0);
        let deviation = centred.std_axis(Axis(0), 0.0).mapv(|d| if d == 0.0 { 1.0 } else { d });
        (&centred - centred.mean_axis(Axis(0)).unwrap()) / deviation
    };
    let scaled = Dataset::new(by_hand(&x), by_hand(&targets)).unwrap();
    let expected = regress(|trainer| trainer.epochs(2), &scaled);
    let found =
        regress(|trainer| trainer.epochs(2).standardize(), &Dataset::new(x, targets).unwrap());
    assert_close("weights", &weights(&found), &weights(&expected), 1e-5);
}

#[test]
fn an_augmentation_does_not_round_the_values_that_it_leaves_alone() {
    let (x, targets) = readings();
    let data = Dataset::new(x, targets).unwrap();
    let untouched = data.clone().augment(|_| Ok(()));
    assert_same_bits(
        "augmented",
        &regress(Trainer::standardize, &untouched),
        &regress(Trainer::standardize, &data),
    );
}

#[test]
fn held_out_rows_have_no_say_in_the_scaling() {
    let (x, targets) = readings();
    let data = Dataset::new(&x, targets).unwrap();
    let split = regress(|trainer| trainer.standardize().validation_split(0.25).epochs(1), &data);
    let kept = regress(|trainer| trainer.standardize().epochs(1), &data.split(0.25, 0).unwrap().0);
    assert_eq!(split.predict(&x).unwrap(), kept.predict(&x).unwrap());
}

#[test]
fn further_training_keeps_the_first_scaling() {
    let (x, targets) = readings();
    let mut network = regress(Trainer::standardize, &Dataset::new(&x, &targets).unwrap());
    let before = network.predict(&x).unwrap();
    let few = Dataset::new(x.slice(s![..5, ..]), targets.slice(s![..5, ..])).unwrap();
    let history = Trainer::new(Mse::new(), Sgd::new(0.0)).standardize().fit(&mut network, &few);
    assert!(history.unwrap().epochs()[0].loss < 1e-9);
    assert_eq!(network.predict(&x).unwrap(), before);
}

#[test]
fn embedding_indices_and_class_labels_are_left_as_they_are() {
    let (x, labels) = tokens(16);
    let [scaled, plain] =
        [crate::trainer::trainer().standardize(), crate::trainer::trainer()].map(|mut trainer| {
            let mut network = every_layer(6);
            trainer.fit(&mut network, &Dataset::new(&x, &labels).unwrap()).unwrap();
            network.predict(&x).unwrap()
        });
    assert_eq!(scaled, plain);
}
