//! The vision transformer (Dosovitskiy et al., 2020), as transformers publishes it.

use crate::Result;
use crate::layer::Add;
use crate::models::family::{
    Assembly, BlockNames, Body, Config, Family, Head, HeadConfig, Names, PatchEncoder, Pooling,
    heads, transformers,
};
use crate::network::NodeId;

const NAMES: Names = Names {
    classes: &[("ViTModel", Head::Features), ("ViTForImageClassification", Head::Classification)],
    prefix: "vit.",
    heads: &["classifier"],
    spare: &["pooler"],
    ..Names::DEFAULT
};

pub struct Vit {
    encoder: PatchEncoder,
}

impl Vit {
    pub fn new(config: &Config) -> Result<Self> {
        let encoder = PatchEncoder::read(config, BlockNames::VIT)?;
        config.only("pooler_act", "tanh")?;
        config.only("pooler_output_size", encoder.block.width)?;
        Ok(Self { encoder })
    }

    /// Each half of a block normalises its input, and adds its result to it.
    fn block(&self, model: &mut Assembly, x: NodeId) -> NodeId {
        let block = &self.encoder.block;
        let y = model.add(block.names.attention_norm, block.norm(), &[x]);
        let y = block.self_attention(model, y, &[]);
        let x = model.add("attention.add", Add::new(), &[y, x]);

        let y = model.add(block.names.output_norm, block.norm(), &[x]);
        let y = block.feed_forward(model, y);
        model.add("output.add", Add::new(), &[y, x])
    }
}

impl Family for Vit {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        Ok(self.encoder.add(model, |model, x| self.block(model, x)))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        if head == Head::Classification {
            let class_token = Pooling::FirstToken.add(model, body);
            heads::classify(model, class_token, body.width, 0.0);
        } else {
            heads::keep_pooler(model, body);
            model.graph.output("last_hidden_state", body.states);
        }
        Ok(())
    }

    fn default_pooling(&self) -> Option<Pooling> {
        Some(Pooling::FirstToken)
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        // A Linear layer on the class token is the family's own classifier.
        let mut head = head.clone();
        head.pooling.take_if(|pooling| *pooling == Pooling::FirstToken);
        transformers::write_head(config, &NAMES, &head)
    }
}
