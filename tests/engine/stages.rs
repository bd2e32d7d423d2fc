//! A frozen stem and a head in blocks save memory and change no gradient. A `Pass` has neither, so it
//! is the yardstick.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Conv2d, Dropout, Embedding, Flatten, Linear, MaxPool2d,
};
use gemmnet::loss::{CrossEntropy, Loss, Targets};
use gemmnet::ndarray::{Array1, Array2, Array4, ArrayD, ArrayView2, ArrayViewMut2};
use gemmnet::optim::{Optimizer, Sgd};
use gemmnet::{Dataset, Gradients, Network, Result, Trainer, Workspace};

use crate::common::{assert_close, assert_same_bits, random, weights};

const RATE: f32 = 1.0;

/// Returns how one step of SGD on the whole batch moves each weight, and the loss.
fn step_of_a_pass(
    net: &Network,
    x: &ArrayD<f32>,
    labels: &ArrayD<usize>,
    loss: &dyn Loss,
    row_weights: Option<&[f32]>,
) -> (Array1<f32>, f64) {
    let mut moved = net.clone();
    let mut workspace = Workspace::new();
    let mut gradients = Gradients::new();
    let pass = net.forward(&mut workspace, x).unwrap();
    let (value, slope) = pass.loss("output", loss, labels, row_weights).unwrap();
    pass.backward(net, &[("output", &slope)], &mut gradients).unwrap();
    Sgd::new(RATE).step(&mut moved, &gradients).unwrap();
    (weights(&moved) - weights(net), value)
}

fn trained(net: &Network, trainer: Trainer<'_>, data: &Dataset<'_>) -> (Network, f64) {
    let mut net = net.clone();
    let history = trainer.shuffle(false).fit(&mut net, data).unwrap();
    (net, history.epochs()[0].loss)
}

const IMAGES: usize = 24;

/// A classifier whose first layers are frozen, and have more values than one chunk takes. Both of
/// their branches are read by layers that train.
fn partly_frozen(dropout: Option<f32>) -> Network {
    let mut graph = Network::graph();
    let x = graph.input("input", &[3, 96, 96]);
    let x = graph.add_named("frozen.conv", Conv2d::new(3, 16, 3).same_padding(), &[x]);
    let x = graph.add_named("frozen.norm", BatchNorm::new(16), &[x]);
    let mut x = graph.add(Activation::Tanh, &[x]);
    if let Some(rate) = dropout {
        x = graph.add(Dropout::new(rate), &[x]);
    }
    let early = graph.add(MaxPool2d::new(16), &[x]);
    let late = graph.add_named("frozen.late", Conv2d::new(16, 16, 1), &[early]);
    let learned = graph.add(Conv2d::new(16, 16, 1), &[early]);
    let learned = graph.add(BatchNorm::new(16), &[learned]);
    let sum = graph.add(Add::new(), &[late, learned]);
    let parts = [sum, late].map(|node| graph.add(Flatten::new(), &[node]));
    let joined = graph.add(Concat::new(1), &parts);
    let logits = graph.add(Linear::new(2 * 16 * 6 * 6, 3), &[joined]);
    graph.output("output", logits);
    let mut net = graph.build().unwrap();
    net.params_mut().for_each(|(name, param)| param.set_frozen(name.starts_with("frozen.")));
    net
}

#[test]
fn a_frozen_stem_gives_the_step_of_a_whole_pass() {
    let images: Array4<f32> = random((IMAGES, 3, 96, 96), 1);
    let images = images.into_dyn();
    let labels = Array1::from_shape_fn(IMAGES, |row| row % 3).into_dyn();
    let data = Dataset::new(&images, &labels).unwrap();
    for dropout in [None, Some(0.5)] {
        let net = partly_frozen(dropout);
        let trainer = || Trainer::new(CrossEntropy::new(), Sgd::new(RATE)).batch_size(IMAGES);
        let (found, loss) = trained(&net, trainer(), &data);
        let (expected, expected_loss) =
            step_of_a_pass(&net, &images, &labels, &CrossEntropy::new(), None);
        assert_close("the step", &(weights(&found) - weights(&net)), &expected, 1e-5);
        assert!((loss - expected_loss).abs() < 1e-5 * expected_loss);
        assert_same_bits("one thread", &trained(&net, trainer().threads(1), &data).0, &found);
    }
}

const VOCABULARY: usize = 20_000;
const TEXTS: usize = 6;
const TOKENS: usize = 120;
const IGNORED: usize = 7;

fn language_model(is_tied: bool) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("input", &[TOKENS]);
    let table = Embedding::new(VOCABULARY, 8).init(gemmnet::Init::Normal(0.3));
    let embedded = graph.add(table, &[tokens]);
    let x = graph.add(Linear::new(8, 8), &[embedded]);
    let x = graph.add(Activation::Tanh, &[x]);
    let logits = match is_tied {
        true => graph.tied_head("head", embedded, x),
        false => graph.add(Linear::new(8, VOCABULARY), &[x]),
    };
    graph.output("output", logits);
    graph.build().unwrap()
}

/// A cross-entropy that notes how many rows it is shown.
#[derive(Default)]
struct Watched {
    most_rows: AtomicUsize,
    all_rows: AtomicUsize,
    keeps_rows_apart: bool,
}

fn cross_entropy() -> CrossEntropy {
    CrossEntropy::new().ignore_index(IGNORED as i64).label_smoothing(0.1)
}

impl Loss for &Watched {
    fn sum(&self, z: ArrayView2<'_, f32>, y: &Targets<'_>, dz: ArrayViewMut2<'_, f32>) -> f64 {
        self.most_rows.fetch_max(z.nrows(), Relaxed);
        self.all_rows.fetch_add(z.nrows(), Relaxed);
        cross_entropy().sum(z, y, dz)
    }

    fn denominator(&self, targets: &Targets<'_>) -> f64 {
        cross_entropy().denominator(targets)
    }

    fn check(&self, targets: &Targets<'_>) -> Result<()> {
        cross_entropy().check(targets)
    }

    fn counts(&self, target: &[f32]) -> bool {
        cross_entropy().counts(target)
    }

    fn keeps_rows_apart(&self) -> bool {
        self.keeps_rows_apart
    }

    fn saved_settings(&self) -> String {
        "watched".to_owned()
    }
}

/// Returns tokens, and labels of which every tenth is ignored.
fn texts() -> (ArrayD<f32>, ArrayD<usize>) {
    let token = |(text, step): (usize, usize)| 10 + (text * 131 + step * step) % 50;
    let tokens = Array2::from_shape_fn((TEXTS, TOKENS), token);
    let label = |(text, step)| if step % 10 == 0 { IGNORED } else { token((text, step + 1)) };
    let labels = Array2::from_shape_fn((TEXTS, TOKENS), label);
    (tokens.mapv(|token| token as f32).into_dyn(), labels.into_dyn())
}

#[test]
fn a_head_in_blocks_gives_the_step_of_a_whole_pass() {
    let (tokens, labels) = texts();
    let text_weights = [1.0, 0.5, 2.0, 1.0, 3.0, 1.0];
    let data = Dataset::new(&tokens, &labels).unwrap();
    let data = data.weighted(Array1::from(text_weights.to_vec())).unwrap();
    for is_tied in [false, true] {
        let net = language_model(is_tied);
        let trainer = || Trainer::new(cross_entropy(), Sgd::new(RATE)).batch_size(TEXTS);
        let (found, loss) = trained(&net, trainer(), &data);
        let (expected, expected_loss) =
            step_of_a_pass(&net, &tokens, &labels, &cross_entropy(), Some(&text_weights));
        assert_close("the step", &(weights(&found) - weights(&net)), &expected, 1e-5);
        assert!((loss - expected_loss).abs() < 1e-6 * expected_loss);
        assert_same_bits("one thread", &trained(&net, trainer().threads(1), &data).0, &found);
    }
}

#[test]
fn only_a_loss_that_keeps_rows_apart_is_shown_blocks_of_the_rows_that_count() {
    let (tokens, labels) = texts();
    let data = Dataset::new(&tokens, &labels).unwrap();
    let rows = TEXTS * TOKENS;
    for is_tied in [false, true] {
        for (keeps_rows_apart, most, all) in [(true, 256, rows / 10 * 9), (false, rows, rows)] {
            let loss = Watched { keeps_rows_apart, ..Watched::default() };
            let trainer = Trainer::new(&loss, Sgd::new(RATE)).batch_size(TEXTS);
            trained(&language_model(is_tied), trainer, &data);
            assert_eq!(loss.most_rows.into_inner(), most);
            assert_eq!(loss.all_rows.into_inner(), all);
        }
    }
}
