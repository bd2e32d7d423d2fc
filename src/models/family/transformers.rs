//! The settings and the classifier that all families from transformers have in common.

use std::collections::BTreeMap;

use serde_json::{Map, json};

use super::assembly::Assembly;
use super::head::{Body, Classes, Pooling};
use crate::error::Result;
use crate::layer::{Activation, Linear};
use crate::models::files::config::{Config, MAX_SIZE};
use crate::models::files::side_files::{GENERATION_CONFIG, SideFiles};
use crate::models::link::LOGITS;
use crate::network::NodeId;

pub(crate) const CLASSIFIER: &str = "classifier";
/// A classifier that reads a pooled vector is marked by this key, as in ModernBERT.
const CLASSIFIER_POOLING: &str = "classifier_pooling";

const ACTIVATIONS: [(&str, Activation); 7] = [
    ("gelu", Activation::Gelu),
    ("gelu_new", Activation::GeluTanh),
    ("gelu_fast", Activation::GeluTanh),
    ("gelu_pytorch_tanh", Activation::GeluTanh),
    ("relu", Activation::Relu),
    ("silu", Activation::Silu),
    ("swish", Activation::Silu),
];

/// Refuses the settings that would change a model of any family.
pub(crate) fn check_settings(config: &Config) -> Result<()> {
    config.only("add_cross_attention", false)?;
    ["pruned_heads", "quantization_config", "auto_map"]
        .iter()
        .try_for_each(|key| config.only(key, json!({})))
}

pub(crate) fn activation(config: &Config, key: &str, default: Activation) -> Result<Activation> {
    Ok(config.choice(key, &ACTIVATIONS)?.unwrap_or(default))
}

/// Returns the number of heads, which must divide the width.
pub(crate) fn heads(config: &Config, key: &str, width: usize) -> Result<usize> {
    let expected = format!("a divisor of the width, {width}");
    config.checked(key, 12, expected, |&heads| width.is_multiple_of(heads))
}

/// Returns what the configuration's class stands for, if it names one.
pub(crate) fn class<T: Copy>(config: &Config, classes: &[(&str, T)]) -> Result<Option<T>> {
    let names: Vec<String> = config.get("architectures")?.unwrap_or_default();
    names.first().map(|name| config.look_up("architectures", name, classes)).transpose()
}

pub(crate) fn labels(config: &Config) -> Result<Vec<String>> {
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

/// Makes the configuration that of the Python class `class`, with these classes.
pub(crate) fn replace_head(
    config: &mut Config,
    class: &str,
    classes: Option<&Classes>,
    pooling: Option<Pooling>,
) {
    let of_labels = ["id2label", "label2id", "num_labels", "_num_labels"];
    config.remove(&of_labels);
    // sentence-transformers keeps the activation of a cross-encoder's head under the last two.
    config.remove(&[
        CLASSIFIER_POOLING,
        "sentence_transformers",
        "sbert_ce_default_activation_function",
    ]);
    config.set("architectures", [class]);
    let Some(Classes { count, labels }) = classes else { return };
    if let Some(pooling) = pooling {
        config.set_choice(CLASSIFIER_POOLING, pooling, &Pooling::NAMES);
    }
    if labels.is_empty() {
        return config.set("num_labels", *count);
    }
    let numbered = || labels.iter().zip(0..);
    let by_class = numbered().map(|(label, class)| (class.to_string(), json!(label)));
    config.set("id2label", Map::from_iter(by_class));
    let by_label = numbered().map(|(label, class)| (label.clone(), json!(class)));
    config.set("label2id", Map::from_iter(by_label));
}

/// Returns the pooling of a classifier that stands directly on the body, if there is such a one.
pub(crate) fn classifier_pooling(config: &Config) -> Result<Option<Pooling>> {
    config.choice(CLASSIFIER_POOLING, &Pooling::NAMES)
}

/// Adds dropout and a Linear layer on `x`, which has the body's width, and the output `logits`.
pub(crate) fn add_classifier(
    config: &Config,
    model: &mut Assembly,
    x: NodeId,
    body: &Body,
    usual_dropout: f32,
) -> Result<()> {
    let classes = match labels(config)?.len() {
        0 => config.count("num_labels", 2, MAX_SIZE)?,
        named => named,
    };
    let x = model.dropout("dropout", config.probability("classifier_dropout", usual_dropout)?, x);
    let logits = model.add_to_head(CLASSIFIER, Linear::new(body.width, classes), x);
    model.graph.output(LOGITS, logits);
    Ok(())
}
