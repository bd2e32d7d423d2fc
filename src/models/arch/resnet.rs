//! ResNet (He et al., 2015), with the wide and grouped forms, as timm publishes them.

use crate::Result;
use crate::layer::Activation;
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, MAX_DEPTH, MAX_SIZE, Names, ResidualBody,
    ResidualNames, ResidualPath, ResidualStage,
};

const LAYER_NAMES: ResidualNames = ResidualNames {
    stem: ["conv1", "bn1", "act1", "maxpool"],
    block: |stage, block| format!("layer{}.{block}", stage + 1),
    path: |n| ["conv", "bn", "act"].map(|part| format!("{part}{}", n + 1)),
    shortcut: ["downsample.0", "downsample.1"],
    pooling: "global_pool",
};

const STEM_CHANNELS: usize = 64;
/// A bottleneck block gives this many times its stage's channels.
const EXPANSION: usize = 4;
const MAX_CHANNELS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Basic,
    Bottleneck,
}

/// The sizes that an architecture's name stands for.
#[derive(Clone, Copy)]
struct Layout {
    block: Block,
    /// The number of blocks in each stage.
    depths: [usize; 4],
    channels: [usize; 4],
    /// The groups of a bottleneck's 3 × 3 convolution.
    cardinality: usize,
    /// The channels of each such group, for every 64 of the stage.
    base_width: usize,
}

const fn basic(depths: [usize; 4]) -> Layout {
    Layout { block: Block::Basic, ..bottleneck(depths, 1, 64) }
}

const fn bottleneck(depths: [usize; 4], cardinality: usize, base_width: usize) -> Layout {
    let channels = [64, 128, 256, 512];
    Layout { block: Block::Bottleneck, depths, channels, cardinality, base_width }
}

const ARCHITECTURES: [(&str, Layout); 15] = [
    ("resnet18", basic([2, 2, 2, 2])),
    ("resnet34", basic([3, 4, 6, 3])),
    ("resnet26", bottleneck([2, 2, 2, 2], 1, 64)),
    ("resnet50", bottleneck([3, 4, 6, 3], 1, 64)),
    ("resnet101", bottleneck([3, 4, 23, 3], 1, 64)),
    ("resnet152", bottleneck([3, 8, 36, 3], 1, 64)),
    ("resnet200", bottleneck([3, 24, 36, 3], 1, 64)),
    ("wide_resnet50_2", bottleneck([3, 4, 6, 3], 1, 128)),
    ("wide_resnet101_2", bottleneck([3, 4, 23, 3], 1, 128)),
    ("resnext50_32x4d", bottleneck([3, 4, 6, 3], 32, 4)),
    ("resnext101_32x4d", bottleneck([3, 4, 23, 3], 32, 4)),
    ("resnext101_32x8d", bottleneck([3, 4, 23, 3], 32, 8)),
    ("resnext101_32x16d", bottleneck([3, 4, 23, 3], 32, 16)),
    ("resnext101_32x32d", bottleneck([3, 4, 23, 3], 32, 32)),
    ("resnext101_64x4d", bottleneck([3, 4, 23, 3], 64, 4)),
];

/// These arguments of timm's constructor may stand in `model_args`.
const MODEL_ARGS: [&str; 7] =
    ["layers", "channels", "cardinality", "base_width", "in_chans", "num_classes", "global_pool"];

impl Layout {
    /// Reads the architecture's name, and the sizes that `model_args` changes.
    fn of(config: &Config) -> Result<Self> {
        let unnamed = || config.wrong("it has neither a `model_type` nor an `architecture`");
        let named = config.choice("architecture", &ARCHITECTURES)?.ok_or_else(unnamed)?;
        config.only("global_pool", "avg")?;
        let args = config.section("model_args")?;
        args.only("global_pool", "avg")?;
        let implemented = MODEL_ARGS.map(|key| (key, ()));
        args.keys().try_for_each(|key| config.look_up("model_args", key, &implemented))?;
        if named.block == Block::Basic {
            args.only("cardinality", 1)?;
            args.only("base_width", 64)?;
        }
        let stages = |key, default: [usize; 4], most: usize| {
            let fits = |sizes: &[usize; 4]| sizes.iter().all(|size| (1..=most).contains(size));
            args.checked(key, default, format!("four numbers from 1 to {most}"), fits)
        };
        Ok(Self {
            block: named.block,
            depths: stages("layers", named.depths, MAX_DEPTH)?,
            channels: stages("channels", named.channels, MAX_CHANNELS)?,
            cardinality: args.count("cardinality", named.cardinality, MAX_CHANNELS)?,
            base_width: args.count("base_width", named.base_width, MAX_CHANNELS)?,
        })
    }

    fn stage(&self, number: usize) -> ResidualStage {
        let channels = self.channels[number];
        let width = channels * self.base_width / 64 * self.cardinality;
        let bottleneck =
            ResidualPath::Bottleneck { width, groups: self.cardinality, strides_first: false };
        let is_basic = self.block == Block::Basic;
        ResidualStage {
            depth: self.depths[number],
            channels: if is_basic { channels } else { channels * EXPANSION },
            stride: if number > 0 { 2 } else { 1 },
            path: if is_basic { ResidualPath::Basic } else { bottleneck },
        }
    }
}

pub struct ResNet {
    body: ResidualBody,
}

impl ResNet {
    pub fn new(config: &Config) -> Result<Self> {
        let layout = Layout::of(config)?;
        let body = ResidualBody {
            names: LAYER_NAMES,
            colours: config.section("model_args")?.count("in_chans", 3, MAX_CHANNELS)?,
            stem_channels: STEM_CHANNELS,
            activation: Activation::Relu,
            stages: (0..layout.depths.len()).map(|number| layout.stage(number)).collect(),
        };
        Ok(Self { body })
    }
}

impl Family for ResNet {
    fn names(&self) -> Names {
        Names { heads: &["fc"], ..Names::DEFAULT }
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        Ok(self.body.add(model))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        ResidualBody::add_head(head, "fc", model, body);
        Ok(())
    }

    fn read_head(&self, config: &Config) -> Result<HeadConfig> {
        let published = config.section("pretrained_cfg")?.get("num_classes")?.unwrap_or(1000);
        let expected = format!("at most {MAX_SIZE}");
        let classes = config.checked("num_classes", published, expected, |&n| n <= MAX_SIZE)?;
        let kind = if classes == 0 { Head::Features } else { Head::Classification };
        let mut head = HeadConfig::new(kind, classes);
        head.labels = config.get("label_names")?.unwrap_or_default();
        Ok(head)
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        ResidualBody::check_head(head)?;
        config.remove(&["label_names", "label_descriptions"]);
        config.set("num_classes", head.classes);
        let mut args = config.section("model_args")?;
        if args.has("num_classes") {
            args.set("num_classes", head.classes);
            config.set("model_args", args);
        }
        if !head.labels.is_empty() {
            config.set("label_names", head.labels.clone());
        }
        Ok(())
    }
}
