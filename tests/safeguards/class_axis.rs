//! The output of a convolution has its classes on axis 1, as in PyTorch.

use gemmnet::check::GradientCheck;
use gemmnet::data::Ragged;
use gemmnet::layer::{Activation, Conv1d, Conv2d, Linear, Mean, Permute, Upsample};
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Link, Loss, Mse, Targets};
use gemmnet::ndarray::{Array3, Array4, ArrayView2, ArrayViewMut2, Axis, Ix4, array};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, random, weights};

/// The classes are as many as the height and the width, so that no shape gives a wrong axis away.
const SIDE: usize = 3;

fn segmenter() -> Network {
    let net = Network::sequential(&[2, SIDE, SIDE]).layer(Conv2d::new(2, SIDE, 3).padding(1));
    net.layer(Activation::Tanh).layer(Upsample::nearest(1)).build().unwrap()
}

fn images() -> Array4<f32> {
    random((4, 2, SIDE, SIDE), 1)
}

fn labels() -> Array3<usize> {
    Array3::from_shape_fn((4, SIDE, SIDE), |(image, y, x)| (image * y + x * x + y) % SIDE)
}

fn one_hot() -> Array4<f64> {
    let labels = labels();
    let is_label = |(image, class, y, x)| f64::from(labels[[image, y, x]] == class);
    Array4::from_shape_fn((4, SIDE, SIDE, SIDE), is_label)
}

fn logits_of(net: &Network) -> Array4<f64> {
    let outputs = net.predict_named(&[("input", &images())]).unwrap();
    outputs["output"].mapv(f64::from).into_dimensionality::<Ix4>().unwrap()
}

fn softmax(logits: &Array4<f64>) -> Array4<f64> {
    logits.exp() / logits.exp().sum_axis(Axis(1)).insert_axis(Axis(1))
}

fn trainer<'a>(loss: impl Loss + 'a) -> Trainer<'a> {
    Trainer::new(loss, Sgd::new(0.5))
}

#[test]
fn the_softmax_of_a_convolution_runs_over_its_channels() {
    let net = segmenter();
    let probabilities = softmax(&logits_of(&net));
    let pixels = labels().len() as f64;
    let expected_loss = -(probabilities.ln() * one_hot()).sum() / pixels;
    let expected_gradient = (probabilities - one_hot()) / pixels;

    let mut workspace = Workspace::new();
    let pass = net.forward(&mut workspace, &images()).unwrap();
    for targets in [labels().mapv(|label| label as f64).into_dyn(), one_hot().into_dyn()] {
        let (loss, gradient) = pass.loss("output", &CrossEntropy::new(), &targets, None).unwrap();
        assert!((loss - expected_loss).abs() < 1e-6, "{loss}, not {expected_loss}");
        assert_close("gradient", &gradient.flatten(), &expected_gradient.flatten(), 1e-5);

        let data = Dataset::new(images(), &targets).unwrap();
        let loss = trainer(CrossEntropy::new()).evaluate(&net, &data).unwrap().loss;
        assert!((loss - expected_loss).abs() < 1e-6, "{loss}, not {expected_loss}");
    }
}

#[test]
fn it_trains_as_a_network_that_moves_its_classes_last() {
    let conv = || Network::sequential(&[2, SIDE, SIDE]).layer(Conv2d::new(2, SIDE, 3).padding(1));
    let moved_last = one_hot().permuted_axes([0, 2, 3, 1]);
    let losses: [fn() -> Box<dyn Loss>; 3] = [
        || Box::new(CrossEntropy::new().class_weights(&[1.0, 2.0, 5.0])),
        || Box::new(BinaryCrossEntropy::new().pos_weight(&[1.0, 2.0, 5.0])),
        || Box::new(Mse::new()),
    ];
    let by_image = array![1.0, 0.5, 0.0, 2.0].into_dyn();
    let by_pixel = random((4, SIDE * SIDE), 2).abs().into_dyn();
    for loss in losses {
        for shares in [&by_image, &by_pixel] {
            let train = |mut net: Network, targets: &Array4<f64>| {
                let data = Dataset::new(images(), targets).unwrap().weighted(shares).unwrap();
                let mut trainer = trainer(loss()).batch_size(2).accumulate(2).epochs(3);
                trainer.fit(&mut net, &data).unwrap();
                (weights(&net), trainer.evaluate(&net, &data).unwrap().accuracy)
            };
            let found = train(conv().build().unwrap(), &one_hot());
            let permuted = conv().layer(Permute::new(&[0, 2, 3, 1])).build().unwrap();
            let expected = train(permuted, &moved_last);
            assert_close("weights", &found.0, &expected.0, 1e-5);
            assert_eq!(found.1, expected.1);
        }
    }
}

#[test]
fn a_saved_network_predicts_a_class_for_each_pixel() {
    let mut net = segmenter();
    net.set_link("output", Link::Softmax).unwrap();
    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    let expected = softmax(&logits_of(&net));
    let found = net.predict_probabilities(&images()).unwrap();
    assert_close("probabilities", &found.flatten(), &expected.flatten(), 1e-6);

    let likeliest = expected.map_axis(Axis(1), |shares| {
        (0..SIDE).max_by(|&a, &b| shares[a].total_cmp(&shares[b])).unwrap()
    });
    assert_eq!(net.predict_token_classes(&images()).unwrap().flatten(), likeliest.flatten());
    let mut workspace = Workspace::new();
    let predictions = net.predict_named_with(&mut workspace, &[("input", &images())]).unwrap();
    assert_eq!(predictions.classes("output").unwrap(), likeliest.into_dyn());
}

#[test]
fn ragged_labels_fit_the_steps_of_a_one_dimensional_convolution() {
    let series = Ragged::new([random((5, 2), 1), random((3, 2), 2)]).unwrap();
    let labels = Ragged::new([array![0, 1, 2, 3, 0], array![3, 3, 1]]).unwrap();
    let data = Dataset::new(series, labels).unwrap();
    let tagger = || {
        let channels_first = Network::sequential(&[Shape::ANY, 2]).layer(Permute::new(&[0, 2, 1]));
        channels_first.layer(Conv1d::new(2, 4, 3).padding(1))
    };
    let [found, expected] = [tagger(), tagger().layer(Permute::new(&[0, 2, 1]))].map(|builder| {
        let mut net = builder.build().unwrap();
        trainer(CrossEntropy::new()).epochs(2).fit(&mut net, &data).unwrap();
        weights(&net)
    });
    assert_close("weights", &found, &expected, 1e-6);
}

#[test]
fn the_classes_follow_the_channels_until_a_layer_makes_other_features() {
    let conv = || Network::sequential(&[2, 5, 7]).layer(Conv2d::new(2, 4, 1));
    let cases = [
        (conv().layer(Mean::new(2)), vec![1, 7]),
        (conv().layer(Permute::new(&[0, 2, 1, 3])), vec![1, 5, 7]),
        (conv().layer(Mean::new(1)), vec![1, 5]),
        (conv().layer(Linear::new(7, 3)), vec![1, 4, 5]),
    ];
    for (builder, shape) in cases {
        let net = builder.build().unwrap();
        let mut workspace = Workspace::new();
        let x = random((1, 2, 5, 7), 1);
        let predictions = net.predict_named_with(&mut workspace, &[("input", &x)]).unwrap();
        assert_eq!(predictions.classes("output").unwrap().shape(), shape);
    }
}

#[test]
fn targets_whose_axes_are_in_another_order_are_refused() {
    let net = Network::sequential(&[2, 5]).layer(Conv1d::new(2, 4, 1)).build().unwrap();
    let (x, steps_first) = (random((3, 2, 5), 1), random((3, 5, 4), 2));
    let data = Dataset::new(&x, &steps_first).unwrap();
    assert_refused(trainer(Mse::new()).evaluate(&net, &data), &["(4, 5)", "(5, 4)"]);
    let mut workspace = Workspace::new();
    let pass = net.forward(&mut workspace, &x).unwrap();
    assert_refused(pass.loss("output", &Mse::new(), &steps_first, None), &["(4, 5)", "(5, 4)"]);
}

/// The sum of each output times its target, and times a number for its place in the true shape.
struct Placed;

fn number_of(place: [usize; 4]) -> f32 {
    (1 + place[0] + 10 * place[1] + 100 * place[2] + 1_000 * place[3]) as f32
}

impl Loss for Placed {
    fn sum(&self, z: ArrayView2<'_, f32>, y: &Targets<'_>, dz: ArrayViewMut2<'_, f32>) -> f64 {
        assert_eq!((&*y.output_shape(), z.dim()), (&[2, 4, 3, 5][..], (30, 4)));
        let mut slopes = y.unfold(dz).into_dimensionality::<Ix4>().unwrap();
        slopes.assign(&y.unfold(y.values()));
        slopes.indexed_iter_mut().for_each(|(place, slope)| *slope *= number_of(place.into()));
        (&y.unfold(z) * &slopes).mapv(f64::from).sum()
    }
}

#[test]
fn a_users_loss_sees_the_channels_as_columns_and_can_unfold_them() {
    let net = Network::sequential(&[1, 3, 5]).layer(Conv2d::new(1, 4, 1)).build().unwrap();
    let targets = random((2, 4, 3, 5), 2);
    let mut workspace = Workspace::new();
    let pass = net.forward(&mut workspace, &random((2, 1, 3, 5), 1)).unwrap();
    let (loss, gradient) = pass.loss("output", &Placed, &targets, None).unwrap();
    let numbers = Array4::from_shape_fn(targets.dim(), |place| number_of(place.into()));
    let expected = (numbers * targets / 120.0).into_flat();
    assert_close("gradient", &gradient.flatten(), &expected, 1e-6);
    let expected_loss =
        (&pass.output("output").unwrap().flatten() * &expected).mapv(f64::from).sum();
    assert!((loss - expected_loss).abs() < 1e-3, "{loss}, not {expected_loss}");
}

#[test]
fn a_bad_target_is_named_by_its_place_in_the_users_array() {
    let mut targets = one_hot();
    targets[[2, 1, 0, 2]] = 7.0;
    let data = Dataset::new(images(), targets).unwrap();
    let evaluation = trainer(CrossEntropy::new()).evaluate(&segmenter(), &data);
    assert_refused(evaluation, &["row 2, column 11", "found 7"]);
}

#[test]
fn the_gradient_check_shows_a_loss_each_step() {
    let labels = array![[0, 3, 1], [2, 2, 0]];
    GradientCheck::new().loss(&CrossEntropy::new(), &random((2, 3, 4), 1), &labels, None).unwrap();
}
