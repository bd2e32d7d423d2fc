//! Ten steps of each optimizer, in a custom loop and on the trainer's fused path.

use gemmnet::layer::Activation;
use gemmnet::loss::{Loss, Mse};
use gemmnet::ndarray::Array1;
use gemmnet::optim::{AdaDelta, AdaGrad, Adam, AdamW, Optimizer, RmsProp, Sgd};
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::fixture::Case;
use crate::pytorch::RUN;

const FILE: &str = include_str!("fixtures/optimizers.json");

fn start() -> Network {
    let network = Network::mlp(&[5, 4, 3]).activation(Activation::Tanh).build().unwrap();
    Case::named(FILE, "problem").start(network)
}

fn check(name: &str, start: &Network, mut optimizer: impl Optimizer + Clone) {
    let (problem, case) = (Case::named(FILE, "problem"), Case::named(FILE, name));
    let (x, targets) = (problem.get("x"), problem.get("targets"));

    let mut fitted = start.clone();
    let mut trainer = Trainer::new(Mse::new(), optimizer.clone()).epochs(10);
    let history = trainer.fit(&mut fitted, &Dataset::new(x, targets).unwrap()).unwrap();
    case.check("losses", &Array1::from_iter(history.epochs().iter().map(|epoch| epoch.loss)), RUN);
    case.check_moves(start, &fitted, RUN);

    let (mut looped, mut workspace, mut gradients) =
        (start.clone(), Workspace::new(), Gradients::new());
    for _ in 0..10 {
        let pass = looped.forward(&mut workspace, x).unwrap();
        let (_, slope) = Mse::new().mean(pass.output("output").unwrap(), targets, None).unwrap();
        pass.backward(&looped, &[("output", &slope)], &mut gradients).unwrap();
        optimizer.step(&mut looped, &gradients).unwrap();
    }
    case.check_moves(start, &looped, RUN);
}

#[test]
fn every_optimizer_takes_pytorchs_steps_with_and_without_decay() {
    macro_rules! both {
        ($name:literal, $optimizer:expr) => {
            check($name, &start(), $optimizer);
            let decaying = $optimizer.weight_decay(0.1).l1_decay(0.01);
            check(concat!($name, " with decay"), &start(), decaying);
        };
    }
    both!("sgd", Sgd::new(0.1));
    both!("momentum", Sgd::new(0.1).momentum(0.9));
    both!("nesterov", Sgd::new(0.1).momentum(0.9).nesterov());
    both!("adagrad", AdaGrad::new(0.1));
    both!("rmsprop", RmsProp::new(0.01));
    both!("adadelta", AdaDelta::new(1.0));
    both!("adam", Adam::new(0.02));
    both!("adamw", AdamW::new(0.02));
}

#[test]
fn settings_mean_what_they_mean_in_pytorch() {
    check("adagrad tuned", &start(), AdaGrad::new(0.1).epsilon(0.01));
    check("rmsprop tuned", &start(), RmsProp::new(0.01).alpha(0.8).epsilon(0.01));
    check("adadelta tuned", &start(), AdaDelta::new(0.5).rho(0.7).epsilon(0.01));
    check("adam tuned", &start(), Adam::new(0.02).betas(0.7, 0.9).epsilon(0.01));
    check("adamw tuned", &start(), AdamW::new(0.02).betas(0.7, 0.9).epsilon(0.01));
}

#[test]
fn multipliers_and_freezing_match_parameter_groups() {
    let mut start = start();
    for (name, rate, decay) in [("0.weight", 0.5, 3.0), ("0.bias", 2.0, 0.0)] {
        let param = start.param_mut(name).unwrap();
        param.set_learning_rate_multiplier(rate).unwrap();
        param.set_decay_multiplier(decay).unwrap();
    }
    start.param_mut("2.weight").unwrap().set_frozen(true);
    check("momentum with multipliers", &start, Sgd::new(0.1).momentum(0.9).weight_decay(0.1));
    check("adamw with multipliers", &start, AdamW::new(0.02).weight_decay(0.1));
}
