//! ModernBERT (Warner et al., 2024), as transformers publishes it.

use crate::Result;
use crate::layer::{Activation, Add, Attention, Embedding, LayerNorm, Linear, Mul, Slice};
use crate::models::family::heads::{self, TokenLogits};
use crate::models::family::transformers::{self, FULL_ATTENTION, SLIDING_ATTENTION, TextInputs};
use crate::models::family::{Assembly, Body, Config, Family, Head, Names, Pooling};
use crate::network::NodeId;

const NAMES: Names = Names {
    classes: &[
        ("ModernBertModel", Head::Features),
        ("ModernBertForSequenceClassification", Head::Classification),
        ("ModernBertForTokenClassification", Head::TokenClassification),
        ("ModernBertForQuestionAnswering", Head::QuestionAnswering),
        ("ModernBertForMaskedLM", Head::MaskedWord),
    ],
    prefix: "model.",
    heads: &["head", "classifier", "decoder"],
    // Every ModernBERT has a `classifier_pooling`, for its own classifier.
    pooling_key: "gemmnet_classifier_pooling",
    ..Names::DEFAULT
};

pub struct ModernBert {
    vocabulary: usize,
    padding: usize,
    positions: usize,
    width: usize,
    hidden: usize,
    /// Each layer has an attention, which sees the whole text or a window of it.
    attentions: Vec<Attention>,
    activation: Activation,
    norm: LayerNorm,
    has_attention_bias: bool,
    has_mlp_bias: bool,
    embedding_dropout: f32,
    attention_dropout: f32,
    mlp_dropout: f32,
    classifier_pooling: Pooling,
    classifier_activation: Activation,
    has_classifier_bias: bool,
    classifier_dropout: f32,
    decoder: TokenLogits,
}

impl ModernBert {
    pub fn new(config: &Config) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        let flag = |key, default| config.get(key).map(|flag| flag.unwrap_or(default));
        let activation = |key| transformers::activation(config, key, Activation::Gelu);
        let vocabulary = config.size("vocab_size", 50_368)?;
        let width = config.size("hidden_size", 768)?;
        let norm = LayerNorm::new(width).epsilon(config.positive("norm_eps", 1e-5)?);
        let attention_dropout = config.probability("attention_dropout", 0.0)?;
        let poolings = [("cls", Pooling::FirstToken), ("mean", Pooling::Mean)];
        let pooling = config.choice("classifier_pooling", &poolings)?;
        Ok(Self {
            vocabulary,
            padding: transformers::padding_token(config, 50_283, vocabulary)?,
            positions: config.size("max_position_embeddings", 8192)?,
            width,
            hidden: config.size("intermediate_size", 1152)?,
            attentions: attentions(config, width, attention_dropout)?,
            activation: activation("hidden_activation")?,
            norm: if flag("norm_bias", false)? { norm } else { norm.no_bias() },
            has_attention_bias: flag("attention_bias", false)?,
            has_mlp_bias: flag("mlp_bias", false)?,
            embedding_dropout: config.probability("embedding_dropout", 0.0)?,
            attention_dropout,
            mlp_dropout: config.probability("mlp_dropout", 0.0)?,
            classifier_pooling: pooling.unwrap_or(Pooling::FirstToken),
            classifier_activation: activation("classifier_activation")?,
            has_classifier_bias: flag("classifier_bias", false)?,
            classifier_dropout: config.probability("classifier_dropout", 0.0)?,
            decoder: TokenLogits {
                bias: flag("decoder_bias", true)?.then_some("decoder.bias"),
                ..TokenLogits::read(config, "decoder", "embeddings.tok_embeddings", vocabulary)?
            },
        })
    }

    /// Self-attention, then a gated feed-forward network, each after a LayerNorm and added to `x`.
    fn layer(&self, model: &mut Assembly, n: usize, x: NodeId, mask: NodeId) -> NodeId {
        let Self { width, hidden, .. } = *self;
        // The embeddings have just been normalised.
        let y = if n == 0 { x } else { model.add("attn_norm", self.norm.clone(), &[x]) };
        let qkv = model.add("attn.Wqkv", linear(width, 3 * width, self.has_attention_bias), &[y]);
        let y = model.add("attn", self.attentions[n], &[qkv, mask]);
        let y = model.add("attn.Wo", linear(width, width, self.has_attention_bias), &[y]);
        let y = model.dropout("attn.out_drop", self.attention_dropout, y);
        let x = model.add("attn.add", Add::new(), &[y, x]);

        let y = model.add("mlp_norm", self.norm.clone(), &[x]);
        let both = model.add("mlp.Wi", linear(width, 2 * hidden, self.has_mlp_bias), &[y]);
        let gate = model.add("mlp.gate", Slice::new(2, hidden..), &[both]);
        let y = model.add("mlp.input", Slice::new(2, ..hidden), &[both]);
        let y = model.add("mlp.act", self.activation, &[y]);
        let y = model.add("mlp.product", Mul::new(), &[y, gate]);
        let y = model.dropout("mlp.drop", self.mlp_dropout, y);
        let y = model.add("mlp.Wo", linear(hidden, width, self.has_mlp_bias), &[y]);
        model.add("mlp.add", Add::new(), &[y, x])
    }

    /// Adds the layers with which every head starts.
    fn transform(&self, model: &mut Assembly, x: NodeId) -> NodeId {
        let dense = linear(self.width, self.width, self.has_classifier_bias);
        let x = model.add("head.dense", dense, &[x]);
        let x = model.add("head.act", self.classifier_activation, &[x]);
        model.add("head.norm", self.norm.clone(), &[x])
    }
}

fn linear(inputs: usize, outputs: usize, has_bias: bool) -> Linear {
    let linear = Linear::new(inputs, outputs);
    if has_bias { linear } else { linear.no_bias() }
}

/// Reads the attention of each layer.
fn attentions(config: &Config, width: usize, dropout: f32) -> Result<Vec<Attention>> {
    let heads = transformers::attention_heads(config, "num_attention_heads", width)?;
    config.only("head_dim", width / heads)?;
    let reach = config.size("local_attention", 128)? / 2;
    config.only("sliding_window", reach)?;
    let attention = Attention::new(heads).dropout(dropout);
    let global_base = rotary_base(config, FULL_ATTENTION, "global_rope_theta", 160_000.0)?;
    // A local base that is `null`, and not absent, stands for the global one.
    let is_stated = config.keys().any(|key| key == "local_rope_theta");
    let default = if is_stated { global_base } else { 10_000.0 };
    let global = attention.rotary(global_base);
    let local =
        attention.rotary(rotary_base(config, SLIDING_ATTENTION, "local_rope_theta", default)?);

    let layers = config.depth("num_hidden_layers", 22)?;
    let period = config.size("global_attn_every_n_layers", 3)?;
    transformers::layer_attentions(config, layers, global, Some(local.window(reach)), |n| {
        n % period != 0
    })
}

/// Reads the base of one kind of layer's rotary positions. Older files have it under `old_key`.
fn rotary_base(config: &Config, kind: &str, old_key: &str, default: f32) -> Result<f32> {
    let own = config.section("rope_parameters")?.section(kind)?;
    for settings in [&own, &config.section("rope_scaling")?] {
        settings.only("rope_type", "default")?;
        settings.only("type", "default")?;
    }
    own.positive("rope_theta", config.positive(old_key, default)?)
}

impl Family for ModernBert {
    fn names(&self) -> Names {
        NAMES
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let TextInputs { ids, mask } = TextInputs::add(model);
        let table = Embedding::new(self.vocabulary, self.width).padding_index(self.padding);
        let words = model.add(self.decoder.table, table, &[ids]);
        let x = model.add("embeddings.norm", self.norm.clone(), &[words]);
        let mut x = model.dropout("embeddings.drop", self.embedding_dropout, x);
        for n in 0..self.attentions.len() {
            x = model.scope(&format!("layers.{n}"), |model| self.layer(model, n, x, mask));
        }
        let states = model.add("final_norm", self.norm.clone(), &[x]);
        Ok(Body::of_tokens(states, self.width, mask, words))
    }

    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()> {
        let x = match head {
            Head::Features => {
                model.graph.output("last_hidden_state", body.states);
                return Ok(());
            }
            Head::Classification => self.classifier_pooling.add(model, body),
            _ => body.states,
        };
        let x = self.transform(model, x);
        match head {
            Head::MaskedWord => self.decoder.add(model, body, x)?,
            Head::QuestionAnswering => {
                let x = model.dropout("dropout", self.classifier_dropout, x);
                let logits = model.classifier("classifier", self.width, x);
                heads::output_answer(model, logits);
            }
            _ => heads::classify(model, x, self.width, self.classifier_dropout),
        }
        Ok(())
    }

    fn max_tokens(&self) -> Option<usize> {
        Some(self.positions)
    }

    fn classifier_dropout(&self) -> f32 {
        self.classifier_dropout
    }
}
