//! GPT-2 (Radford et al., 2019), as transformers publishes it.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{Activation, Add, Attention, Embedding, LayerNorm, Linear, Positions};
use crate::models::family::assembly::Assembly;
use crate::models::family::head::{Body, Classes, Pooling};
use crate::models::family::transformers::{self, CLASSIFIER};
use crate::models::family::{Family, Task};
use crate::models::files::config::{Config, MAX_DEPTH};
use crate::models::link::LOGITS;
use crate::models::prefix::is_under;
use crate::network::NodeId;

/// The body's tensors start with this in a model that has a head.
const PREFIX: &str = "transformer.";
const TABLE: &str = "wte.weight";
const HEAD: &str = "lm_head.weight";

/// Each class comes with whether it predicts tokens.
const CLASSES: [(&str, bool); 2] = [("GPT2LMHeadModel", true), ("GPT2Model", false)];

struct Settings {
    vocabulary: usize,
    positions: usize,
    layers: usize,
    width: usize,
    heads: usize,
    hidden: usize,
    is_causal: bool,
    is_tied: bool,
    activation: Activation,
    epsilon: f32,
    embedding_dropout: f32,
    attention_dropout: f32,
    residual_dropout: f32,
}

impl Settings {
    fn of(config: &Config) -> Result<Self> {
        transformers::check_settings(config)?;
        config.only("scale_attn_weights", true)?;
        config.only("scale_attn_by_inverse_layer_idx", false)?;
        let width = config.size("n_embd", 768)?;
        let heads = transformers::heads(config, "n_head", width)?;
        // This is another name for `n_head`, and no tensor's shape would show a disagreement.
        config.only("num_attention_heads", heads)?;
        Ok(Self {
            vocabulary: config.size("vocab_size", 50_257)?,
            positions: Gpt2.positions(config)?,
            layers: config.count("n_layer", 12, MAX_DEPTH)?,
            width,
            heads,
            hidden: config.size("n_inner", 4 * width)?,
            is_causal: config.get("is_causal")?.unwrap_or(true),
            is_tied: config.get("tie_word_embeddings")?.unwrap_or(true),
            activation: transformers::activation(
                config,
                "activation_function",
                Activation::GeluTanh,
            )?,
            epsilon: config.positive("layer_norm_epsilon", 1e-5)?,
            embedding_dropout: config.probability("embd_pdrop", 0.1)?,
            attention_dropout: config.probability("attn_pdrop", 0.1)?,
            residual_dropout: config.probability("resid_pdrop", 0.1)?,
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
        let attention = Attention::new(self.heads).dropout(self.attention_dropout);
        let attention = if self.is_causal { attention.causal() } else { attention };
        let y = model.add("attn", attention, &[qkv, mask]);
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

fn predicts_tokens(config: &Config) -> Result<bool> {
    Ok(transformers::class(config, &CLASSES)?.unwrap_or(true))
}

pub(crate) struct Gpt2;

impl Family for Gpt2 {
    fn check(&self, config: &Config) -> Result<()> {
        predicts_tokens(config)?;
        Settings::of(config).map(drop)
    }

    fn add_body(&self, config: &Config, model: &mut Assembly) -> Result<Body> {
        let gpt = Settings::of(config)?;
        let ids = model.graph.input("input_ids", &[Shape::ANY]);
        let mask = model.graph.optional_input("attention_mask", 1.0);
        // As in transformers, a head that the file holds with other values is not tied after all.
        let is_tied = gpt.is_tied && predicts_tokens(config)? && !model.differ(TABLE, HEAD)?;
        if gpt.is_tied {
            model.fall_back(TABLE, HEAD);
        }
        let table = model.add("wte", Embedding::new(gpt.vocabulary, gpt.width), &[ids]);
        let x = model.add("wpe", Positions::learned(gpt.positions, gpt.width), &[table, mask]);
        let mut x = model.dropout("drop", gpt.embedding_dropout, x);
        for n in 0..gpt.layers {
            x = model.scope(&format!("h.{n}"), |model| gpt.block(model, x, mask));
        }
        let states = model.add("ln_f", gpt.norm(), &[x]);
        Ok(Body { states, width: gpt.width, mask: Some(mask), table: is_tied.then_some(table) })
    }

    fn add_head(&self, config: &Config, model: &mut Assembly, body: Body) -> Result<()> {
        let gpt = Settings::of(config)?;
        if predicts_tokens(config)? {
            let own = Linear::new(gpt.width, gpt.vocabulary).no_bias();
            let logits = match body.table {
                Some(table) => model.graph.tied_head("lm_head", table, body.states),
                None => model.add("lm_head", own, &[body.states]),
            };
            model.graph.output(LOGITS, logits);
        } else if let Some(pooling) = transformers::classifier_pooling(config)? {
            let pooled = pooling.add(model, &body);
            transformers::add_classifier(config, model, pooled, &body, gpt.residual_dropout)?;
        } else {
            model.graph.output("last_hidden_state", body.states);
        }
        Ok(())
    }

    fn task(&self, config: &Config) -> Result<Task> {
        Ok(match (predicts_tokens(config)?, transformers::classifier_pooling(config)?) {
            (true, _) => Task::NextToken,
            (false, Some(_)) => Task::Classification,
            (false, None) => Task::Features,
        })
    }

    fn replace_head(
        &self,
        config: &mut Config,
        classes: Option<&Classes>,
        pooling: Option<Pooling>,
    ) -> Result<()> {
        if pooling == Some(Pooling::FirstToken) {
            return Err(Error::invalid("GPT-2's first token sees no other: use `Pooling::Mean`"));
        }
        transformers::replace_head(config, "GPT2Model", classes, Some(Pooling::Mean));
        Ok(())
    }

    fn labels(&self, config: &Config) -> Result<Vec<String>> {
        // Published language models carry a label that means nothing.
        if predicts_tokens(config)? { Ok(Vec::new()) } else { transformers::labels(config) }
    }

    fn positions(&self, config: &Config) -> Result<usize> {
        config.size("n_positions", 1024)
    }

    fn is_of_head(&self, name: &str) -> bool {
        is_under(name, CLASSIFIER)
    }

    /// Older files hold each block's causal mask, and a copy of a tied table.
    fn is_spare(&self, name: &str) -> bool {
        name == HEAD || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")
    }

    fn is_transposed(&self, name: &str) -> bool {
        [".c_attn.weight", ".c_proj.weight", ".c_fc.weight"].iter().any(|end| name.ends_with(end))
    }

    fn own_name(&self, published: &str) -> String {
        published.strip_prefix(PREFIX).unwrap_or(published).to_owned()
    }

    fn published_name(&self, config: &Config, own: &str) -> Result<String> {
        let has_prefix = predicts_tokens(config)? && !is_under(own, "lm_head");
        Ok(format!("{}{own}", if has_prefix { PREFIX } else { "" }))
    }
}
