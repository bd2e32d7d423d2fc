//! The body of a ResNet (He et al., 2015), which timm and transformers have under names of their own.

use super::{Assembly, Body, Head, HeadConfig, Pooling};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{Activation, AdaptiveAvgPool2d, Add, BatchNorm, Conv2d, Flatten, MaxPool2d};
use crate::network::NodeId;

/// What a family calls the layers of a [`ResidualBody`]. Stages, blocks and convolutions count from 0.
#[derive(Clone, Copy, Debug)]
pub struct ResidualNames {
    /// The first convolution, its BatchNorm, its activation and the max pooling.
    pub stem: [&'static str; 4],
    /// The module of a block, from the number of its stage and its own.
    pub block: fn(usize, usize) -> String,
    /// A convolution on a block's main path, its BatchNorm and its activation.
    pub path: fn(usize) -> [String; 3],
    /// The convolution of a block's shortcut, and its BatchNorm.
    pub shortcut: [&'static str; 2],
    /// The mean over all places.
    pub pooling: &'static str,
}

/// The convolutions on the main path of a block.
#[derive(Clone, Copy, Debug)]
pub enum ResidualPath {
    /// There are two of 3 × 3.
    Basic,
    /// One of 3 × 3 lies between two of 1 × 1.
    Bottleneck {
        /// The channels between them.
        width: usize,
        /// The groups of the middle one.
        groups: usize,
        /// Whether the first has the first block's stride, and not the middle one.
        strides_first: bool,
    },
}

/// Blocks in a row that give maps of one size.
#[derive(Clone, Copy, Debug)]
pub struct ResidualStage {
    /// The number of blocks.
    pub depth: usize,
    /// The channels that each block gives.
    pub channels: usize,
    /// The stride of the first block.
    pub stride: usize,
    /// The main path of each block.
    pub path: ResidualPath,
}

impl ResidualStage {
    /// Returns the convolutions of a block's main path, each with the channels that it gives.
    fn convolutions(&self, inputs: usize, stride: usize) -> Vec<(Conv2d, usize)> {
        let one = |from, to, stride| (Conv2d::new(from, to, 1).stride(stride), to);
        let three = |from, to, stride, groups| {
            (Conv2d::new(from, to, 3).stride(stride).padding(1).groups(groups), to)
        };
        let outputs = self.channels;
        match self.path {
            ResidualPath::Basic => {
                vec![three(inputs, outputs, stride, 1), three(outputs, outputs, 1, 1)]
            }
            ResidualPath::Bottleneck { width, groups, strides_first } => vec![
                one(inputs, width, if strides_first { stride } else { 1 }),
                three(width, width, if strides_first { 1 } else { stride }, groups),
                one(width, outputs, 1),
            ],
        }
    }
}

/// A stem, stages of residual blocks, and the mean over all places.
#[derive(Clone, Debug)]
pub struct ResidualBody {
    /// What the layers are called.
    pub names: ResidualNames,
    /// The channels of a picture.
    pub colours: usize,
    /// The channels that the stem gives.
    pub stem_channels: usize,
    /// The activation of the stem and of each residual sum. Those within a path are ReLUs.
    pub activation: Activation,
    /// The stages, in order.
    pub stages: Vec<ResidualStage>,
}

/// Images, with the number of their channels.
#[derive(Clone, Copy)]
struct Maps {
    node: NodeId,
    channels: usize,
}

impl ResidualBody {
    /// Adds the input `pixel_values` and all layers.
    pub fn add(&self, model: &mut Assembly) -> Body {
        let [convolution, norm, activation, max_pool] = self.names.stem;
        let x = model.graph.input("pixel_values", &[self.colours, Shape::ANY, Shape::ANY]);
        let stem = Conv2d::new(self.colours, self.stem_channels, 7).stride(2).padding(3).no_bias();
        let x = model.add(convolution, stem, &[x]);
        let x = model.add(norm, BatchNorm::new(self.stem_channels), &[x]);
        let x = model.add(activation, self.activation, &[x]);
        let x = model.add(max_pool, MaxPool2d::new(3).stride(2).padding(1), &[x]);

        let mut maps = Maps { node: x, channels: self.stem_channels };
        for (number, stage) in self.stages.iter().enumerate() {
            for block in 0..stage.depth {
                let stride = if block == 0 { stage.stride } else { 1 };
                let name = (self.names.block)(number, block);
                maps = model.scope(&name, |model| self.block(model, maps, stage, stride));
            }
        }
        let x = model.add(self.names.pooling, AdaptiveAvgPool2d::new(1), &[maps.node]);
        Body::of_vectors(model.add("flatten", Flatten::new(), &[x]), maps.channels)
    }

    /// Adds the layer of this name and the output `logits`, or else the output `embedding`.
    pub fn add_head(head: Head, classifier: &str, model: &mut Assembly, body: &Body) {
        if head == Head::Classification {
            let logits = model.classifier(classifier, body.width, body.states);
            model.graph.output("logits", logits);
        } else {
            model.graph.output("embedding", body.states);
        }
    }

    /// Refuses a head that needs tokens.
    pub fn check_head(head: &HeadConfig) -> Result<()> {
        if let Some(pooling) = head.pooling.filter(|&pooling| pooling != Pooling::Mean) {
            let expected =
                "`Pooling::Mean`, as a ResNet averages its places and has no first token";
            return Err(Error::setting("the pooling", expected, format!("`Pooling::{pooling:?}`")));
        }
        if !matches!(head.kind, Head::Features | Head::Classification) {
            return Err(Error::setting("a ResNet's head", Head::Classification, head.kind));
        }
        Ok(())
    }

    /// `activation(F(x) + x)`, where `x` is projected if its shape differs from that of `F(x)`.
    fn block(&self, model: &mut Assembly, x: Maps, stage: &ResidualStage, stride: usize) -> Maps {
        let outputs = stage.channels;
        // The shortcut comes first, so that the sum directly follows the path's last convolution.
        let mut shortcut = x.node;
        if stride != 1 || x.channels != outputs {
            let [convolution, norm] = self.names.shortcut;
            let projection = Conv2d::new(x.channels, outputs, 1).stride(stride).no_bias();
            shortcut = model.add(convolution, projection, &[x.node]);
            shortcut = model.add(norm, BatchNorm::new(outputs), &[shortcut]);
        }
        let path = stage.convolutions(x.channels, stride);
        let last = path.len() - 1;
        let mut y = x.node;
        for (place, (layer, channels)) in path.into_iter().enumerate() {
            let [convolution, norm, activation] = (self.names.path)(place);
            y = model.add(&convolution, layer.no_bias(), &[y]);
            y = model.add(&norm, BatchNorm::new(channels), &[y]);
            if place == last {
                y = model.add("add", Add::new(), &[y, shortcut]);
            }
            let function = if place == last { self.activation } else { Activation::Relu };
            y = model.add(&activation, function, &[y]);
        }
        Maps { node: y, channels: outputs }
    }
}
