//! DINOv2 (Oquab et al., 2023), as transformers publishes it.

use crate::layer::{
    Activation, Add, Concat, Constant, Dropout2d, Linear, Mean, Mul, Reshape, Slice,
};
use crate::models::family::{
    Assembly, BlockNames, Body, Config, EncoderBlock, Family, Head, MAX_SIZE, Names, PatchEncoder,
    Pooling, heads,
};
use crate::network::NodeId;
use crate::{Init, Result, Shape};

const NAMES: Names = Names {
    classes: &[
        ("Dinov2Model", Head::Features),
        ("Dinov2ForImageClassification", Head::Classification),
    ],
    prefix: "dinov2.",
    heads: &["classifier"],
    ..Names::DEFAULT
};

const BLOCK_NAMES: BlockNames = BlockNames {
    attention_norm: "norm1",
    intermediate: "mlp.fc1",
    output: "mlp.fc2",
    output_norm: "norm2",
    ..BlockNames::VIT
};

/// It stood for hidden patches in pre-training. No output needs it, but it is written back.
const MASK_TOKEN: &str = "embeddings.mask_token";

pub struct Dinov2 {
    encoder: PatchEncoder,
    /// The feed-forward network is a SwiGLU.
    is_gated: bool,
    /// In training, each half of a block is left out for this share of the pictures.
    drop_path: f32,
}

impl Dinov2 {
    pub fn new(config: &Config) -> Result<Self> {
        let mut config = config.clone();
        config.set_default("patch_size", 14);
        config.set_default("layer_norm_eps", 1e-6);
        let mut encoder = PatchEncoder::read(&config, BLOCK_NAMES)?;
        if encoder.grid[0] != encoder.grid[1] {
            return Err(config.wrong("`image_size` must have as many patches down as across"));
        }

        let block = &mut encoder.block;
        let hidden_for = |ratio: f64| (block.width as f64 * ratio) as usize;
        let fits = |ratio: &f64| (2..=MAX_SIZE).contains(&hidden_for(*ratio));
        let expected = format!("a factor that gives a width from 2 to {MAX_SIZE}");
        let hidden = hidden_for(config.checked("mlp_ratio", 4.0, expected, fits)?);
        let is_gated = config.get("use_swiglu_ffn")?.unwrap_or(false);
        block.hidden = if is_gated { (hidden * 2 / 3).next_multiple_of(8) } else { hidden };
        Ok(Self { encoder, is_gated, drop_path: config.probability("drop_path_rate", 0.0)? })
    }

    fn block(&self, model: &mut Assembly, x: NodeId) -> NodeId {
        // Only the embeddings have the dropout of `hidden_dropout_prob`.
        let block =
            EncoderBlock { attention_output_dropout: 0.0, dropout: 0.0, ..self.encoder.block };
        let y = model.add(BLOCK_NAMES.attention_norm, block.norm(), &[x]);
        let y = block.self_attention(model, y, &[]);
        let x = model.scope("layer_scale1", |model| self.scaled_sum(model, x, y));

        let y = model.add(BLOCK_NAMES.output_norm, block.norm(), &[x]);
        let y = match self.is_gated {
            true => model.scope("mlp", |model| swiglu(model, &block, y)),
            false => block.feed_forward(model, y),
        };
        model.scope("layer_scale2", |model| self.scaled_sum(model, x, y))
    }

    /// `x + DropPath(λ · y)`, with a learned λ for each feature.
    fn scaled_sum(&self, model: &mut Assembly, x: NodeId, y: NodeId) -> NodeId {
        let width = self.encoder.block.width;
        let lambda = model.add("lambda1", Constant::new(&[width], Init::Constant(1.0)), &[]);
        let mut y = model.add("mul", Mul::new(), &[y, lambda]);
        if self.drop_path > 0.0 {
            // As one channel, all tokens of a picture are dropped together.
            y = model.add("as_channel", Reshape::new(&[1, Shape::ANY]), &[y]);
            y = model.add("drop_path", Dropout2d::new(self.drop_path), &[y]);
            y = model.add("as_tokens", Reshape::new(&[Shape::ANY, width]), &[y]);
        }
        model.add("add", Add::new(), &[y, x])
    }
}

/// `Linear(silu(gate) · value)`, where one Linear layer makes the gate and the value.
fn swiglu(model: &mut Assembly, block: &EncoderBlock, x: NodeId) -> NodeId {
    let EncoderBlock { width, hidden, .. } = *block;
    let both = model.add("weights_in", Linear::new(width, 2 * hidden), &[x]);
    let gate = model.add("gate", Slice::new(2, ..hidden), &[both]);
    let gate = model.add("activation", Activation::Silu, &[gate]);
    let value = model.add("value", Slice::new(2, hidden..), &[both]);
    let y = model.add("mul", Mul::new(), &[gate, value]);
    model.add("weights_out", Linear::new(hidden, width), &[y])
}

impl Family for Dinov2 {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let body = self.encoder.add(model, |model, x| self.block(model, x));
        if model.has(MASK_TOKEN) {
            model.add(MASK_TOKEN, Constant::new(&[1, body.width], Init::Constant(0.0)), &[]);
        }
        Ok(body)
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let class_token = model.add("pooler_output", Slice::at(1, 0), &[body.states]);
        if head == Head::Classification {
            let patches = model.add("patch_tokens", Slice::new(1, 1..), &[body.states]);
            let mean = model.add("patch_mean", Mean::new(1), &[patches]);
            let both = model.add("linear_input", Concat::new(1), &[class_token, mean]);
            heads::classify(model, both, 2 * body.width, 0.0);
        } else {
            model.graph.output("last_hidden_state", body.states);
        }
        Ok(())
    }

    fn default_pooling(&self) -> Option<Pooling> {
        Some(Pooling::FirstToken)
    }
}
