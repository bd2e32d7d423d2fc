//! T5 (Raffel et al., 2020), and its version 1.1 that flan-T5 has, as transformers publishes them.
//!
//! The body is the encoder, which alone embeds texts. The decoder belongs to the head.

use crate::Result;
use crate::layer::{
    Activation, Add, Attention, Embedding, Linear, Mul, RelativeBias, RmsNorm, Scale,
};
use crate::models::family::heads::TokenLogits;
use crate::models::family::transformers::{self, TextInputs};
use crate::models::family::{Assembly, Body, Config, Family, Head, HeadConfig, Names, Pooling};
use crate::network::NodeId;

const NAMES: Names = Names {
    classes: &[
        ("T5ForConditionalGeneration", Head::NextToken),
        ("T5WithLMHeadModel", Head::NextToken),
        ("T5EncoderModel", Head::Features),
    ],
    heads: &["decoder", "lm_head", "classifier"],
    // The first files hold a bias for cross-attention, which has never been applied.
    buffers: &[".EncDecAttention.relative_attention_bias.weight"],
    ..Names::DEFAULT
};

const TABLE: &str = "shared";
/// All blocks of a stack share the bias that the first one holds.
const BIAS: &str = "block.0.layer.0.SelfAttention.relative_attention_bias";

pub struct T5 {
    vocabulary: usize,
    max_tokens: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    width: usize,
    /// The width of all heads together, which need not be that of the model.
    attention_width: usize,
    hidden: usize,
    attention: Attention,
    bias: RelativeBias,
    activation: Activation,
    is_gated: bool,
    norm: RmsNorm,
    dropout: f32,
    scales_states: bool,
    lm_head: TokenLogits,
}

impl T5 {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        let vocabulary = config.size("vocab_size", 32_128)?;
        let width = config.size("d_model", 512)?;
        let heads = config.size("num_heads", 8)?;
        let encoder_layers = config.depth("num_layers", 6)?;
        let dropout = config.probability("dropout_rate", 0.1)?;
        let buckets = config.size("relative_attention_num_buckets", 32)?;
        let max_distance = config.size("relative_attention_max_distance", 128)?;
        let FeedForward { activation, is_gated } = FeedForward::read(config)?;
        let lm_head = TokenLogits::read(config, "lm_head", TABLE, vocabulary)?;
        Ok(Self {
            vocabulary,
            max_tokens: config.size("n_positions", 512)?,
            encoder_layers,
            decoder_layers: config.depth("num_decoder_layers", encoder_layers)?,
            width,
            attention_width: heads * config.size("d_kv", 64)?,
            hidden: config.size("d_ff", 2048)?,
            // T5 leaves the scaling of the scores to the initialisation of its weights.
            attention: Attention::new(heads).scale(1.0).dropout(dropout),
            bias: RelativeBias::new(heads, buckets, max_distance),
            activation,
            is_gated,
            norm: RmsNorm::new(width).epsilon(config.positive("layer_norm_epsilon", 1e-6)?),
            dropout,
            scales_states: config.get("scale_decoder_outputs")?.unwrap_or(lm_head.is_tied),
            lm_head,
        })
    }

    fn encoder(&self, model: &mut Assembly, words: NodeId, mask: NodeId) -> NodeId {
        let bias = model.add(BIAS, self.bias.clone(), &[]);
        let attention = self.attention.relative_bias();
        let mut x = model.dropout("embed_dropout", self.dropout, words);
        for n in 0..self.encoder_layers {
            model.scope(&format!("block.{n}.layer"), |model| {
                x = self.residual(model, "0", x, |model, y| {
                    self.attend(model, "SelfAttention", attention, y, y, &[bias, mask])
                });
                x = self.residual(model, "1", x, |model, y| self.feed_forward(model, y));
            });
        }
        let x = model.add("final_layer_norm", self.norm.clone(), &[x]);
        model.dropout("dropout", self.dropout, x)
    }

    fn decoder(&self, model: &mut Assembly, words: NodeId, source: &Body) -> NodeId {
        let bias = model.add(BIAS, self.bias.clone().causal(), &[]);
        let causal = self.attention.causal().relative_bias();
        let mask = source.mask.as_slice();
        let mut x = model.dropout("embed_dropout", self.dropout, words);
        for n in 0..self.decoder_layers {
            model.scope(&format!("block.{n}.layer"), |model| {
                x = self.residual(model, "0", x, |model, y| {
                    self.attend(model, "SelfAttention", causal, y, y, &[bias])
                });
                x = self.residual(model, "1", x, |model, y| {
                    self.attend(model, "EncDecAttention", self.attention, y, source.states, mask)
                });
                x = self.residual(model, "2", x, |model, y| self.feed_forward(model, y));
            });
        }
        let x = model.add("final_layer_norm", self.norm.clone(), &[x]);
        model.dropout("dropout", self.dropout, x)
    }

    /// Adds `x + Dropout(branch(RmsNorm(x)))`.
    fn residual(
        &self,
        model: &mut Assembly,
        name: &str,
        x: NodeId,
        branch: impl FnOnce(&mut Assembly, NodeId) -> NodeId,
    ) -> NodeId {
        model.scope(name, |model| {
            let y = model.add("layer_norm", self.norm.clone(), &[x]);
            let y = branch(model, y);
            let y = model.dropout("dropout", self.dropout, y);
            model.add("add", Add::new(), &[y, x])
        })
    }

    /// Lets the steps of `x` read those of `source`.
    fn attend(
        &self,
        model: &mut Assembly,
        name: &str,
        attention: Attention,
        x: NodeId,
        source: NodeId,
        bias_and_mask: &[NodeId],
    ) -> NodeId {
        let projection = || Linear::new(self.width, self.attention_width).no_bias();
        model.scope(name, |model| {
            let q = model.add("q", projection(), &[x]);
            let k = model.add("k", projection(), &[source]);
            let v = model.add("v", projection(), &[source]);
            let y = model.add("attention", attention, &[&[q, k, v], bias_and_mask].concat());
            model.add("o", Linear::new(self.attention_width, self.width).no_bias(), &[y])
        })
    }

    fn feed_forward(&self, model: &mut Assembly, x: NodeId) -> NodeId {
        let widening = || Linear::new(self.width, self.hidden).no_bias();
        model.scope("DenseReluDense", |model| {
            let y = model.add(if self.is_gated { "wi_0" } else { "wi" }, widening(), &[x]);
            let mut y = model.add("act", self.activation, &[y]);
            if self.is_gated {
                let linear = model.add("wi_1", widening(), &[x]);
                y = model.add("product", Mul::new(), &[y, linear]);
            }
            let y = model.dropout("dropout", self.dropout, y);
            model.add("wo", Linear::new(self.hidden, self.width).no_bias(), &[y])
        })
    }
}

/// The kind of a block's feed-forward network.
#[derive(Clone, Copy)]
struct FeedForward {
    activation: Activation,
    is_gated: bool,
}

impl FeedForward {
    /// Reads `feed_forward_proj`, and the two settings that overrule its parts.
    fn read(config: &Config) -> Result<Self> {
        let plain = |activation| Self { activation, is_gated: false };
        let gated = |activation| Self { activation, is_gated: true };
        let kinds = [
            ("relu", plain(Activation::Relu)),
            ("gelu", plain(Activation::Gelu)),
            ("gelu_new", plain(Activation::GeluTanh)),
            ("gated-relu", gated(Activation::Relu)),
            // With a gate, "gelu" has always meant the approximation.
            ("gated-gelu", gated(Activation::GeluTanh)),
            ("gated-gelu_new", gated(Activation::GeluTanh)),
            ("gated-silu", gated(Activation::Silu)),
        ];
        let named = config.choice("feed_forward_proj", &kinds)?.unwrap_or(plain(Activation::Relu));
        Ok(Self {
            activation: transformers::activation(config, "dense_act_fn", named.activation)?,
            is_gated: config.get("is_gated_act")?.unwrap_or(named.is_gated),
        })
    }
}

impl Family for T5 {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let TextInputs { ids, mask } = TextInputs::add(model);
        // A file may hold the table under the name of any module that uses it.
        for twin in ["encoder.embed_tokens.weight", "decoder.embed_tokens.weight"] {
            model.tie("shared.weight", twin)?;
        }
        if self.lm_head.is_tied && !model.has("shared.weight") {
            model.tie("shared.weight", "lm_head.weight")?;
        }
        let words = model.add(TABLE, Embedding::new(self.vocabulary, self.width), &[ids]);
        let states = model.scope("encoder", |model| self.encoder(model, words, mask));
        Ok(Body::of_tokens(states, self.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let (Head::NextToken, Some(table)) = (head, body.table) else {
            model.graph.output("last_hidden_state", body.states);
            return Ok(());
        };
        let ids = transformers::decoder_input(model);
        let words = model.graph.reuse(table, &[ids]);
        let mut x = model.scope("decoder", |model| self.decoder(model, words, body));
        if self.scales_states {
            x = model.add("lm_head.scale", Scale::new((self.width as f32).sqrt().recip()), &[x]);
        }
        self.lm_head.add(model, body, x)
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.max_tokens)
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        let mut head = head.clone();
        if head.kind == Head::Classification {
            head.pooling.get_or_insert(Pooling::Mean);
        }
        transformers::write_head(config, &NAMES, &head)
    }
}
