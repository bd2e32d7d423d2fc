//! One seed gives the same bits on any number of threads, with the fused update on or off.
//!
//! The networks are large enough for products, updates and elementwise layers to use threads.

use gemmnet::loss::CrossEntropy;
use gemmnet::optim::{Adam, AdamW};
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::{
    FusedUpdate, assert_same_bits, classified, every_layer, every_optimizer, tokens, weights,
};

fn check(case: &str, start: &Network, data: &Dataset<'_>, trainer: impl Fn() -> Trainer<'static>) {
    let train = |threads, fused| {
        let (mut network, trainer) = (start.clone(), trainer().threads(threads));
        let history = trainer.fused_update(fused).fit(&mut network, data).unwrap();
        (network, history.last().unwrap().loss)
    };
    let (expected, expected_loss) = train(1, true);
    assert_ne!(weights(&expected), weights(start));
    for (threads, fused) in [(1, false), (2, true), (2, false), (5, true), (5, false)] {
        let (found, loss) = train(threads, fused);
        let case = format!("{case} on {threads} threads, fused: {fused}");
        assert_same_bits(&case, &found, &expected);
        assert_eq!(loss, expected_loss, "{case}");
    }
}

#[test]
fn with_every_optimizer() {
    let (x, labels) = classified((90, 403), 10);
    let start = Network::mlp(&[403, 330, 10]).build().unwrap();
    let data = Dataset::new(&x, &labels).unwrap();
    for (index, (name, _)) in every_optimizer(CrossEntropy::new()).iter().enumerate() {
        let trainer = || every_optimizer(CrossEntropy::new()).into_iter().nth(index).unwrap().1;
        check(name, &start, &data, || trainer().batch_size(40));
    }
}

#[test]
fn with_every_layer() {
    let (x, labels) = tokens(140 + 17);
    let data = Dataset::new(&x, &labels).unwrap();
    let trainer = || Trainer::new(CrossEntropy::new(), AdamW::new(1e-3)).batch_size(140);
    check("every layer", &every_layer(100), &data, trainer);
}

#[test]
fn with_batches_of_one_row() {
    let (x, labels) = classified((4, 600), 10);
    let start = Network::mlp(&[600, 500, 10]).build().unwrap();
    let trainer = || Trainer::new(CrossEntropy::new(), Adam::new(1e-3)).batch_size(1);
    check("single rows", &start, &Dataset::new(&x, &labels).unwrap(), trainer);
}

#[test]
fn in_predictions() {
    let (network, x) = (every_layer(100), tokens(300).0);
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let mut workspace = Workspace::new().threads(threads);
        network.predict_with(&mut workspace, &x).unwrap().mapv(f32::to_bits)
    });
    assert!(one == two && one == five);
}

#[test]
fn another_seed_gives_another_run() {
    let (x, labels) = classified((20, 4), 3);
    let train = |seed, shuffle, dropout| {
        let mut network = Network::mlp(&[4, 8, 3]).dropout(dropout).build().unwrap();
        let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.01)).batch_size(4);
        let data = Dataset::new(&x, &labels).unwrap();
        trainer.seed(seed).shuffle(shuffle).fit(&mut network, &data).unwrap();
        weights(&network)
    };
    assert_ne!(train(1, true, 0.0), train(2, true, 0.0), "shuffling");
    assert_ne!(train(1, false, 0.5), train(2, false, 0.5), "dropout");
    assert_eq!(train(1, false, 0.0), train(2, false, 0.0), "neither");
}
