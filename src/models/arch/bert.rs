//! BERT (Devlin et al., 2018), as transformers publishes it.

use crate::array::Shape;
use crate::error::Result;
use crate::layer::{Activation, Add, Attention, Embedding, LayerNorm, Linear, Positions};
use crate::models::family::assembly::Assembly;
use crate::models::family::head::{Body, Classes, Pooling};
use crate::models::family::transformers::{self, CLASSIFIER};
use crate::models::family::{Family, Task};
use crate::models::files::config::{Config, MAX_DEPTH};
use crate::models::prefix::is_under;
use crate::network::NodeId;

/// The body's tensors start with this in a model that has a head.
const PREFIX: &str = "bert.";

#[derive(Clone, Copy, PartialEq)]
enum Head {
    None,
    Sequence,
    Token,
}

/// The heads of pre-training are set aside, as `AutoModel` does.
const CLASSES: [(&str, Head); 5] = [
    ("BertModel", Head::None),
    ("BertForMaskedLM", Head::None),
    ("BertForPreTraining", Head::None),
    ("BertForSequenceClassification", Head::Sequence),
    ("BertForTokenClassification", Head::Token),
];

struct Settings {
    vocabulary: usize,
    padding: usize,
    token_types: usize,
    positions: usize,
    layers: usize,
    width: usize,
    heads: usize,
    hidden: usize,
    activation: Activation,
    epsilon: f32,
    dropout: f32,
    attention_dropout: f32,
}

impl Settings {
    fn of(config: &Config) -> Result<Self> {
        transformers::check_settings(config)?;
        config.only("position_embedding_type", "absolute")?;
        config.only("is_decoder", false)?;
        config.only("is_causal", false)?;
        let (vocabulary, width) =
            (config.size("vocab_size", 30_522)?, config.size("hidden_size", 768)?);
        Ok(Self {
            vocabulary,
            padding: config.checked("pad_token_id", 0, "a token", |&id| id < vocabulary)?,
            token_types: config.size("type_vocab_size", 2)?,
            positions: Bert.positions(config)?,
            layers: config.count("num_hidden_layers", 12, MAX_DEPTH)?,
            width,
            heads: transformers::heads(config, "num_attention_heads", width)?,
            hidden: config.size("intermediate_size", 3072)?,
            activation: transformers::activation(config, "hidden_act", Activation::Gelu)?,
            epsilon: config.positive("layer_norm_eps", 1e-12)?,
            dropout: config.probability("hidden_dropout_prob", 0.1)?,
            attention_dropout: config.probability("attention_probs_dropout_prob", 0.1)?,
        })
    }

    fn norm(&self) -> LayerNorm {
        LayerNorm::new(self.width).epsilon(self.epsilon)
    }

    /// The sum of the embeddings of each token, of its segment and of its position.
    fn embeddings(&self, model: &mut Assembly, ids: NodeId, types: NodeId) -> NodeId {
        let words = Embedding::new(self.vocabulary, self.width).padding_index(self.padding);
        let words = model.add("word_embeddings", words, &[ids]);
        let segments = Embedding::new(self.token_types, self.width);
        let segments = model.add("token_type_embeddings", segments, &[types]);
        let x = model.add("add", Add::new(), &[words, segments]);
        let x =
            model.add("position_embeddings", Positions::learned(self.positions, self.width), &[x]);
        let x = model.add("LayerNorm", self.norm(), &[x]);
        model.dropout("dropout", self.dropout, x)
    }

    /// Self-attention, then the feed-forward network.
    fn layer(&self, model: &mut Assembly, x: NodeId, mask: NodeId) -> NodeId {
        let Self { width, hidden, .. } = *self;
        let [q, k, v] = ["query", "key", "value"].map(|name| {
            model.add(&format!("attention.self.{name}"), Linear::new(width, width), &[x])
        });
        let attention = Attention::new(self.heads).dropout(self.attention_dropout);
        let y = model.add("attention.self", attention, &[q, k, v, mask]);
        let x = model.scope("attention.output", |model| self.output(model, (y, width), x));

        let y = model.add("intermediate.dense", Linear::new(width, hidden), &[x]);
        let y = model.add("intermediate.activation", self.activation, &[y]);
        model.scope("output", |model| self.output(model, (y, hidden), x))
    }

    /// `LayerNorm(x + Dropout(Linear(y)))`, with which each half of a layer ends.
    fn output(&self, model: &mut Assembly, (y, inputs): (NodeId, usize), x: NodeId) -> NodeId {
        let y = model.add("dense", Linear::new(inputs, self.width), &[y]);
        let y = model.dropout("dropout", self.dropout, y);
        let sum = model.add("add", Add::new(), &[y, x]);
        model.add("LayerNorm", self.norm(), &[sum])
    }
}

/// `tanh(Linear(first token))`, from the file's weights if it has them.
fn pooler(model: &mut Assembly, body: &Body) -> NodeId {
    let (x, dense) = (Pooling::FirstToken.add(model, body), Linear::new(body.width, body.width));
    let x = match model.has("pooler.dense.weight") {
        true => model.add("pooler.dense", dense, &[x]),
        false => model.add_to_head("pooler.dense", dense, x),
    };
    model.add("pooler_output", Activation::Tanh, &[x])
}

fn has_published_head(config: &Config) -> Result<bool> {
    Ok(transformers::class(config, &CLASSES)?.is_some_and(|head| head != Head::None))
}

pub(crate) struct Bert;

impl Family for Bert {
    fn check(&self, config: &Config) -> Result<()> {
        transformers::class(config, &CLASSES)?;
        Settings::of(config).map(drop)
    }

    fn add_body(&self, config: &Config, model: &mut Assembly) -> Result<Body> {
        let bert = Settings::of(config)?;
        let ids = model.graph.input("input_ids", &[Shape::ANY]);
        let mask = model.graph.input("attention_mask", &[Shape::ANY]);
        [ids, mask].into_iter().for_each(|input| model.graph.name_axes(input, &["sequence"]));
        let types = model.graph.optional_input("token_type_ids", 0.0);
        let mut x = model.scope("embeddings", |model| bert.embeddings(model, ids, types));
        for n in 0..bert.layers {
            x = model.scope(&format!("encoder.layer.{n}"), |model| bert.layer(model, x, mask));
        }
        Ok(Body { states: x, width: bert.width, mask: Some(mask), table: None })
    }

    fn add_head(&self, config: &Config, model: &mut Assembly, body: Body) -> Result<()> {
        let unnamed = if model.has("classifier.weight") { Head::Sequence } else { Head::None };
        let head = transformers::class(config, &CLASSES)?.unwrap_or(unnamed);
        let pooling = transformers::classifier_pooling(config)?.filter(|_| head == Head::None);
        // No output may need the pooler, but it is kept so that it is written back.
        let has_pooler = pooling.is_none() && model.has("pooler.dense.weight");
        let pooled = (has_pooler || head == Head::Sequence).then(|| pooler(model, &body));
        let x = match (head, pooling, pooled) {
            (Head::Sequence, _, Some(pooled)) => pooled,
            (Head::Token, ..) => body.states,
            (_, Some(pooling), _) => pooling.add(model, &body),
            _ => {
                model.graph.output("last_hidden_state", body.states);
                return Ok(());
            }
        };
        transformers::add_classifier(config, model, x, &body, Settings::of(config)?.dropout)
    }

    fn task(&self, config: &Config) -> Result<Task> {
        let has_head =
            has_published_head(config)? || transformers::classifier_pooling(config)?.is_some();
        Ok(if has_head { Task::Classification } else { Task::Features })
    }

    fn replace_head(
        &self,
        config: &mut Config,
        classes: Option<&Classes>,
        pooling: Option<Pooling>,
    ) -> Result<()> {
        let class = if pooling.is_some() { "BertModel" } else { "BertForSequenceClassification" };
        transformers::replace_head(config, class, classes, pooling);
        Ok(())
    }

    fn labels(&self, config: &Config) -> Result<Vec<String>> {
        transformers::labels(config)
    }

    fn positions(&self, config: &Config) -> Result<usize> {
        config.size("max_position_embeddings", 512)
    }

    fn is_of_head(&self, name: &str) -> bool {
        is_under(name, "pooler") || is_under(name, CLASSIFIER)
    }

    fn is_spare(&self, name: &str) -> bool {
        ["cls", "embeddings.position_ids", "embeddings.token_type_ids"]
            .iter()
            .any(|spare| is_under(name, spare))
    }

    fn own_name(&self, published: &str) -> String {
        let name = published.strip_prefix(PREFIX).unwrap_or(published);
        name.replace("LayerNorm.gamma", "LayerNorm.weight")
            .replace("LayerNorm.beta", "LayerNorm.bias")
    }

    fn published_name(&self, config: &Config, own: &str) -> Result<String> {
        let has_head = has_published_head(config)?;
        let prefix = if has_head && !is_under(own, CLASSIFIER) { PREFIX } else { "" };
        Ok(format!("{prefix}{own}"))
    }
}
