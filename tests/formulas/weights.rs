//! Formula losses with weights, masks and links, alone and in a trainer.

use gemmnet::formula::Expr;
use gemmnet::layer::Linear;
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Formula, Link, Loss, Mse};
use gemmnet::ndarray::{Array1, Array2, ArrayD, Axis, array, s};
use gemmnet::optim::{Adam, Sgd};
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_close, assert_refused, classified, random, weights};
use crate::formulas::{identity, mean_loss};

fn doubles(shape: &[usize], seed: u64) -> ArrayD<f64> {
    random(shape, seed).mapv(f64::from)
}

fn squared_error() -> Formula {
    Formula::new(|y, t| (y - t).powf(2.0))
}

/// Uses each kind of reduction along the steps, and a value of each step beside them.
fn over_steps() -> Formula {
    Formula::new(|y, t| {
        let centred = (y - y.mean(1)) * t;
        (centred.sum(1) + (y * t).logsumexp(1) + centred.amax(1)).powf(2.0)
    })
}

#[test]
fn weights_of_examples_and_of_steps_count_as_in_a_built_in_loss() {
    let y = doubles(&[3, 4, 2], 1);
    let t = doubles(&[3, 4, 2], 2);
    let weights = random(12, 3).mapv(|weight| weight.max(0.0)).to_vec();
    for (channels, count) in [(false, 3), (false, 12), (true, 3), (true, 6)] {
        let weights = Some(&weights[..count]);
        let found = mean_loss(&squared_error(), channels, &y, &t, weights).unwrap();
        let expected = mean_loss(&Mse::new(), channels, &y, &t, weights).unwrap();
        assert!((found.0 - expected.0).abs() < 1e-6, "{found:?}, not {expected:?}");
        assert_close("gradient", &found.1, &expected.1, 1e-6);
    }
}

#[test]
fn masked_steps_drop_out_of_every_reduction() {
    let mut y = doubles(&[3, 5, 2], 1);
    let t = doubles(&[3, 5, 2], 2);
    y.slice_mut(s![0, 3.., ..]).fill(1e30);
    let mask = [[1.0, 1.0, 1.0, 0.0, 0.0], [0.0; 5], [1.0; 5]].concat();
    let (mean, gradient) = mean_loss(&over_steps(), false, &y, &t, Some(&mask)).unwrap();

    let mut expected_mean = 0.0;
    let mut expected_gradient = ArrayD::zeros(y.shape());
    for real in [s![0..1, ..3, ..], s![2..3, ..5, ..]] {
        let [y, t] = [&y, &t].map(|all| all.slice(real).to_owned().into_dyn());
        let alone = mean_loss(&over_steps(), false, &y, &t, None).unwrap();
        expected_mean += alone.0 / 2.0;
        expected_gradient.slice_mut(real).assign(&(alone.1 / 2.0));
    }
    assert!((mean - expected_mean).abs() < 1e-6 * expected_mean);
    assert_close("gradient", &gradient, &expected_gradient, 1e-6);
}

#[test]
fn an_example_of_weight_two_counts_as_if_it_stood_twice() {
    let y = doubles(&[2, 5, 2], 1);
    let t = doubles(&[2, 5, 2], 2);
    let weighted = mean_loss(&over_steps(), false, &y, &t, Some(&[2.0, 1.0])).unwrap();
    let [y, t] = [y, t].map(|all| all.select(Axis(0), &[0, 0, 1]));
    let repeated = mean_loss(&over_steps(), false, &y, &t, None).unwrap();
    assert!((weighted.0 - repeated.0).abs() < 1e-6 * repeated.0);
}

#[test]
fn one_target_for_each_pixel_is_broadcast_over_the_channels() {
    let y = doubles(&[2, 3, 4, 3], 1);
    let t = doubles(&[2, 4, 3], 2);
    let expected = (&y - &t.clone().insert_axis(Axis(1))).pow2().mean().unwrap();
    assert!((mean_loss(&squared_error(), true, &y, &t, None).unwrap().0 - expected).abs() < 1e-6);

    let data = Dataset::new(&y, &t).unwrap();
    let mut trainer = Trainer::new(squared_error(), Sgd::new(0.1));
    let measured = trainer.evaluate(&identity(&[3, 4, 3], true), &data).unwrap();
    assert!((measured.loss - expected).abs() < 1e-6);
}

/// Trains with a formula and with the built-in loss that it spells out.
#[track_caller]
fn assert_trains_alike(formula: Formula, built_in: impl Loss, outputs: usize, data: &Dataset<'_>) {
    let losses: [Box<dyn Loss>; 2] = [Box::new(formula), Box::new(built_in)];
    let [found, expected] = losses.map(|loss| {
        let mut network = Network::mlp(&[4, 8, outputs]).seed(1).build().unwrap();
        let mut trainer = Trainer::new(loss, Sgd::new(0.1)).batch_size(16).epochs(3).standardize();
        trainer.fit(&mut network, data).unwrap();
        (weights(&network), network.link("output").unwrap())
    });
    assert_close("weights", &found.0, &expected.0, 1e-5);
    assert_eq!(found.1, expected.1);
}

#[test]
fn a_link_is_remembered_and_lets_targets_be_standardised() {
    let (x, labels) = classified((50, 4), 3);
    let amounts = random((50, 2), 2) * 100.0;
    let data = Dataset::new(&x, &amounts).unwrap().weighted(random(50, 3).abs()).unwrap();
    assert_trains_alike(squared_error().with_link(Link::Identity), Mse::new(), 2, &data);

    let answers = amounts.mapv(|amount| f32::from(amount > 0.0));
    let entropy = Formula::new(|y, t| y.softplus() - t * y).with_link(Link::Sigmoid);
    assert_trains_alike(
        entropy,
        BinaryCrossEntropy::new(),
        2,
        &Dataset::new(&x, &answers).unwrap(),
    );

    let entropy = Formula::new(|y, t| {
        y.logsumexp(-1) - t.eq(Expr::constant(&array![0, 1, 2])).select(y, 0.0).sum(-1)
    });
    let data = Dataset::new(&x, &labels).unwrap();
    assert_trains_alike(entropy.with_link(Link::Softmax), CrossEntropy::new(), 3, &data);
}

#[test]
fn a_missing_target_leaves_out_just_its_own_value() {
    let targets = random((50, 2), 2).mapv(|value| if value > 0.5 { f32::NAN } else { value });
    let data = Dataset::builder().input("input", random((50, 4), 1));
    let data = data.partial_target("output", targets).build().unwrap();
    assert_trains_alike(squared_error().with_link(Link::Identity), Mse::new(), 2, &data);
}

#[test]
fn the_pinball_loss_learns_a_quantile() {
    let pinball = Formula::new(|y, t| (0.9 * (t - y)).max(0.1 * (y - t)));
    let data =
        Dataset::new(Array2::<f32>::zeros((200, 1)), Array1::linspace(0.0, 1.0, 200)).unwrap();
    let mut network = Network::sequential(&[1]).layer(Linear::new(1, 1)).build().unwrap();
    Trainer::new(pinball, Adam::new(0.02))
        .batch_size(200)
        .epochs(300)
        .fit(&mut network, &data)
        .unwrap();
    let quantile = network.predict_one(&[0.0]).unwrap()[0];
    assert!((quantile - 0.9).abs() < 0.01, "{quantile}");
}

#[test]
fn a_loss_that_does_not_fit_is_refused() {
    let y = doubles(&[4, 3], 1);
    let refused = |loss: Formula, columns: usize, parts: &[&str]| {
        assert_refused(mean_loss(&loss, false, &y, &doubles(&[4, columns], 2), None), parts);
    };
    refused(squared_error(), 2, &["`a − b`", "broadcast", "(4, 3) and (4, 2)"]);
    refused(Formula::new(|y, t| (y - t).sum(0)), 3, &["batch", "Trainer::penalty"]);
    refused(Formula::new(|y, t| y - t.mean(-2)), 3, &["batch", "Trainer::penalty"]);
    refused(Formula::new(|y, t| (y - t).sum(2)), 3, &["sum(a − b, axis 2)", "(4, 3)"]);
    refused(Formula::new(|_, t| t * 2.0), 3, &["depend on the first"]);
    let outside = Expr::constant(&array![1.0, 2.0, 3.0]);
    refused(Formula::new(|y, t| outside * (y - t)), 3, &["outside its closure"]);
}
