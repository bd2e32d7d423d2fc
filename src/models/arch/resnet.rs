//! ResNet (He et al., 2015), with the wide and grouped forms, as timm publishes them.

use crate::layer::{Activation, AdaptiveAvgPool2d, Add, BatchNorm, Conv2d, Flatten, MaxPool2d};
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, MAX_DEPTH, MAX_SIZE, Names, Pooling,
};
use crate::network::NodeId;
use crate::{Error, Result, Shape};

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

    /// Returns the convolutions of a block's main path, each with the channels that it gives.
    fn path(&self, inputs: usize, channels: usize, stride: usize) -> Vec<(Conv2d, usize)> {
        let one = |from, to| (Conv2d::new(from, to, 1), to);
        let three = |from, to, stride, groups| {
            (Conv2d::new(from, to, 3).stride(stride).padding(1).groups(groups), to)
        };
        let width = channels * self.base_width / 64 * self.cardinality;
        match self.block {
            Block::Basic => {
                vec![three(inputs, channels, stride, 1), three(channels, channels, 1, 1)]
            }
            Block::Bottleneck => vec![
                one(inputs, width),
                three(width, width, stride, self.cardinality),
                one(width, channels * EXPANSION),
            ],
        }
    }
}

/// Images, with the number of their channels.
#[derive(Clone, Copy)]
struct Maps {
    node: NodeId,
    channels: usize,
}

/// `relu(F(x) + x)`, where `x` is projected if its shape differs from that of `F(x)`.
fn residual_block(
    model: &mut Assembly,
    x: Maps,
    path: Vec<(Conv2d, usize)>,
    stride: usize,
) -> Maps {
    let last = path.len();
    let outputs = path[last - 1].1;
    // The shortcut comes first, so that the sum directly follows the path's last convolution.
    let mut shortcut = x.node;
    if stride != 1 || x.channels != outputs {
        let projection = Conv2d::new(x.channels, outputs, 1).stride(stride).no_bias();
        shortcut = model.add("downsample.0", projection, &[x.node]);
        shortcut = model.add("downsample.1", BatchNorm::new(outputs), &[shortcut]);
    }
    let mut y = x.node;
    for ((conv, channels), n) in path.into_iter().zip(1..) {
        y = model.add(&format!("conv{n}"), conv.no_bias(), &[y]);
        y = model.add(&format!("bn{n}"), BatchNorm::new(channels), &[y]);
        if n == last {
            y = model.add("add", Add::new(), &[y, shortcut]);
        }
        y = model.add(&format!("act{n}"), Activation::Relu, &[y]);
    }
    Maps { node: y, channels: outputs }
}

pub struct ResNet {
    layout: Layout,
    colours: usize,
}

impl ResNet {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            layout: Layout::of(config)?,
            colours: config.section("model_args")?.count("in_chans", 3, MAX_CHANNELS)?,
        })
    }
}

impl Family for ResNet {
    fn names(&self) -> Names {
        Names { heads: &["fc"], ..Names::DEFAULT }
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let x = model.graph.input("pixel_values", &[self.colours, Shape::ANY, Shape::ANY]);
        let stem = Conv2d::new(self.colours, STEM_CHANNELS, 7).stride(2).padding(3).no_bias();
        let x = model.add("conv1", stem, &[x]);
        let x = model.add("bn1", BatchNorm::new(STEM_CHANNELS), &[x]);
        let x = model.add("act1", Activation::Relu, &[x]);
        let x = model.add("maxpool", MaxPool2d::new(3).stride(2).padding(1), &[x]);

        let mut maps = Maps { node: x, channels: STEM_CHANNELS };
        for (stage, depth) in self.layout.depths.into_iter().enumerate() {
            for block in 0..depth {
                let stride = if stage > 0 && block == 0 { 2 } else { 1 };
                let path = self.layout.path(maps.channels, self.layout.channels[stage], stride);
                let name = format!("layer{}.{block}", stage + 1);
                maps = model.scope(&name, |model| residual_block(model, maps, path, stride));
            }
        }
        let x = model.add("global_pool", AdaptiveAvgPool2d::new(1), &[maps.node]);
        Ok(Body::of_vectors(model.add("flatten", Flatten::new(), &[x]), maps.channels))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        if head == Head::Classification {
            let logits = model.classifier("fc", body.width, body.states);
            model.graph.output("logits", logits);
        } else {
            model.graph.output("embedding", body.states);
        }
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
        if head.pooling == Some(Pooling::FirstToken) {
            let expected = "`Pooling::Mean`, as a picture has no first token";
            return Err(Error::setting("the pooling", expected, "`Pooling::FirstToken`"));
        }
        if !matches!(head.kind, Head::Features | Head::Classification) {
            return Err(Error::setting("a ResNet's head", Head::Classification, head.kind));
        }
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
