//! The block of a transformer's encoder, which many families have under names of their own.

use super::{Assembly, Config, transformers};
use crate::error::Result;
use crate::layer::{Activation, Add, Attention, LayerNorm, Linear};
use crate::network::NodeId;

/// What a family calls the layers of an [`EncoderBlock`]. Layers without parameters lie beside them.
#[derive(Clone, Copy, Debug)]
pub struct BlockNames {
    /// The Linear layers that make the queries, the keys and the values.
    pub projections: [&'static str; 3],
    /// The Linear layer after the attention.
    pub attention_output: &'static str,
    /// The LayerNorm of the attention's half.
    pub attention_norm: &'static str,
    /// The first Linear layer of the feed-forward network.
    pub intermediate: &'static str,
    /// The second Linear layer of the feed-forward network.
    pub output: &'static str,
    /// The LayerNorm of the feed-forward network's half.
    pub output_norm: &'static str,
}

impl BlockNames {
    /// BERT's names.
    pub const BERT: Self = Self {
        projections: ["attention.self.query", "attention.self.key", "attention.self.value"],
        attention_output: "attention.output.dense",
        attention_norm: "attention.output.LayerNorm",
        intermediate: "intermediate.dense",
        output: "output.dense",
        output_norm: "output.LayerNorm",
    };

    /// The names of the vision transformer.
    pub const VIT: Self = Self {
        projections: [
            "attention.attention.query",
            "attention.attention.key",
            "attention.attention.value",
        ],
        attention_norm: "layernorm_before",
        output_norm: "layernorm_after",
        ..Self::BERT
    };
}

/// Self-attention and a feed-forward network, as in "Attention Is All You Need".
#[derive(Clone, Copy, Debug)]
pub struct EncoderBlock {
    /// What the layers are called.
    pub names: BlockNames,
    /// The length of each token's vector.
    pub width: usize,
    /// The width inside the feed-forward network.
    pub hidden: usize,
    /// Whether the queries, the keys and the values have a bias.
    pub has_projection_bias: bool,
    /// The attention, with its heads and its dropout.
    pub attention: Attention,
    /// The activation of the feed-forward network.
    pub activation: Activation,
    /// The ε of each LayerNorm.
    pub epsilon: f32,
    /// The probability of the dropout after the attention's last Linear layer.
    pub attention_output_dropout: f32,
    /// The probability of the dropout after the feed-forward network.
    pub dropout: f32,
}

impl EncoderBlock {
    /// Reads the settings under the keys that BERT has for them, with its defaults.
    pub fn read(config: &Config, names: BlockNames) -> Result<Self> {
        let width = config.size("hidden_size", 768)?;
        let heads = transformers::attention_heads(config, "num_attention_heads", width)?;
        let attention_dropout = config.probability("attention_probs_dropout_prob", 0.1)?;
        let dropout = config.probability("hidden_dropout_prob", 0.1)?;
        Ok(Self {
            names,
            width,
            hidden: config.size("intermediate_size", 3072)?,
            has_projection_bias: true,
            attention: Attention::new(heads).dropout(attention_dropout),
            activation: transformers::activation(config, "hidden_act", Activation::Gelu)?,
            epsilon: config.positive("layer_norm_eps", 1e-12)?,
            attention_output_dropout: dropout,
            dropout,
        })
    }

    /// Returns a LayerNorm of the block's width and ε.
    pub fn norm(&self) -> LayerNorm {
        LayerNorm::new(self.width).epsilon(self.epsilon)
    }

    /// Adds the block with a LayerNorm after each residual sum, as BERT has it. The attention takes
    /// `bias_and_mask` after its queries, keys and values.
    pub fn add(&self, model: &mut Assembly, x: NodeId, bias_and_mask: &[NodeId]) -> NodeId {
        let y = self.self_attention(model, x, bias_and_mask);
        let sum = model.add(&beside(self.names.attention_output, "add"), Add::new(), &[y, x]);
        let x = model.add(self.names.attention_norm, self.norm(), &[sum]);

        let y = self.feed_forward(model, x);
        let sum = model.add(&beside(self.names.output, "add"), Add::new(), &[y, x]);
        model.add(self.names.output_norm, self.norm(), &[sum])
    }

    /// Adds `Dropout(Linear(Attention(q, k, v)))` alone, for a block that normalises elsewhere.
    pub fn self_attention(
        &self,
        model: &mut Assembly,
        x: NodeId,
        bias_and_mask: &[NodeId],
    ) -> NodeId {
        let BlockNames { projections, attention_output, .. } = self.names;
        let linear = || Linear::new(self.width, self.width);
        let projection = || if self.has_projection_bias { linear() } else { linear().no_bias() };
        let qkv = projections.map(|name| model.add(name, projection(), &[x]));
        let module = projections[0].rsplit_once('.').map_or("attention", |(module, _)| module);
        let y = model.add(module, self.attention, &[&qkv, bias_and_mask].concat());
        let y = model.add(attention_output, linear(), &[y]);
        model.dropout(&beside(attention_output, "dropout"), self.attention_output_dropout, y)
    }

    /// Adds `Dropout(Linear(activation(Linear(x))))` alone, for a block that normalises elsewhere.
    pub fn feed_forward(&self, model: &mut Assembly, x: NodeId) -> NodeId {
        let BlockNames { intermediate, output, .. } = self.names;
        let y = model.add(intermediate, Linear::new(self.width, self.hidden), &[x]);
        let y = model.add(&beside(intermediate, "activation"), self.activation, &[y]);
        let y = model.add(output, Linear::new(self.hidden, self.width), &[y]);
        model.dropout(&beside(output, "dropout"), self.dropout, y)
    }
}

/// Returns the full name of a layer in the same module as `sibling`.
fn beside(sibling: &str, name: &str) -> String {
    match sibling.rsplit_once('.') {
        Some((module, _)) => format!("{module}.{name}"),
        None => format!("{sibling}_{name}"),
    }
}
