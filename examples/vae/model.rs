//! Kingma and Welling's variational autoencoder, and its objective.

use gemmnet::layer::{Activation, GaussianNoise, Linear};
use gemmnet::loss::BinaryCrossEntropy;
use gemmnet::optim::Adam;
use gemmnet::{Network, Result, Trainer};

pub const PIXELS: usize = 784;
pub const HIDDEN: usize = 400;
pub const CODE: usize = 20;
pub const BATCH: usize = 128;

/// The outputs are the `logits` of the pixels, and each digit's `kl` divergence from the prior.
pub fn network() -> Result<Network> {
    let mut graph = Network::graph();
    let pixels = graph.input("pixels", &[PIXELS]);
    let hidden = graph.add_named("encoder", Linear::new(PIXELS, HIDDEN), &[pixels]);
    let hidden = graph.add(Activation::Relu, &[hidden]);
    let mean = graph.add_named("mean", Linear::new(HIDDEN, CODE), &[hidden]);
    let log_var = graph.add_named("log_var", Linear::new(HIDDEN, CODE), &[hidden]);

    let deviation = graph.formula_named("deviation", [log_var], |[s]| (0.5 * s).exp());
    let code = graph.add_named("code", GaussianNoise::new(1.0), &[mean, deviation]);
    let kl = graph.formula_named("divergence", [mean, log_var], |[m, s]| {
        0.5 * (m.powf(2.0) + s.exp() - s - 1.0).sum(1)
    });

    let hidden = graph.add_named("decoder", Linear::new(CODE, HIDDEN), &[code]);
    let hidden = graph.add(Activation::Relu, &[hidden]);
    let logits = graph.add_named("painter", Linear::new(HIDDEN, PIXELS), &[hidden]);
    graph.output("logits", logits);
    graph.output("kl", kl);
    graph.seed(1).build()
}

/// The loss is the negative evidence lower bound, divided by the number of pixels.
pub fn trainer<'a>() -> Trainer<'a> {
    Trainer::new(BinaryCrossEntropy::new(), Adam::new(1e-3))
        .penalty("kl", 1.0 / PIXELS as f32)
        .batch_size(BATCH)
}
