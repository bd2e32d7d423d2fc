//! A small language model of the three layers, which learns the Fibonacci numbers' last digits.

use gemmnet::layer::{Activation, Concat, Embedding, register_record};
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array2, s};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Result, Shape, Trainer};

use super::dense::{Dense, DenseRecord};
use super::token_shift::TokenShift;
use super::unit_rows::UnitRows;

const DIGITS: usize = 10;
const WIDTH: usize = 32;
const HIDDEN: usize = 128;
const STEPS: usize = 16;

/// Lets `Network::load` make the layers again.
pub fn register_layers() -> Result<()> {
    register_record::<DenseRecord>()?;
    register_record::<UnitRows>()?;
    register_record::<TokenShift>()
}

pub fn build() -> Result<Network> {
    let mut graph = Network::graph();
    let digits = graph.input("digits", &[Shape::ANY]);
    let vectors = graph.add(Embedding::new(DIGITS, WIDTH), &[digits]);
    let present = graph.add(UnitRows, &[vectors]);
    let previous = graph.add(TokenShift, &[present]);
    let both = graph.add(Concat::new(2), &[previous, present]);
    let hidden = graph.add(Dense::new(2 * WIDTH, HIDDEN), &[both]);
    let hidden = graph.add(Activation::Relu, &[hidden]);
    let logits = graph.add(Dense::new(HIDDEN, DIGITS), &[hidden]);
    graph.output("logits", logits);
    graph.build()
}

/// Trains on the sequence from each pair of first digits, in which a digit is the sum of the two
/// before it.
pub fn train(network: &mut Network) -> Result<()> {
    let mut sequences = Array2::zeros((DIGITS * DIGITS, STEPS + 1));
    for (pair, mut digits) in sequences.rows_mut().into_iter().enumerate() {
        digits[0] = pair / DIGITS;
        digits[1] = pair % DIGITS;
        for step in 2..=STEPS {
            digits[step] = (digits[step - 2] + digits[step - 1]) % DIGITS;
        }
    }
    let data = Dataset::new(sequences.slice(s![.., ..STEPS]), sequences.slice(s![.., 1..]))?;
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.02));
    trainer.batch_size(25).epochs(60).fit(network, &data)?;
    Ok(())
}
