//! A GRU, long attention and dense networks of odd widths: a prediction, and a pass in both directions.

use std::fmt;

use gemmnet::layer::{Attention, Gru};
use gemmnet::ndarray::ArrayD;
use gemmnet::{Error, Gradients, Network, Result, Workspace};
use serde::Serialize;
use serde_json::json;

use crate::comparison::Comparison;

/// The results are compared at about so many places, which are evenly spread.
const COMPARED_VALUES: usize = 1000;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Model {
    Gru { steps: usize, inputs: usize, width: usize },
    Attention { tokens: usize, heads: usize, width: usize, causal: bool },
    Dense { widths: &'static [usize] },
}

struct Case {
    model: Model,
    batch: usize,
}

const CASES: &[Case] = &[
    Case { model: Model::Gru { steps: 50, inputs: 8, width: 24 }, batch: 1 },
    Case { model: Model::Gru { steps: 200, inputs: 80, width: 384 }, batch: 1 },
    Case { model: Model::Gru { steps: 100, inputs: 64, width: 128 }, batch: 32 },
    Case { model: Model::Gru { steps: 30, inputs: 300, width: 500 }, batch: 50 },
    Case { model: Model::Attention { tokens: 2048, heads: 4, width: 16, causal: false }, batch: 1 },
    Case { model: Model::Attention { tokens: 2048, heads: 8, width: 64, causal: false }, batch: 1 },
    Case { model: Model::Attention { tokens: 2048, heads: 8, width: 64, causal: true }, batch: 1 },
    Case { model: Model::Dense { widths: &[13, 37, 5] }, batch: 7 },
    Case { model: Model::Dense { widths: &[13, 37, 5] }, batch: 10_001 },
    Case { model: Model::Dense { widths: &[101, 333, 77, 7] }, batch: 33 },
    Case { model: Model::Dense { widths: &[1001, 1023, 515, 11] }, batch: 3 },
    Case { model: Model::Dense { widths: &[1001, 1023, 515, 11] }, batch: 129 },
    Case { model: Model::Dense { widths: &[20_011, 17, 4099] }, batch: 65 },
];

impl Model {
    /// Returns the shape of one input. Attention's holds the queries, keys and values side by side.
    fn example(self) -> Vec<usize> {
        match self {
            Self::Gru { steps, inputs, .. } => vec![steps, inputs],
            Self::Attention { tokens, heads, width, .. } => vec![tokens, 3 * heads * width],
            Self::Dense { widths } => vec![widths[0]],
        }
    }

    fn build(self) -> Result<Network> {
        let chain = Network::sequential(&self.example());
        match self {
            Self::Gru { inputs, width, .. } => chain.layer(Gru::new(inputs, width)).build(),
            Self::Attention { heads, causal, .. } => {
                let attention = Attention::new(heads);
                chain.layer(if causal { attention.causal() } else { attention }).build()
            }
            Self::Dense { widths } => Network::mlp(widths).build(),
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.model {
            Model::Gru { steps, inputs, width } => {
                write!(f, "GRU from {inputs} to {width}, {steps} steps")?;
            }
            Model::Attention { tokens, heads, width, causal } => {
                let kind = if causal { "causal attention" } else { "attention" };
                write!(f, "{kind}, {heads} heads of {width}, {tokens} tokens")?;
            }
            Model::Dense { widths } => {
                let widths: Vec<_> = widths.iter().map(usize::to_string).collect();
                write!(f, "dense {}", widths.join("-"))?;
            }
        }
        write!(f, ", batch {}", self.batch)
    }
}

/// Makes the array that `peer.py` makes.
fn numbers(shape: &[usize]) -> ArrayD<f32> {
    let number = |place: usize| (place * 7919 % 1009) as f32 / 504.0 - 1.0;
    let values = (0..shape.iter().product()).map(number).collect();
    ArrayD::from_shape_vec(shape, values).expect("the values fill the shape")
}

fn sample<'a>(values: impl ExactSizeIterator<Item = &'a f32>) -> Vec<f32> {
    let step = values.len().div_ceil(COMPARED_VALUES);
    values.step_by(step).copied().collect()
}

pub fn compare(comparison: &mut Comparison) -> Result<()> {
    let folder = tempfile::tempdir().map_err(Error::other)?;
    let weights = folder.path().join("weights.safetensors");
    for case in CASES {
        let both_ways = format!("{case}, forward and backward");
        let prediction = format!("{case}, prediction");
        if !comparison.wants(&both_ways) && !comparison.wants(&prediction) {
            continue;
        }
        let mut net = case.model.build()?;
        net.save(&weights)?;
        let x = numbers(&[&[case.batch], &case.model.example()[..]].concat());
        let request = |backward| json!({"model": case.model, "weights": weights, "shape": x.shape(), "backward": backward});

        if comparison.wants(&both_ways) {
            // The input gets its gradient too, as it would inside a larger network.
            let mut workspace =
                Workspace::new().threads(comparison.threads()).input_gradients(true);
            let mut gradients = Gradients::new();
            let d_output = numbers(net.predict(&x)?.shape());
            let d_outputs = [("output", &d_output as _)];
            let pass =
                net.forward(&mut workspace, &x)?.backward(&net, &d_outputs, &mut gradients)?;
            comparison.check(&both_ways, request(true), &sample(pass.gradient("input")?.iter()))?;
            comparison.time(&both_ways, || {
                net.forward(&mut workspace, &x)?
                    .backward(&net, &d_outputs, &mut gradients)
                    .map(drop)
            })?;
        }

        if comparison.wants(&prediction) {
            net.optimize_for_serving()?;
            let mut workspace = Workspace::new().threads(comparison.threads());
            let found = sample(net.predict_with(&mut workspace, &x)?.iter());
            comparison.check(&prediction, request(false), &found)?;
            comparison.time(&prediction, || net.predict_with(&mut workspace, &x).map(drop))?;
        }
    }
    Ok(())
}
