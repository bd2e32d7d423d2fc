//! The multilayer perceptron.

use super::Network;
use crate::error::{Error, Result, require};
use crate::layer::{Activation, BatchNorm, Dropout, LayerNorm, Linear};
use crate::param::Init;

/// What normalises the hidden layers of an MLP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalization {
    /// A [`BatchNorm`] follows each hidden Linear, which then needs no bias and has none.
    Batch,
    /// A [`LayerNorm`] follows each hidden Linear.
    Layer,
}

/// Builds a multilayer perceptron. Each hidden layer is Linear, normalisation, activation and dropout,
/// in that order; the last Linear has none of them. Biases start at zero.
#[derive(Clone, Debug)]
pub struct MlpBuilder {
    widths: Vec<usize>,
    activation: Activation,
    dropout: Option<f32>,
    normalization: Option<Normalization>,
    init: Init,
    seed: u64,
}

impl MlpBuilder {
    pub(super) fn new(widths: &[usize]) -> Self {
        Self {
            widths: widths.to_vec(),
            activation: Activation::Relu,
            dropout: None,
            normalization: None,
            init: Init::He,
            seed: 0,
        }
    }

    /// Sets the activation of the hidden layers, which is ReLU by default.
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Adds a [`Dropout`] of this probability after each activation.
    pub fn dropout(self, probability: f32) -> Self {
        Self { dropout: Some(probability), ..self }
    }

    /// Adds a normalisation before each activation.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization: Some(normalization), ..self }
    }

    /// Sets how the weights start, which is [`Init::He`] by default.
    pub fn init(self, init: Init) -> Self {
        Self { init, ..self }
    }

    /// Sets the seed of the first weights, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Checks the settings and draws the weights.
    pub fn build(self) -> Result<Network> {
        let linear =
            |inputs, outputs| Linear::new(inputs, outputs).init(self.init, Init::Constant(0.0));
        let [first, ref hidden @ .., last] = self.widths[..] else {
            let found = format!("{:?}", self.widths);
            return Err(Error::setting("widths", "at least the input's and the output's", found));
        };
        self.widths.iter().try_for_each(|&width| require::at_least_one("a width", width))?;
        require::zero_to_one("dropout probability", self.dropout.unwrap_or(0.0))?;

        let mut chain = Network::sequential(&[first]);
        let mut inputs = first;
        for &width in hidden {
            let dense = linear(inputs, width);
            chain = match self.normalization {
                None => chain.layer(dense),
                Some(Normalization::Batch) => {
                    chain.layer(dense.no_bias()).layer(BatchNorm::new(width))
                }
                Some(Normalization::Layer) => chain.layer(dense).layer(LayerNorm::new(width)),
            };
            chain = chain.layer(self.activation);
            if let Some(probability) = self.dropout {
                chain = chain.layer(Dropout::new(probability));
            }
            inputs = width;
        }
        chain.layer(linear(inputs, last)).seed(self.seed).build()
    }
}
