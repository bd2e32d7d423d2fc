//! The JSON in a model file's metadata.
//!
//! **Frozen.** Every later release must open what these types wrote, so no name, type or meaning
//! may change. Unknown fields are refused: a reader must not drop what it does not understand.
//! A new field needs a default, and is left out when it has that value. `docs/file-formats.md` has
//! the rules.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::layer::{Extents, Record};

pub(super) const FORMAT: u64 = 1;

/// What every key of ours starts with.
pub(super) const KEY_PREFIX: &str = "gemmnet.";
pub(super) const FORMAT_KEY: &str = "gemmnet.format";
pub(super) const CHECKSUM_KEY: &str = "gemmnet.crc32";
/// A user who changed the tensors on purpose puts this in place of the checksum.
pub(super) const EDITED: &str = "edited";
/// Errors tell such a user how to keep the architecture and the scaling.
pub(super) const WAY_BACK: &str = "if its tensors were changed on purpose, save them with the \
    original file's metadata, and with `gemmnet.crc32` set to `edited`";
pub(super) const NETWORK_KEY: &str = "gemmnet.network";
pub(super) const BYTES_KEY: &str = "gemmnet.bytes";
pub(crate) const RESUME_KEY: &str = "gemmnet.resume";
pub(super) const OPTIMIZER_KEY: &str = "gemmnet.optimizer";
pub(super) const FROZEN_KEY: &str = "gemmnet.frozen";
pub(super) const LOOP_KEY: &str = "gemmnet.loop";
/// What the names of a checkpoint's further tensors start with.
pub(super) const TRAINING_PREFIX: &str = "training/";
/// What the names of the tensors start with that hold a scaling too large for the header.
pub(super) const SCALING_PREFIX: &str = "scaling/";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Model {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
    /// The key is the name of an input whose free axes have names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub axes: BTreeMap<String, Vec<String>>,
    /// The names of parameters that are not named after their layers. The key is the usual name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub given_names: BTreeMap<String, String>,
    /// The key is the input's name.
    pub input_scaling: BTreeMap<String, Scaling>,
    /// The key is the output's name.
    pub output_scaling: BTreeMap<String, Scaling>,
    pub links: BTreeMap<String, Link>,
    /// The key is the name of a parameter that differs from the default.
    pub tuning: BTreeMap<String, Tuning>,
    pub attachments: BTreeMap<String, String>,
    /// The key is the input's name. This is the record under [`BYTES_KEY`], which a file may lack.
    #[serde(skip)]
    pub bytes: BTreeMap<String, Bytes>,
}

/// What the bytes that are given to an input stand for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Bytes {
    Numbers,
    Pixels { mean: Vec<f32>, deviation: Vec<f32> },
}

/// All that opening a checkpoint as a model needs of the trainer's record under [`RESUME_KEY`].
#[derive(Debug, Deserialize)]
pub(super) struct Outcome {
    /// The group of tensors that a finished run left in its network, unless those are its latest.
    pub final_weights: Option<String>,
}

/// Numbers in `inputs` and `node` are places of earlier nodes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub(super) enum Node {
    Input {
        name: String,
        example: Extents,
    },
    FixedInput {
        name: String,
        shape: Extents,
    },
    OptionalInput {
        name: String,
        default: f32,
    },
    /// It is shaped like another input than the first.
    OptionalInputLike {
        name: String,
        default: f32,
        like: usize,
    },
    Apply {
        name: String,
        layer: Record,
        inputs: Vec<usize>,
    },
    Reuse {
        node: usize,
        inputs: Vec<usize>,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    pub name: String,
    pub node: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scaling {
    pub mean: Vec<f64>,
    pub deviation: Vec<f64>,
    /// Both lists are empty, and their values are in two tensors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_tensors: bool,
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
    /// The number of moments that it keeps for each parameter.
    pub moments: usize,
    /// The key is the name of a parameter that has had an update, and so has moments.
    pub steps: BTreeMap<String, u64>,
}

/// Where a custom loop stands.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loop {
    pub steps: u64,
}
