//! Fifty steps of whole networks, with a short last batch in each epoch.

use gemmnet::layer::{Activation, BatchNorm, LayerNorm, Linear};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::aview1;
use gemmnet::optim::{AdamW, Schedule, Sgd};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Trainer};

use crate::fixture::Case;
use crate::pytorch::RUN;

fn check(name: &str, network: Network, trainer: Trainer<'static>) {
    let file = include_str!("fixtures/networks.json");
    let (problem, case) = (Case::named(file, "problem"), Case::named(file, name));
    let data = Dataset::new(problem.get("x"), problem.get("labels")).unwrap();
    let start = case.start(network);

    let (mut end, (sender, losses)) = (start.clone(), std::sync::mpsc::channel());
    let mut trainer = trainer.batch_size(8).epochs(10).shuffle(false).on_step(move |step, _| {
        sender.send(step.loss).unwrap();
        Ok(Control::Continue)
    });
    trainer.fit(&mut end, &data).unwrap();

    case.check("losses", &aview1(&losses.try_iter().collect::<Vec<_>>()), RUN);
    case.check_moves(&start, &end, RUN);
    case.check("prediction", &end.predict(problem.get("x")).unwrap(), RUN);
}

#[test]
fn a_relu_network_trains_as_in_pytorch() {
    let trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.05).momentum(0.9));
    check("plain", Network::mlp(&[6, 9, 7, 3]).build().unwrap(), trainer);
}

#[test]
fn a_normalised_network_trains_as_in_pytorch_with_clipping_and_a_schedule() {
    let network = Network::sequential(&[6])
        .layer(Linear::new(6, 9).no_bias())
        .layer(BatchNorm::new(9))
        .layer(Activation::Gelu)
        .layer(Linear::new(9, 7))
        .layer(LayerNorm::new(7))
        .layer(Activation::Silu)
        .layer(Linear::new(7, 3));
    let trainer = Trainer::new(CrossEntropy::new().label_smoothing(0.1), AdamW::new(0.02))
        .clip_norm(0.4)
        .schedule(Schedule::cosine(45, 0.0).warm_up(5));
    check("normalised", network.build().unwrap(), trainer);
}
