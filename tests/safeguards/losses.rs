//! Which losses an output has, and what they take its values for.

use gemmnet::layer::{Activation, Dropout, Exp, Flatten, Linear, LogSoftmax, Softmax};
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Link, Loss, Mae, Mse, Poisson, Targets};
use gemmnet::ndarray::{Array2, Array3, ArrayView2, ArrayViewMut2, array, s};
use gemmnet::network::SequentialBuilder;
use gemmnet::optim::{Schedule, Sgd};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, classified, random};
use crate::safeguards::resuming::checkpoint;

/// The pinball loss of one target, with an output for each quantile.
pub struct Pinball {
    pub quantiles: Vec<f32>,
    pub link: Option<Link>,
}

impl Loss for Pinball {
    fn sum(&self, z: ArrayView2<'_, f32>, y: &Targets<'_>, mut dz: ArrayViewMut2<'_, f32>) -> f64 {
        let mut total = 0.0;
        for ((row, column), slope) in dz.indexed_iter_mut() {
            let error = z[[row, column]] - y.values()[[row, 0]];
            *slope = f32::from(error > 0.0) - self.quantiles[column];
            total += f64::from(*slope * error);
        }
        total
    }

    fn check(&self, _targets: &Targets<'_>) -> gemmnet::Result<()> {
        Ok(())
    }

    fn link(&self) -> Option<Link> {
        self.link
    }
}

/// A network whose one weight is 0, and a row that it misses by 3.
fn missing_by_three() -> (Network, Dataset<'static>) {
    let mut net = Network::sequential(&[1]).layer(Linear::new(1, 1).no_bias()).build().unwrap();
    net.param_mut("0.weight").unwrap().value_mut().fill(0.0);
    (net, Dataset::new(array![[1.0]], array![3.0]).unwrap())
}

fn weight_of(net: &Network) -> f32 {
    net.param("0.weight").unwrap().value()[[0, 0]]
}

#[test]
fn the_losses_of_one_output_add_up() {
    let (mut net, data) = missing_by_three();
    let mut trainer = Trainer::new(Mse::new(), Sgd::new(0.125))
        .output_loss("output", Mse::new(), 1.0)
        .output_loss("output", Mae::new(), 1.0);
    assert_eq!(trainer.evaluate(&net, &data).unwrap().loss, 9.0 + 3.0);
    assert_eq!(trainer.fit(&mut net, &data).unwrap().epochs()[0].loss, 9.0 + 3.0);
    assert_eq!(weight_of(&net), 0.125 * (2.0 * 3.0 + 1.0));
}

#[test]
fn losses_that_disagree_on_what_an_output_means_are_refused() {
    let mut trainer = Trainer::new(Mse::new(), Sgd::new(0.1))
        .output_loss("output", Poisson::new(), 1.0)
        .output_loss("output", Mse::new(), 1.0);
    let (mut net, data) = missing_by_three();
    assert_refused(trainer.fit(&mut net, &data), &["output `output`", "Exp", "Identity"]);
}

#[test]
fn an_annealed_weight_follows_its_schedule_also_across_a_checkpoint() {
    let (_folder, path) = checkpoint();
    let (mut net, data) = missing_by_three();
    let annealing = |schedule| {
        let trainer = Trainer::new(Mse::new(), Sgd::new(0.125)).epochs(3);
        let trainer = trainer.output_loss("output", Mae::new(), 1.0);
        trainer.output_loss("output", Mae::new(), 4.0).anneal(schedule)
    };
    let rising = || annealing(Schedule::fixed().warm_up(4)).checkpoint(&path);
    assert_eq!(rising().evaluate(&net, &data).unwrap().loss, (1.0 + 4.0) * 3.0);
    rising().on_step(|_, _| Ok(Control::Stop)).fit(&mut net, &data).unwrap();
    let history = rising().fit(&mut net, &data).unwrap();
    // Mae's slope is its weight, and the two weights add up to 2, 3 and 4 in turn.
    let losses: Vec<_> = history.epochs().iter().map(|epoch| epoch.loss).collect();
    assert_eq!(losses, [2.0 * 3.0, 3.0 * 2.75, 4.0 * 2.375]);
    assert_eq!(weight_of(&net), 0.125 * (2.0 + 3.0 + 4.0));

    let on_plateaus = annealing(Schedule::reduce_on_plateau(0.5, 1)).fit(&mut net, &data);
    assert_refused(on_plateaus, &["`anneal`", "plateaus"]);
    let negative = annealing(Schedule::from_fn(|_| -1.0)).fit(&mut net, &data);
    assert_refused(negative, &["annealed weight", "-1"]);
}

fn prices() -> (Array2<f32>, Array2<f32>) {
    let x = random((64, 1), 1);
    let prices = &x * 1_000.0 + 5_000.0;
    (x, prices)
}

#[test]
fn standardizing_asks_for_the_link_of_a_users_loss() {
    let (x, prices) = prices();
    let data = Dataset::new(&x, &prices).unwrap();
    let median = || Pinball { quantiles: vec![0.5], link: None };
    let trainer = || Trainer::new(median(), Sgd::new(0.02)).standardize().epochs(200);
    let mut net = Network::mlp(&[1, 1]).build().unwrap();
    assert_refused(trainer().fit(&mut net, &data), &["output `output`", "`Loss::link`"]);

    let fitted = |mut trainer: Trainer<'_>, mut net: Network| {
        trainer.fit(&mut net, &data).map(|_| net.predict(&x).unwrap())
    };
    let named = fitted(trainer().standardize_targets(&["output"]), net.clone()).unwrap();
    assert_close("prices", &named, &prices, 0.01);
    let unscaled = fitted(trainer().standardize_targets(&[]), net.clone()).unwrap();
    assert!(unscaled.iter().all(|&price| price < 100.0));
    assert_refused(fitted(trainer().standardize_targets(&["y"]), net.clone()), &["named `y`"]);
    let counts = Trainer::new(Poisson::new(), Sgd::new(0.0)).standardize_targets(&["output"]);
    assert_refused(fitted(counts, net.clone()), &["link Exp"]);

    net.set_link("output", Link::Identity).unwrap();
    assert_eq!(fitted(trainer(), net).unwrap(), named);
}

#[test]
fn several_quantiles_of_one_standardised_target_are_saved_in_its_units() {
    let (x, prices) = prices();
    let data = Dataset::new(&x, &prices).unwrap();
    let loss = || Pinball { quantiles: vec![0.3, 0.5, 0.7], link: Some(Link::Identity) };
    let trainer = || Trainer::new(loss(), Sgd::new(0.05)).standardize().epochs(150);
    let mut net = Network::mlp(&[1, 3]).build().unwrap();
    trainer().fit(&mut net, &data).unwrap();
    let mut loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    trainer().fit(&mut loaded, &data).unwrap();
    let expected = prices.broadcast((64, 3)).unwrap();
    assert_close("quantiles", &loaded.predict(&x).unwrap(), &expected, 0.01);
}

#[test]
fn one_hot_steps_in_a_flat_row_are_not_taken_for_one_softmax() {
    let is_label = |(row, step, class)| f32::from(class == (row + step) % 3);
    let one_hot = Array3::from_shape_fn((2, 5, 3), is_label);
    let mut padded = one_hot.clone();
    padded.slice_mut(s![1, 2.., ..]).fill(0.0);
    let smoothed = &one_hot * 0.7 + 0.1;
    for targets in [&one_hot, &padded, &smoothed] {
        let flat = targets.to_shape((2, 15)).unwrap();
        let mean = CrossEntropy::new().mean(random((2, 15), 1).view(), &flat, None);
        assert_refused(mean, &["5 distributions", "`Pass::loss`"]);
    }

    let steps = Network::sequential(&[5, 4]).layer(Linear::new(4, 3));
    let mut flattened = steps.layer(Flatten::new()).build().unwrap();
    let data = Dataset::new(random((2, 5, 4), 2), &one_hot).unwrap();
    let fit = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).fit(&mut flattened, &data);
    assert_refused(fit, &["5 distributions"]);
}

fn logits(width: usize) -> SequentialBuilder {
    Network::sequential(&[4]).layer(Linear::new(4, width))
}

#[test]
fn a_loss_on_logits_refuses_an_output_that_is_no_longer_logits() {
    let (x, labels) = classified((16, 4), 2);
    let data = Dataset::new(&x, &labels).unwrap();
    let binary = || Box::new(BinaryCrossEntropy::new()) as Box<dyn Loss>;
    let cases = [
        (logits(1).layer(Activation::Sigmoid), binary(), "Sigmoid"),
        (logits(1).layer(Activation::Sigmoid).layer(Flatten::new()), binary(), "Sigmoid"),
        (logits(1).layer(Activation::Softplus).layer(Dropout::new(0.1)), binary(), "Softplus"),
        (logits(1).layer(LogSoftmax::new()), binary(), "LogSoftmax"),
        (logits(2).layer(Softmax::new()), Box::new(CrossEntropy::new()), "Softmax"),
        (logits(2).layer(Activation::Sigmoid), Box::new(CrossEntropy::new()), "Sigmoid"),
        (logits(1).layer(Exp::new()), Box::new(Poisson::new()), "Exp"),
    ];
    for (builder, loss, kind) in cases {
        let start = builder.build().unwrap();
        let parts = ["output `output`", "layer `1`", kind];
        let mut workspace = Workspace::new();
        let pass = start.forward(&mut workspace, &x).unwrap();
        assert_refused(pass.loss("output", &*loss, &labels, None), &parts);

        let mut net = start.clone();
        assert_refused(Trainer::new(loss, Sgd::new(0.1)).fit(&mut net, &data), &parts);
        assert_same_bits(kind, &net, &start);
    }

    // A logarithm of probabilities is a set of logits still.
    let mut net = logits(2).layer(LogSoftmax::new()).build().unwrap();
    Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).fit(&mut net, &data).unwrap();
}

#[test]
fn an_output_that_holds_probabilities_is_not_read_as_logits() {
    let x = random((50, 4), 1);
    let mut binary = logits(1).layer(Activation::Sigmoid).build().unwrap();
    let expected = binary.predict(&x).unwrap().column(0).mapv(|yes| usize::from(yes > 0.5));
    assert!((1..50).contains(&expected.sum()));
    assert_eq!(binary.predict_classes(&x).unwrap(), expected);

    let mut several = logits(3).layer(Softmax::new()).build().unwrap();
    binary.set_link("output", Link::Sigmoid).unwrap();
    several.set_link("output", Link::Softmax).unwrap();
    for net in [binary, several] {
        assert_eq!(net.predict_probabilities(&x).unwrap(), net.predict(&x).unwrap());
    }
}

#[test]
fn several_sigmoid_outputs_have_no_one_class() {
    let x = random((20, 4), 1);
    let mut net = logits(3).build().unwrap();
    net.set_link("output", Link::Sigmoid).unwrap();
    assert_refused(net.predict_classes(&x), &["3 labels", "`predict_labels`"]);
    assert_refused(net.predict_token_classes(&x), &["`predict_labels`"]);
    let mut workspace = Workspace::new();
    let predictions = net.predict_named_with(&mut workspace, &[("input", &x)]).unwrap();
    assert_refused(predictions.classes("output"), &["`Predictions::labels`"]);

    let expected = net.predict_probabilities(&x).unwrap().mapv(|yes| yes > 0.5);
    assert_eq!(predictions.labels("output").unwrap(), expected.view().into_dyn());
    assert_eq!(net.predict_labels(&x).unwrap(), expected);
    net.set_link("output", Link::Softmax).unwrap();
    assert_refused(net.predict_labels(&x), &["`predict_classes`"]);
}
