//! The JSON in a model file's metadata.
//!
//! **Frozen.** Every later release must open what these types wrote, so no name, type or meaning
//! may change. Unknown fields are refused: a reader must not drop what it does not understand.
//! A new field needs a default, and is left out when it has that value. `docs/file-formats.md` has
//! the rules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const FORMAT: u64 = 1;

/// What every key of ours starts with.
pub(super) const KEY_PREFIX: &str = "gemmnet.";
pub(super) const FORMAT_KEY: &str = "gemmnet.format";
pub(super) const CHECKSUM_KEY: &str = "gemmnet.crc32";
pub(super) const NETWORK_KEY: &str = "gemmnet.network";
pub(super) const OPTIMIZER_KEY: &str = "gemmnet.optimizer";
pub(super) const LOOP_KEY: &str = "gemmnet.loop";
/// What the names of a checkpoint's further tensors start with.
pub(super) const TRAINING_PREFIX: &str = "training/";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
    /// By the input's name.
    pub input_scaling: BTreeMap<String, Scaling>,
    /// By the output's name.
    pub output_scaling: BTreeMap<String, Scaling>,
    pub links: BTreeMap<String, Link>,
    /// By the parameter's name, for those that differ from the default.
    pub tuning: BTreeMap<String, Tuning>,
    pub attachments: BTreeMap<String, String>,
}

/// Numbers in `inputs` and `node` are places of earlier nodes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Node {
    Input { name: String, example: Vec<usize> },
    FixedInput { name: String, shape: Vec<usize> },
    Apply { name: String, layer: LayerSpec, inputs: Vec<usize> },
    Reuse { node: usize, inputs: Vec<usize> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    pub name: String,
    pub node: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum LayerSpec {
    Linear { inputs: usize, outputs: usize, bias: bool },
    Matmul { transpose_left: bool, transpose_right: bool },
    Embedding { entries: usize, width: usize },
    Constant { shape: Vec<usize> },
    BatchNorm { channels: usize, epsilon: f32, momentum: f32 },
    LayerNorm { features: usize, epsilon: f32 },
    L2Normalize,
    Dropout { probability: f32 },
    Relu,
    LeakyRelu { slope: f32 },
    Elu { alpha: f32 },
    Sigmoid,
    Tanh,
    Gelu,
    GeluTanh,
    Silu,
    Softplus,
    Softmax,
    LogSoftmax,
    Add,
    Mul,
    Scale { factor: f32 },
    Concat { axis: usize },
    Mean { axis: usize },
    Reshape { example: Vec<usize> },
    StopGradient,
    Custom { kind: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scaling {
    pub mean: Vec<f64>,
    pub deviation: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Link {
    Identity,
    Softmax,
    Sigmoid,
    Exp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tuning {
    pub frozen: bool,
    pub learning_rate_multiplier: f32,
    pub decay_multiplier: f32,
}

impl Tuning {
    pub const DEFAULT: Self =
        Self { frozen: false, learning_rate_multiplier: 1.0, decay_multiplier: 1.0 };
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Optimizer {
    pub name: String,
    pub learning_rate: f32,
    /// How many it keeps for each parameter.
    pub moments: usize,
    /// By the parameter's name, for those that have had an update, and so have moments.
    pub steps: BTreeMap<String, u64>,
}

/// Where a custom loop stands.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loop {
    pub steps: u64,
}
