//! Extreme values, which other libraries turned into NaN, clamped or hid.

use gemmnet::layer::{
    Activation, Dropout, L2Normalize, Layer, LayerNorm, Linear, LogSoftmax, Softmax,
};
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Huber, Loss, Mae, Mse, Poisson};
use gemmnet::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use gemmnet::optim::{AdaDelta, AdaGrad, Adam, AdamW, Optimizer, RmsProp, Sgd, State, Update};
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::common::{
    ACTIVATIONS, FusedUpdate, assert_close, assert_refused, classified, every_layer, random,
    tokens, weights,
};

#[test]
fn binary_cross_entropy_is_exact_at_logits_of_100() {
    for (logit, label, loss, slope) in [
        (100.0, 1, 0.0, 0.0),
        (100.0, 0, 100.0, 1.0),
        (-100.0, 1, 100.0, -1.0),
        (-100.0, 0, 0.0, 0.0),
    ] {
        let found = BinaryCrossEntropy::new().mean(array![[logit]].view(), &array![label], None);
        assert_eq!(found.unwrap(), (loss, array![[slope]]));
    }
}

#[test]
fn cross_entropy_is_not_clamped_far_below_the_largest_logit() {
    let found = CrossEntropy::new().mean(array![[150.0, -50.0, 0.0]].view(), &array![1], None);
    assert_eq!(found.unwrap(), (200.0, array![[1.0, -1.0, 0.0]]));
}

#[test]
fn activations_saturate_to_their_limits() {
    let x = array![[-1e30_f32, -200.0, -90.0, 90.0, 200.0, 1e30]];
    for activation in ACTIVATIONS {
        let limit = |x: f32| match activation {
            Activation::Sigmoid => (f32::from(x > 0.0), 0.0),
            Activation::Tanh => (x.signum(), 0.0),
            _ if x > 0.0 => (x, 1.0),
            Activation::LeakyRelu(slope) => (slope * x, slope),
            Activation::Elu(alpha) => (-alpha, 0.0),
            _ => (0.0, 0.0),
        };
        let y = activation.apply(&[&x]).unwrap();
        let slopes = activation.gradients(&[&x], &Array2::<f32>::ones(x.dim())).unwrap().inputs;
        for ((&x, &y), &slope) in x.iter().zip(&y).zip(&slopes[0]) {
            assert_eq!((y, slope), limit(x), "{activation:?} at {x}");
        }
    }
}

#[test]
fn rows_of_extreme_values_are_normalised() {
    let x = array![[1e30_f32, 0.0, -1e30], [0.0, 0.0, 0.0]];
    let (third, root) = (1.0_f32 / 3.0, 0.5_f32.sqrt());
    let softmax = array![[1.0, 0.0, 0.0], [third, third, third]];
    assert_close("softmax", &Softmax::new().apply(&[&x]).unwrap(), &softmax, 1e-6);
    assert_close("log", &LogSoftmax::new().apply(&[&x]).unwrap().exp(), &softmax, 1e-6);
    let unit = array![[root, 0.0, -root], [0.0, 0.0, 0.0]];
    assert_close("L2", &L2Normalize::new().apply(&[&x]).unwrap(), &unit, 1e-6);

    let (norm, offset) = (LayerNorm::new(3).seeded(0).unwrap(), array![[9_999, 10_000, 10_001]]);
    let expected = array![[-1.0, 0.0, 1.0]] / (2.0 / 3.0 + 1e-5_f64).sqrt();
    assert_close("offset", &norm.apply(&[&offset]).unwrap(), &expected, 1e-6);
}

#[test]
fn nan_is_never_hidden() {
    let x = array![[f32::NAN, 1.0]];
    for activation in ACTIVATIONS {
        assert!(activation.apply(&[&x]).unwrap()[[0, 0]].is_nan(), "{activation:?}");
    }
    assert!(Softmax::new().apply(&[&x]).unwrap().iter().all(|p| p.is_nan()));

    let mut network = Network::mlp(&[2, 4, 3]).build().unwrap();
    network.param_mut("0.bias").unwrap().value_mut()[[0, 1]] = f32::NAN;
    assert_refused(network.predict(&random((2, 2), 1)), &["row 0", "NaN", "`0.bias`"]);
    assert_refused(network.predict_classes(&random((2, 2), 1)), &["row 0", "NaN"]);
}

/// A loop that only looks at the gradient must learn of the NaN too.
#[test]
fn nan_reaches_both_the_value_and_the_gradient_of_every_loss() {
    let (entropy, binary, huber) = (CrossEntropy::new(), BinaryCrossEntropy::new(), Huber::new());
    let losses: [&dyn Loss; 6] =
        [&entropy, &binary, &Mse::new(), &Mae::new(), &huber, &Poisson::new()];
    for (index, loss) in losses.into_iter().enumerate() {
        let (value, slope) =
            loss.mean(array![[f32::NAN, 1.0]].view(), &array![[0, 1]], None).unwrap();
        assert!(value.is_nan() && slope[[0, 0]].is_nan(), "loss {index}: {value}, {slope}");
    }
}

#[test]
fn one_step_moves_every_parameter() {
    let ((x, labels), start) = (tokens(16), every_layer(6));
    for fused in [true, false] {
        let mut network = start.clone();
        let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).fused_update(fused);
        trainer.fit(&mut network, &Dataset::new(&x, &labels).unwrap()).unwrap();
        for ((name, now), (_, before)) in network.params().zip(start.params()) {
            assert_ne!(now.value(), before.value(), "{name}");
        }
    }
}

/// Looks at the moments after each update of the optimizer inside it.
struct NoSubnormals<O>(O);

impl<O: Optimizer> Optimizer for NoSubnormals<O> {
    fn state(&self) -> &State {
        self.0.state()
    }

    fn state_mut(&mut self) -> &mut State {
        self.0.state_mut()
    }

    fn update(&self, update: Update<'_, '_>) {
        let mut kept = update.moments.iter().flatten().chain(&update.value);
        assert!(!kept.any(|value| value.is_subnormal()), "step {}: {update:?}", update.step);
        self.0.update(update);
    }
}

#[test]
fn thousands_of_zero_gradients_leave_no_subnormal_state() {
    fn check(optimizer: impl Optimizer) {
        let mut network = Network::mlp(&[3, 2]).build().unwrap();
        let (mut workspace, mut gradients) = (Workspace::new(), Gradients::new());
        let pass = network.forward(&mut workspace, &random((4, 3), 1)).unwrap();
        pass.backward(&network, &[("output", &random((4, 2), 2))], &mut gradients).unwrap();
        let mut optimizer = NoSubnormals(optimizer);
        for _ in 0..=2_000 {
            optimizer.step(&mut network, &gradients).unwrap();
            gradients.scale(0.0);
        }
    }
    check(Sgd::new(0.1).momentum(0.9));
    check(Sgd::new(0.1).momentum(0.9).nesterov().weight_decay(1.0));
    check(AdaGrad::new(0.1));
    check(RmsProp::new(0.1).alpha(0.9));
    check(AdaDelta::new(1.0));
    check(Adam::new(0.1));
    check(AdamW::new(0.1).betas(0.9, 0.9).weight_decay(1.0));
}

#[test]
fn an_example_of_weight_two_counts_as_if_it_stood_twice() {
    let (x, labels) = classified((9, 5), 3);
    let mut twice = Array1::<f32>::ones(9);
    twice[0] = 2.0;
    let weighted = Dataset::new(&x, &labels).unwrap().weighted(twice).unwrap();
    let longer = concatenate![Axis(0), x, x.slice(s![..1, ..])];
    let repeated = Dataset::new(longer, concatenate![Axis(0), labels, labels.slice(s![..1])]);

    let [weighted, repeated] = [weighted, repeated.unwrap()].map(|data| {
        let mut network = Network::mlp(&[5, 8, 3]).build().unwrap();
        let loss = CrossEntropy::new().class_weights(&[1.0, 2.0, 0.5]);
        let mut trainer = Trainer::new(loss, Sgd::new(0.1)).standardize().epochs(5);
        trainer.fit(&mut network, &data).unwrap();
        let evaluation = trainer.evaluate(&network, &data).unwrap();
        (weights(&network), array![evaluation.loss, evaluation.accuracy.unwrap()])
    });
    assert_close("weights", &weighted.0, &repeated.0, 1e-5);
    assert_close("loss and accuracy", &weighted.1, &repeated.1, 1e-5);
}

#[test]
fn dropout_keeps_the_mean_and_draws_a_new_mask_for_each_row_step_and_layer() {
    let chain = Network::sequential(&[500]).layer(Dropout::new(0.25)).layer(Dropout::new(0.25));
    let (network, ones) = (chain.build().unwrap(), Array2::<f32>::ones((40, 500)));
    let mut workspace = Workspace::new();
    let [first, second] = [(); 2].map(|()| {
        let pass = network.forward(&mut workspace, &ones).unwrap();
        pass.output("output").unwrap().to_owned()
    });
    let kept = |y: Array2<f32>| y.iter().filter(|&&y| y != 0.0).count() as f64 / y.len() as f64;
    let rows = &first.slice(s![1.., ..]) * &first.slice(s![..-1, ..]);
    let found =
        array![first.mean().unwrap().into(), kept(first.clone()), kept(first * second), kept(rows)];
    assert_close("shares", &found, &array![1.0, 0.5625, 0.3164, 0.3164], 0.02);
    assert_eq!(network.predict(&ones).unwrap(), ones);

    let all = Network::sequential(&[500]).layer(Linear::new(500, 2)).layer(Dropout::new(1.0));
    let pass = all.build().unwrap().forward(&mut workspace, &ones).unwrap();
    assert_eq!(pass.output("output").unwrap(), Array2::<f32>::zeros((40, 2)));
}
