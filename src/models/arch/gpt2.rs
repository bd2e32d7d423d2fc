//! GPT-2 (Radford et al., 2019), as transformers publishes it.

use crate::layer::{Activation, Add, Attention, Embedding, LayerNorm, Linear, Positions};
use crate::models::family::heads::TokenLogits;
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, Names, transformers,
};
use crate::network::NodeId;
use crate::{Result, Shape};

const NAMES: Names = Names {
    classes: &[("GPT2LMHeadModel", Head::NextToken), ("GPT2Model", Head::Features)],
    prefix: "transformer.",
    heads: &["lm_head", "classifier"],
    spare: &["lm_head"],
    // Older files hold each block's causal mask.
    buffers: &[".attn.bias", ".attn.masked_bias"],
    transposed: &[".c_attn.weight", ".c_proj.weight", ".c_fc.weight"],
    ..Names::DEFAULT
};

pub struct Gpt2 {
    vocabulary: usize,
    positions: usize,
    layers: usize,
    width: usize,
    hidden: usize,
    attention: Attention,
    activation: Activation,
    epsilon: f32,
    embedding_dropout: f32,
    residual_dropout: f32,
    classifier_dropout: f32,
    lm_head: TokenLogits,
}

impl Gpt2 {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_settings(config)?;
        config.only("scale_attn_weights", true)?;
        config.only("scale_attn_by_inverse_layer_idx", false)?;
        let vocabulary = config.size("vocab_size", 50_257)?;
        let width = config.size("n_embd", 768)?;
        let heads = transformers::attention_heads(config, "n_head", width)?;
        // This is another name for `n_head`, and no tensor's shape would show a disagreement.
        config.only("num_attention_heads", heads)?;
        let attention = Attention::new(heads).dropout(config.probability("attn_pdrop", 0.1)?);
        let is_causal = config.get("is_causal")?.unwrap_or(true);
        let activation =
            transformers::activation(config, "activation_function", Activation::GeluTanh)?;
        let residual_dropout = config.probability("resid_pdrop", 0.1)?;
        Ok(Self {
            vocabulary,
            positions: config.size("n_positions", 1024)?,
            layers: config.depth("n_layer", 12)?,
            width,
            hidden: config.size("n_inner", 4 * width)?,
            attention: if is_causal { attention.causal() } else { attention },
            activation,
            epsilon: config.positive("layer_norm_epsilon", 1e-5)?,
            embedding_dropout: config.probability("embd_pdrop", 0.1)?,
            residual_dropout,
            classifier_dropout: config.probability("classifier_dropout", residual_dropout)?,
            lm_head: TokenLogits::read(config, "lm_head", "wte", vocabulary)?,
        })
    }

    fn norm(&self) -> LayerNorm {
        LayerNorm::new(self.width).epsilon(self.epsilon)
    }

    /// Self-attention, then the feed-forward network, each after a LayerNorm and added to `x`.
    fn block(&self, model: &mut Assembly, x: NodeId, mask: NodeId) -> NodeId {
        let Self { width, hidden, .. } = *self;
        let y = model.add("ln_1", self.norm(), &[x]);
        let qkv = model.add("attn.c_attn", Linear::new(width, 3 * width), &[y]);
        let y = model.add("attn", self.attention, &[qkv, mask]);
        let y = model.add("attn.c_proj", Linear::new(width, width), &[y]);
        let y = model.dropout("attn.dropout", self.residual_dropout, y);
        let x = model.add("attn.add", Add::new(), &[y, x]);

        let y = model.add("ln_2", self.norm(), &[x]);
        let y = model.add("mlp.c_fc", Linear::new(width, hidden), &[y]);
        let y = model.add("mlp.act", self.activation, &[y]);
        let y = model.add("mlp.c_proj", Linear::new(hidden, width), &[y]);
        let y = model.dropout("mlp.dropout", self.residual_dropout, y);
        model.add("mlp.add", Add::new(), &[y, x])
    }
}

impl Family for Gpt2 {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let ids = model.graph.input("input_ids", &[Shape::ANY]);
        let mask = model.graph.optional_input("attention_mask", 1.0);
        self.lm_head.find_table(model)?;
        let words = model.add("wte", Embedding::new(self.vocabulary, self.width), &[ids]);
        let x = model.add("wpe", Positions::learned(self.positions, self.width), &[words, mask]);
        let mut x = model.dropout("drop", self.embedding_dropout, x);
        for n in 0..self.layers {
            x = model.scope(&format!("h.{n}"), |model| self.block(model, x, mask));
        }
        let states = model.add("ln_f", self.norm(), &[x]);
        Ok(Body::of_tokens(states, self.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        match head {
            Head::NextToken => self.lm_head.add(model, body, body.states)?,
            _ => model.graph.output("last_hidden_state", body.states),
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.positions)
    }

    fn classifier_dropout(&self) -> f32 {
        self.classifier_dropout
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        transformers::write_decoder_head(config, &NAMES, head)
    }
}
