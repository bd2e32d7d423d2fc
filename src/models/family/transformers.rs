//! The inputs and the settings that the families from transformers have in common.

use std::collections::BTreeMap;

use serde_json::{Map, json};

use super::{Assembly, Config, Head, HeadConfig, Names, Pooling};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{Activation, Attention};
use crate::models::files::side_files::{GENERATION_CONFIG, SideFiles};
use crate::network::NodeId;

/// The key that names the Python class of a model.
pub(crate) const CLASS_KEY: &str = "architectures";

/// Configurations have this name for the layers that see a whole text.
pub const FULL_ATTENTION: &str = "full_attention";
/// Configurations have this name for the layers that see a window of a text.
pub const SLIDING_ATTENTION: &str = "sliding_attention";

const ACTIVATIONS: [(&str, Activation); 7] = [
    ("gelu", Activation::Gelu),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_fast", Activation::GeluTanh),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("relu", Activation::Relu),
    ("silu", Activation::Silu),
    ("swish", Activation::Silu),
];

/// The inputs of an encoder of text, each (B, T).
#[derive(Clone, Copy, Debug)]
pub struct TextInputs {
    /// The input `input_ids`.
    pub ids: NodeId,
    /// The input `attention_mask`.
    pub mask: NodeId,
}

impl TextInputs {
    /// Adds both inputs.
    pub fn add(model: &mut Assembly) -> Self {
        let [ids, mask] = ["input_ids", "attention_mask"].map(|name| {
            let input = model.graph.input(name, &[Shape::ANY]);
            model.graph.name_axes(input, &["sequence"]);
            input
        });
        Self { ids, mask }
    }
}

/// Adds the input `decoder_input_ids` of an encoder-decoder, which is (B, T) for a T of its own.
pub fn decoder_input(model: &mut Assembly) -> NodeId {
    let ids = model.graph.input("decoder_input_ids", &[Shape::ANY]);
    model.graph.name_axes(ids, &["decoder_sequence"]);
    ids
}

/// Refuses the settings that would change a model of any family: cross-attention, pruned heads,
/// quantisation and a model's own Python code.
pub fn check_settings(config: &Config) -> Result<()> {
    config.only("add_cross_attention", false)?;
    ["pruned_heads", "quantization_config", "auto_map"]
        .iter()
        .try_for_each(|key| config.only(key, json!({})))
}

/// Refuses what [`check_settings`] does, and the settings that would make an encoder causal.
pub fn check_encoder_settings(config: &Config) -> Result<()> {
    check_settings(config)?;
    config.only("is_decoder", false)?;
    config.only("is_causal", false)
}

/// Returns the activation that a setting names.
pub fn activation(config: &Config, key: &str, default: Activation) -> Result<Activation> {
    Ok(config.choice(key, &ACTIVATIONS)?.unwrap_or(default))
}

/// Returns the number of attention heads, which is 12 by default and must divide the width.
pub fn attention_heads(config: &Config, key: &str, width: usize) -> Result<usize> {
    let expected = format!("a divisor of the width, {width}");
    config.checked(key, 12, expected, |&heads| width.is_multiple_of(heads))
}

/// Returns the attention of each layer, as `layer_types` lists them. Without that list, `slides` tells
/// which layers have the `sliding` one. A model with no window has none.
pub fn layer_attentions(
    config: &Config,
    layers: usize,
    full: Attention,
    sliding: Option<Attention>,
    slides: impl Fn(usize) -> bool,
) -> Result<Vec<Attention>> {
    let mut kinds = vec![(FULL_ATTENTION, full)];
    kinds.extend(sliding.map(|sliding| (SLIDING_ATTENTION, sliding)));
    let usual = |n| if slides(n) { SLIDING_ATTENTION } else { FULL_ATTENTION }.to_owned();
    let is_complete = |types: &Vec<String>| types.len() == layers;
    let types = (0..layers).map(usual).collect();
    let types = config.checked("layer_types", types, "one a layer", is_complete)?;
    types.iter().map(|name| config.look_up("layer_types", name, &kinds)).collect()
}

/// Returns `pad_token_id`, which must be in the vocabulary.
pub fn padding_token(config: &Config, default: usize, vocabulary: usize) -> Result<usize> {
    config.checked("pad_token_id", default, "a token", |&id| id < vocabulary)
}

/// Reads a head from `architectures`, and its classes from `id2label` or `num_labels`.
pub fn read_head(config: &Config, names: &Names) -> Result<HeadConfig> {
    let classes: Vec<String> = config.get(CLASS_KEY)?.unwrap_or_default();
    let mut kind = match classes.first() {
        Some(class) => config.look_up(CLASS_KEY, class, names.classes)?,
        None => names.classes.first().map_or(Head::Features, |(_, head)| *head),
    };
    let pooling = config.choice(names.pooling_key, &Pooling::NAMES)?;
    let pooling = pooling.filter(|_| kind == Head::Features);
    if pooling.is_some() {
        kind = Head::Classification;
    }
    if !kind.has_classes() {
        return Ok(HeadConfig::new(kind, 0));
    }
    let labels = labels(config)?;
    let classes = if labels.is_empty() { config.size("num_labels", 2)? } else { labels.len() };
    if kind == Head::QuestionAnswering && classes != 2 {
        let problem = "`num_labels` must be 2 for the start and the end of an answer";
        return Err(config.wrong(format_args!("{problem}, found {classes}")));
    }
    Ok(HeadConfig { kind, classes, labels, pooling })
}

/// Writes what [`read_head`] reads. A classifier of pooled vectors gets the class of the bare body.
pub fn write_head(config: &mut Config, names: &Names, head: &HeadConfig) -> Result<()> {
    let kind_of_class = if head.pooling.is_some() { Head::Features } else { head.kind };
    match names.class_of(kind_of_class) {
        Some(class) => config.set(CLASS_KEY, [class]),
        None if names.classes.is_empty() && kind_of_class == Head::Features => {}
        None => {
            let problem = format!("no model of this family has {kind_of_class}");
            return Err(Error::invalid(problem));
        }
    }
    config.remove(&["id2label", "label2id", "num_labels", "_num_labels", names.pooling_key]);
    // sentence-transformers keeps the activation of a cross-encoder's head under these.
    config.remove(&["sentence_transformers", "sbert_ce_default_activation_function"]);
    if !head.kind.has_classes() {
        return Ok(());
    }
    if let Some(pooling) = head.pooling {
        config.set_choice(names.pooling_key, pooling, &Pooling::NAMES);
    }
    if head.labels.is_empty() {
        config.set("num_labels", head.classes);
        return Ok(());
    }
    let numbered = || head.labels.iter().zip(0..);
    let by_class = numbered().map(|(label, class)| (class.to_string(), json!(label)));
    config.set("id2label", Map::from_iter(by_class));
    let by_label = numbered().map(|(label, class)| (label.clone(), json!(class)));
    config.set("label2id", Map::from_iter(by_label));
    Ok(())
}

/// Does what [`write_head`] does for a causal model, whose classifier reads a pooled vector.
pub fn write_decoder_head(config: &mut Config, names: &Names, head: &HeadConfig) -> Result<()> {
    if head.pooling == Some(Pooling::FirstToken) {
        let expected = "`Pooling::Mean`, as a decoder's first token sees no other";
        return Err(Error::setting("the pooling", expected, "`Pooling::FirstToken`"));
    }
    let mut head = head.clone();
    if head.kind == Head::Classification {
        head.pooling.get_or_insert(Pooling::Mean);
    }
    write_head(config, names, &head)
}

fn labels(config: &Config) -> Result<Vec<String>> {
    let labels: BTreeMap<String, String> = config.get("id2label")?.unwrap_or_default();
    let label = |class: usize| {
        let gap = || config.wrong(format_args!("`id2label` has no label for class {class}"));
        labels.get(&class.to_string()).cloned().ok_or_else(gap)
    };
    (0..labels.len()).map(label).collect()
}

/// Returns the tokens with which a language model ends a text.
pub(crate) fn end_tokens(config: &Config, files: &SideFiles) -> Result<Vec<usize>> {
    let key = "eos_token_id";
    let generation = files.config(GENERATION_CONFIG)?;
    let settings = if generation.has(key) { &generation } else { config };
    match settings.get::<usize>(key) {
        Ok(token) => Ok(Vec::from_iter(token)),
        Err(_) => Ok(settings.get(key)?.unwrap_or_default()),
    }
}
