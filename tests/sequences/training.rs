//! Sequences through the trainer.

use std::sync::mpsc::channel;

use gemmnet::data::Ragged;
use gemmnet::layer::*;
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array2, array, s};
use gemmnet::optim::{Adam, AdamW, Sgd};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random, weights};
use crate::counter::allocations;
use crate::sequences::language::{POSITIONS, WORDS, model, text};
use crate::sequences::tables::{ratings, recommender};

fn trainer() -> Trainer<'static> {
    Trainer::new(CrossEntropy::new().ignore_index(-100), AdamW::new(0.01)).clip_norm(1.0)
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let data = Dataset::new(text(48, POSITIONS, 1), text(48, POSITIONS, 2)).unwrap();
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let mut net = model(64);
        trainer().threads(threads).batch_size(24).fit(&mut net, &data).unwrap();
        net
    });
    assert_same_bits("two threads", &two, &one);
    assert_same_bits("five threads", &five, &one);
}

#[test]
fn warm_steps_and_predictions_allocate_nothing() {
    let sentences = Dataset::new(text(32, 6, 1), text(32, 6, 2)).unwrap();
    let lazy = || Trainer::new(Mse::new(), Adam::new(0.1).lazy());
    let cases = [
        (model(8), trainer(), sentences),
        (recommender(false), lazy(), ratings(32)),
        (recommender(false), lazy().accumulate(2), ratings(64)),
    ];
    for (mut net, trainer, data) in cases {
        let ((sender, counts), mut before) = (channel(), allocations());
        let mut trainer = trainer.threads(1).batch_size(4).on_step(move |_, _| {
            sender.send(allocations() - before).unwrap();
            before = allocations();
            Ok(Control::Continue)
        });
        trainer.fit(&mut net, &data).unwrap();
        assert_eq!(counts.try_iter().skip(1).collect::<Vec<_>>(), [0; 7]);
    }

    let (net, tokens, mut workspace) = (model(8), text(3, 6, 1), Workspace::new().threads(1));
    net.predict_with(&mut workspace, &tokens).unwrap();
    let before = allocations();
    net.predict_with(&mut workspace, &tokens).unwrap();
    assert_eq!(allocations(), before);

    let lengths = (0..300).map(|row| if row == 100 { POSITIONS } else { 1 });
    let uneven = Ragged::new(lengths.map(|length| vec![1; length])).unwrap();
    net.predict_with(&mut workspace, &uneven).unwrap();
    let before = allocations();
    net.predict_with(&mut workspace, &uneven).unwrap();
    assert_eq!(allocations(), before);
}

#[test]
fn a_batch_whose_targets_are_all_ignored_changes_nothing() {
    let (mut net, mut trainer) = (model(8), trainer());
    trainer.fit(&mut net, &Dataset::new(text(4, 3, 1), text(4, 3, 2)).unwrap()).unwrap();
    let (start, mut targets) = (net.clone(), Array2::from_elem((4, 3), -100));
    targets[[3, 0]] = 1;
    let mut trainer = trainer.shuffle(false).batch_size(3).on_step(|step, net| {
        assert_eq!(step.loss, 0.0);
        assert_same_bits("ignored", net, &start);
        Ok(Control::Stop)
    });
    assert!(
        trainer
            .fit(&mut net, &Dataset::new(text(4, 3, 1), &targets).unwrap())
            .unwrap()
            .was_interrupted()
    );
}

#[test]
fn accuracy_counts_only_what_the_loss_counts() {
    // The network predicts each token's own class.
    let mut net = Network::sequential(&[Shape::ANY]).layer(Embedding::new(3, 3)).build().unwrap();
    net.param_mut("0.weight").unwrap().set(&Array2::<f32>::eye(3)).unwrap();
    let (tokens, targets) =
        (array![[1, 2, 1, 1], [2, 2, 1, 2]], array![[1, 2, 0, 0], [2, 1, 0, 0]]);
    let data = Dataset::new(&tokens, &targets).unwrap();
    let losses = [
        (CrossEntropy::new(), 0.375),
        (CrossEntropy::new().ignore_index(0), 0.75),
        (CrossEntropy::new().class_weights(&[0.0, 1.0, 5.0]), 0.75),
    ];
    for (loss, accuracy) in losses {
        assert_eq!(
            Trainer::new(loss, Adam::new(0.1)).evaluate(&net, &data).unwrap().accuracy,
            Some(accuracy)
        );
    }

    assert_eq!(net.predict_token_classes(&tokens).unwrap(), tokens);
    let mut workspace = Workspace::new();
    let predictions = net.predict_named_with(&mut workspace, &[("input", &tokens)]).unwrap();
    assert_eq!(predictions.classes("output").unwrap(), tokens.view().into_dyn());
}

#[test]
fn an_input_that_is_left_out_holds_its_default() {
    let (tokens, targets, ones) = (text(6, 5, 1), text(6, 5, 2), Array2::<f32>::ones((6, 5)));
    let data = || Dataset::builder().input("tokens", &tokens).target("logits", &targets);
    let [without, with] = [data(), data().input("mask", &ones)].map(|data| {
        let mut net = model(8);
        trainer().fit(&mut net, &data.build().unwrap()).unwrap();
        Network::from_bytes(&net.to_bytes().unwrap()).unwrap()
    });
    assert_same_bits("left out", &without, &with);
    let given = with.predict_named(&[("mask", &ones), ("tokens", &tokens)]).unwrap();
    assert_eq!(
        without.predict(&tokens).unwrap(),
        given["logits"].to_shape((6, 5 * WORDS)).unwrap()
    );
}

#[test]
fn a_mask_without_padding_is_not_standardised() {
    let mut graph = Network::graph();
    let (x, mask) = (graph.input("x", &[3, 6]), graph.input("mask", &[3]));
    let y = graph.add(Lstm::new(6, 2), &[x, mask]);
    graph.output("y", y);
    let (mut net, x, mask) =
        (graph.build().unwrap(), random((8, 3, 6), 1), Array2::<f32>::ones((8, 3)));
    let data =
        Dataset::builder().input("x", &x).input("mask", &mask).target("y", random((8, 3, 2), 2));
    Trainer::new(Mse::new(), Adam::new(0.1))
        .standardize()
        .fit(&mut net, &data.build().unwrap())
        .unwrap();
    let mut workspace = Workspace::new();
    let pass = net.forward_named(&mut workspace, &[("x", &x), ("mask", &mask)]).unwrap();
    assert_eq!(pass.data("mask").unwrap(), mask.into_dyn());
}

#[test]
fn each_token_can_have_a_weight() {
    let (tokens, targets, net) = (text(2, 3, 1), text(2, 3, 2), model(8));
    let shares = array![[0.5, 0.0, 2.0], [1.0, 3.0, 0.0]];
    let probabilities = Softmax::new()
        .apply(&[&net.predict_named(&[("tokens", &tokens)]).unwrap()["logits"]])
        .unwrap();
    let terms = shares
        .indexed_iter()
        .map(|((row, step), share)| -share * probabilities[[row, step, targets[[row, step]]]].ln());
    let expected = f64::from(terms.sum::<f32>() / shares.sum());

    let ragged =
        |all: Array2<f32>| Ragged::new([all.slice(s![0, ..]), all.slice(s![1, ..2])]).unwrap();
    let [short_tokens, short_targets] =
        [&tokens, &targets].map(|all| ragged(all.mapv(|token| token as f32)));
    let (dense, short) = (
        Dataset::new(&tokens, &targets).unwrap(),
        Dataset::new(short_tokens, short_targets).unwrap(),
    );
    for data in [
        dense.clone().weighted(&shares),
        short.clone().weighted(&shares),
        short.weighted(ragged(shares.clone())),
    ] {
        assert!((trainer().evaluate(&net, &data.unwrap()).unwrap().loss - expected).abs() < 1e-5);
    }
    let mut workspace = Workspace::new().training(false);
    let pass = net.forward(&mut workspace, &tokens).unwrap();
    assert!(
        (pass.loss("logits", &CrossEntropy::new(), &targets, shares.as_slice()).unwrap().0
            - expected)
            .abs()
            < 1e-5
    );

    let too_few = dense.clone().weighted(shares.slice(s![.., ..2])).unwrap();
    assert_refused(trainer().evaluate(&net, &too_few), &["weights", "3 positions", "found 2"]);
    assert_refused(dense.weighted(&shares - 1.0), &["weights, row 0, column 0"]);
}

#[test]
fn a_penalty_adds_its_mean_to_the_loss_of_the_same_output() {
    let start = Network::sequential(&[2]).layer(Linear::new(2, 2).no_bias()).build().unwrap();
    let x = array![[1.0, 3.0], [3.0, 5.0]];
    // The targets are met already, so only the penalty has a gradient.
    let (mut net, y) = (start.clone(), start.predict(&x).unwrap());
    let data = Dataset::new(&x, &y).unwrap().augment(|_| Ok(()));
    let history = Trainer::new(Mse::new(), Sgd::new(1.0))
        .penalty("output", 0.5)
        .fit(&mut net, &data)
        .unwrap();
    assert!((history.last().unwrap().loss - 0.5 * f64::from(y.mean().unwrap())).abs() < 1e-6);
    assert_close("moves", &(weights(&start) - weights(&net)), &array![0.5, 1.0, 0.5, 1.0], 1e-5);
}

#[test]
fn a_variational_autoencoder_finds_the_known_optimum() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[1]);
    let [mean, log_deviation] =
        ["mean", "log_deviation"].map(|name| graph.add_named(name, Linear::new(1, 1), &[x]));
    let deviation = graph.add_named("deviation", Exp::new(), &[log_deviation]);
    let code = graph.add(GaussianNoise::new(1.0), &[mean, deviation]);
    let decoded = graph.add(Linear::new(1, 1), &[code]);
    let squares = [mean, deviation].map(|node| graph.add(Mul::new(), &[node, node]));
    let squares = graph.add(Add::new(), &squares);
    let half = graph.add(Scale::new(0.5).offset(-0.5), &[squares]);
    let divergence = graph.add(Sub::new(), &[half, log_deviation]);
    graph.output("decoded", decoded);
    graph.output("kl", divergence);

    let mut net = graph.build().unwrap();
    let x = Array2::from_shape_fn((512, 1), |(row, _)| [-1.0, 1.0][row % 2]);
    let data = Dataset::builder().input("x", &x).target("decoded", &x).build().unwrap();
    let trainer = Trainer::new(Mse::new(), Adam::new(0.02)).penalty("kl", 0.5);
    let history = trainer.batch_size(512).epochs(400).fit(&mut net, &data).unwrap();
    // On data of variance 1 the best code has the variance β / 2, and the loss (β / 2)·(1 − ln(β / 2)).
    let found = net.predict_part(&[("x", &x)], &["deviation"]).unwrap();
    assert!(found["deviation"].iter().all(|deviation| (deviation - 0.5).abs() < 0.05));
    let loss = history.epochs()[300..].iter().map(|epoch| epoch.loss).sum::<f64>() / 100.0;
    assert!((loss - 0.25 * (1.0 - 0.25_f64.ln())).abs() < 0.01, "{loss}");
}
