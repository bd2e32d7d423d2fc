//! Llama (Touvron et al., 2023), and Mistral, Qwen2 and Qwen3, which differ from it by a few settings.

use crate::layer::{Activation, Add, Attention, Embedding, Formula, Linear, Mul, Reshape, RmsNorm};
use crate::models::family::heads::TokenLogits;
use crate::models::family::{
    Assembly, Body, Config, Family, Head, HeadConfig, Names, Pooling, Rotary, transformers,
};
use crate::network::NodeId;
use crate::{Result, Shape};

const TABLE: &str = "embed_tokens";

/// What sets one of the four apart.
struct Variant {
    classes: &'static [(&'static str, Head)],
    biases: Biases,
    /// Whether each head of the queries and of the keys is normalised.
    normalizes_heads: bool,
    window: Option<Window>,
    default_head_width: Option<usize>,
    default_positions: usize,
}

/// Which projections have a bias.
#[derive(Clone, Copy, Default)]
struct Biases {
    qkv: bool,
    output: bool,
    mlp: bool,
}

/// A sliding window of so many keys, by default in all layers from `first_layer` on.
#[derive(Clone, Copy)]
struct Window {
    keys: usize,
    first_layer: usize,
}

pub struct Llama {
    variant: Variant,
    padding: Option<usize>,
    positions: usize,
    width: usize,
    hidden: usize,
    heads: usize,
    key_heads: usize,
    head_width: usize,
    /// Each layer has an attention, which sees all earlier tokens or a window of them.
    attentions: Vec<Attention>,
    activation: Activation,
    epsilon: f32,
    lm_head: TokenLogits,
    /// Whether the configuration names the class that predicts tokens, and not the bare body.
    is_language_model: bool,
}

impl Llama {
    pub fn new(config: &Config) -> Result<Self> {
        let mlp = flag(config, "mlp_bias")?;
        let variant = Variant {
            classes: &[("LlamaForCausalLM", Head::NextToken), ("LlamaModel", Head::Features)],
            biases: Biases { mlp, ..Biases::of_attention(config)? },
            normalizes_heads: false,
            window: None,
            default_head_width: None,
            default_positions: 2048,
        };
        Self::read(config, variant)
    }

    pub fn mistral(config: &Config) -> Result<Self> {
        let variant = Variant {
            classes: &[("MistralForCausalLM", Head::NextToken), ("MistralModel", Head::Features)],
            biases: Biases::default(),
            normalizes_heads: false,
            window: Window::read(config, 0)?,
            default_head_width: None,
            default_positions: 131_072,
        };
        Self::read(config, variant)
    }

    pub fn qwen2(config: &Config) -> Result<Self> {
        let variant = Variant {
            classes: &[("Qwen2ForCausalLM", Head::NextToken), ("Qwen2Model", Head::Features)],
            biases: Biases { qkv: true, ..Biases::default() },
            normalizes_heads: false,
            window: Window::of_qwen(config)?,
            default_head_width: None,
            default_positions: 32_768,
        };
        Self::read(config, variant)
    }

    pub fn qwen3(config: &Config) -> Result<Self> {
        let variant = Variant {
            classes: &[("Qwen3ForCausalLM", Head::NextToken), ("Qwen3Model", Head::Features)],
            biases: Biases::of_attention(config)?,
            normalizes_heads: true,
            window: Window::of_qwen(config)?,
            default_head_width: Some(128),
            default_positions: 32_768,
        };
        Self::read(config, variant)
    }

    fn read(config: &Config, variant: Variant) -> Result<Self> {
        transformers::check_settings(config)?;
        config.only("is_causal", true)?;
        config.only("rope_interleaved", false)?;
        let vocabulary = config.size("vocab_size", 32_000)?;
        let width = config.size("hidden_size", 4096)?;
        let heads = config.size("num_attention_heads", 32)?;
        let divides = |&count: &usize| heads.is_multiple_of(count);
        let expected = format!("a divisor of the {heads} heads");
        let key_heads = config.checked("num_key_value_heads", heads, expected, divides)?;
        let head_width =
            config.size("head_dim", variant.default_head_width.unwrap_or(width / heads))?;

        let rotary = Rotary::read(config, head_width, variant.default_positions)?;
        let dropout = config.probability("attention_dropout", 0.0)?;
        let attention = Attention::new(heads).key_heads(key_heads).causal().dropout(dropout);
        let classes: Vec<String> = config.get("architectures")?.unwrap_or_default();
        Ok(Self {
            padding: padding_token(config, vocabulary)?,
            positions: rotary.positions,
            width,
            hidden: config.size("intermediate_size", 11_008)?,
            heads,
            key_heads,
            head_width,
            attentions: attentions(config, rotary.apply(attention), variant.window)?,
            activation: transformers::activation(config, "hidden_act", Activation::Silu)?,
            epsilon: config.positive("rms_norm_eps", 1e-6)?,
            lm_head: TokenLogits {
                is_tied: flag(config, "tie_word_embeddings")?,
                ..TokenLogits::read(config, "lm_head", TABLE, vocabulary)?
            },
            is_language_model: classes.iter().any(|class| class.ends_with("ForCausalLM")),
            variant,
        })
    }

    fn norm(&self, width: usize) -> RmsNorm {
        RmsNorm::new(width).epsilon(self.epsilon)
    }

    /// Self-attention, then a gated feed-forward network, each after an RMSNorm and added to `x`.
    fn layer(&self, model: &mut Assembly, attention: Attention, x: NodeId, mask: NodeId) -> NodeId {
        let Self { width, hidden, heads, key_heads, head_width, .. } = *self;
        let Biases { qkv, output, mlp } = self.variant.biases;
        let y = model.add("input_layernorm", self.norm(width), &[x]);
        let q = model.add("self_attn.q_proj", linear(width, heads * head_width, qkv), &[y]);
        let k = model.add("self_attn.k_proj", linear(width, key_heads * head_width, qkv), &[y]);
        let v = model.add("self_attn.v_proj", linear(width, key_heads * head_width, qkv), &[y]);
        let q = self.normalize_heads(model, "self_attn.q_norm", heads, q);
        let k = self.normalize_heads(model, "self_attn.k_norm", key_heads, k);
        let y = model.add("self_attn", attention, &[q, k, v, mask]);
        let y = model.add("self_attn.o_proj", linear(heads * head_width, width, output), &[y]);
        let x = model.add("self_attn.add", Add::new(), &[y, x]);

        let y = model.add("post_attention_layernorm", self.norm(width), &[x]);
        let gate = model.add("mlp.gate_proj", linear(width, hidden, mlp), &[y]);
        let up = model.add("mlp.up_proj", linear(width, hidden, mlp), &[y]);
        let y = self.gated(model, gate, up);
        let y = model.add("mlp.down_proj", linear(hidden, width, mlp), &[y]);
        model.add("mlp.add", Add::new(), &[y, x])
    }

    /// Computes `activation(gate) · up`.
    fn gated(&self, model: &mut Assembly, gate: NodeId, up: NodeId) -> NodeId {
        if self.activation == Activation::Silu {
            // As one formula, it keeps no activations for the backward pass.
            let product = Formula::new(|[gate, up]| gate * gate.sigmoid() * up);
            return model.add("mlp.product", product, &[gate, up]);
        }
        let gate = model.add("mlp.act_fn", self.activation, &[gate]);
        model.add("mlp.product", Mul::new(), &[gate, up])
    }

    /// Applies one RMSNorm to each of so many heads, in a variant that does so.
    fn normalize_heads(&self, model: &mut Assembly, name: &str, heads: usize, x: NodeId) -> NodeId {
        if !self.variant.normalizes_heads {
            return x;
        }
        let split = Reshape::new(&[Shape::ANY, heads, self.head_width]);
        let join = Reshape::new(&[Shape::ANY, heads * self.head_width]);
        let x = model.add(&format!("{name}.split"), split, &[x]);
        let x = model.add(name, self.norm(self.head_width), &[x]);
        model.add(&format!("{name}.join"), join, &[x])
    }
}

impl Biases {
    fn of_attention(config: &Config) -> Result<Self> {
        let has_bias = flag(config, "attention_bias")?;
        Ok(Self { qkv: has_bias, output: has_bias, mlp: false })
    }
}

impl Window {
    fn read(config: &Config, first_layer: usize) -> Result<Option<Self>> {
        // A window that is `null`, and not absent, stands for none.
        let key = "sliding_window";
        let is_null = !config.has(key) && config.keys().any(|stated| stated == key);
        Ok((!is_null).then_some(Self { keys: config.size(key, 4096)?, first_layer }))
    }

    fn of_qwen(config: &Config) -> Result<Option<Self>> {
        if !flag(config, "use_sliding_window")? {
            return Ok(None);
        }
        Self::read(config, config.get("max_window_layers")?.unwrap_or(28))
    }
}

fn flag(config: &Config, key: &str) -> Result<bool> {
    Ok(config.get(key)?.unwrap_or(false))
}

fn linear(inputs: usize, outputs: usize, has_bias: bool) -> Linear {
    let linear = Linear::new(inputs, outputs);
    if has_bias { linear } else { linear.no_bias() }
}

/// Reads the token whose lookups get no gradient. A negative one counts from the end.
fn padding_token(config: &Config, vocabulary: usize) -> Result<Option<usize>> {
    let count = vocabulary as i64;
    let is_token = |id: &Option<i64>| id.is_none_or(|id| (-count..count).contains(&id));
    let id = config.checked("pad_token_id", None, "a token", is_token)?;
    Ok(id.map(|id| id.rem_euclid(count) as usize))
}

/// Reads the attention of each layer.
fn attentions(config: &Config, full: Attention, window: Option<Window>) -> Result<Vec<Attention>> {
    let layers = config.depth("num_hidden_layers", 32)?;
    let sliding = window.map(|window| full.window(window.keys - 1));
    let first_sliding = window.map_or(layers, |window| window.first_layer);
    transformers::layer_attentions(config, layers, full, sliding, |n| n >= first_sliding)
}

impl Family for Llama {
    fn names(&self) -> Names {
        Names {
            classes: self.variant.classes,
            prefix: "model.",
            heads: &["lm_head", "classifier"],
            spare: &["lm_head"],
            // Older files hold each layer's rotary frequencies.
            buffers: &["rotary_emb.inv_freq"],
            ..Names::DEFAULT
        }
    }

    fn add_body(&self, model: &mut Assembly) -> Result<Body> {
        let ids = model.graph.input("input_ids", &[Shape::ANY]);
        let mask = model.graph.optional_input("attention_mask", 1.0);
        self.lm_head.find_table(model)?;
        let table = Embedding::new(self.lm_head.vocabulary, self.width);
        let table = self.padding.into_iter().fold(table, Embedding::padding_index);
        let words = model.add(TABLE, table, &[ids]);
        let mut x = words;
        for (n, &attention) in self.attentions.iter().enumerate() {
            x = model.scope(&format!("layers.{n}"), |model| self.layer(model, attention, x, mask));
        }
        let states = model.add("norm", self.norm(self.width), &[x]);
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

    fn default_pooling(&self) -> Option<Pooling> {
        self.is_language_model.then_some(Pooling::LastToken)
    }

    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        transformers::write_decoder_head(config, &self.names(), head)
    }
}
