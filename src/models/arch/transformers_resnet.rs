//! ResNet (He et al., 2015), as transformers publishes it.

use crate::Result;
use crate::layer::Activation;
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, MAX_DEPTH, Names, ResidualBody,
    ResidualNames, ResidualPath, ResidualStage, transformers,
};

const NAMES: Names = Names {
    classes: &[
        ("ResNetModel", Head::Features),
        ("ResNetForImageClassification", Head::Classification),
    ],
    prefix: "resnet.",
    heads: &["classifier"],
    ..Names::DEFAULT
};

const LAYER_NAMES: ResidualNames = ResidualNames {
    stem: [
        "embedder.embedder.convolution",
        "embedder.embedder.normalization",
        "embedder.embedder.activation",
        "embedder.pooler",
    ],
    block: |stage, block| format!("encoder.stages.{stage}.layers.{block}"),
    path: |n| {
        ["convolution", "normalization", "activation"].map(|part| format!("layer.{n}.{part}"))
    },
    shortcut: ["shortcut.convolution", "shortcut.normalization"],
    pooling: "pooler",
};

/// A bottleneck has its block's channels divided by this.
const REDUCTION: usize = 4;
/// Each stage halves a picture, so no more are of any use.
const MAX_STAGES: usize = 16;
const MAX_CHANNELS: usize = 1 << 16;

pub struct ResNet {
    body: ResidualBody,
}

impl ResNet {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_settings(config)?;
        let body = ResidualBody {
            names: LAYER_NAMES,
            colours: config.count("num_channels", 3, MAX_CHANNELS)?,
            stem_channels: config.count("embedding_size", 64, MAX_CHANNELS)?,
            activation: transformers::activation(config, "hidden_act", Activation::Relu)?,
            stages: stages(config)?,
        };
        Ok(Self { body })
    }
}

fn stages(config: &Config) -> Result<Vec<ResidualStage>> {
    let is_basic = config.choice("layer_type", &[("basic", true), ("bottleneck", false)])?;
    let is_basic = is_basic.unwrap_or(false);
    let strides_first = config.get("downsample_in_bottleneck")?.unwrap_or(false);
    let halves_in_first_stage = config.get("downsample_in_first_stage")?.unwrap_or(false);

    let list = |key, default: [usize; 4], least: usize, most: usize| {
        let expected = format!("1 to {MAX_STAGES} numbers from {least} to {most}");
        config.checked(key, default.to_vec(), expected, |sizes| {
            (1..=MAX_STAGES).contains(&sizes.len())
                && sizes.iter().all(|size| (least..=most).contains(size))
        })
    };
    let depths = list("depths", [3, 4, 6, 3], 1, MAX_DEPTH)?;
    let least_channels = if is_basic { 1 } else { REDUCTION };
    let channels = list("hidden_sizes", [256, 512, 1024, 2048], least_channels, MAX_CHANNELS)?;
    if depths.len() != channels.len() {
        return Err(config.wrong("`depths` and `hidden_sizes` must have a number for each stage"));
    }

    let stage = |number: usize| {
        let width = channels[number] / REDUCTION;
        let bottleneck = ResidualPath::Bottleneck { width, groups: 1, strides_first };
        ResidualStage {
            depth: depths[number],
            channels: channels[number],
            stride: if number > 0 || halves_in_first_stage { 2 } else { 1 },
            path: if is_basic { ResidualPath::Basic } else { bottleneck },
        }
    };
    Ok((0..depths.len()).map(stage).collect())
}

impl Family for ResNet {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        Ok(self.body.add(model))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        ResidualBody::add_head(head, "classifier.1", model, body);
        Ok(())
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        ResidualBody::check_head(head)?;
        // A Linear layer on the mean is the family's own classifier.
        let mut head = head.clone();
        head.pooling = None;
        transformers::write_head(config, &NAMES, &head)
    }
}
