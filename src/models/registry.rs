//! The families that models are loaded with, by their `model_type`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use super::arch::{
    bert, dinov2, distilbert, gpt2, llama, modernbert, mpnet, resnet, roberta, t5,
    transformers_resnet, vit, whisper,
};
use super::family::{Config, Family};
use crate::error::Result;

type Constructor = Arc<dyn Fn(&Config) -> Result<Box<dyn Family>> + Send + Sync>;

static FAMILIES: LazyLock<RwLock<BTreeMap<&str, Constructor>>> = LazyLock::new(|| {
    RwLock::new(BTreeMap::from([
        ("bert", boxed(bert::Bert::new)),
        ("dinov2", boxed(dinov2::Dinov2::new)),
        ("distilbert", boxed(distilbert::DistilBert::new)),
        ("gpt2", boxed(gpt2::Gpt2::new)),
        ("llama", boxed(llama::Llama::new)),
        ("mistral", boxed(llama::Llama::mistral)),
        ("modernbert", boxed(modernbert::ModernBert::new)),
        ("mpnet", boxed(mpnet::MpNet::new)),
        ("qwen2", boxed(llama::Llama::qwen2)),
        ("qwen3", boxed(llama::Llama::qwen3)),
        ("resnet", boxed(transformers_resnet::ResNet::new)),
        ("roberta", boxed(roberta::Roberta::new)),
        ("t5", boxed(t5::T5::new)),
        ("vit", boxed(vit::Vit::new)),
        ("whisper", boxed(whisper::Whisper::new)),
        ("xlm-roberta", boxed(roberta::Roberta::xlm)),
    ]))
});

/// Lets the models whose `config.json` has this `model_type` load, download and save with your own
/// [`Family`], anywhere in the process. It replaces any earlier family of that type.
///
/// `construct` reads the settings, and refuses those that are out of range or not implemented. It
/// runs before any weights are downloaded.
pub fn register<F: Family + 'static>(
    model_type: &'static str,
    construct: impl Fn(&Config) -> Result<F> + Send + Sync + 'static,
) {
    FAMILIES.write().unwrap_or_else(PoisonError::into_inner).insert(model_type, boxed(construct));
}

fn boxed<F: Family + 'static>(
    construct: impl Fn(&Config) -> Result<F> + Send + Sync + 'static,
) -> Constructor {
    Arc::new(move |config| Ok(Box::new(construct(config)?)))
}

/// Finds the family of a configuration, and checks its settings and its head.
pub(crate) fn family_of(config: &Config) -> Result<Box<dyn Family>> {
    let construct = match config.get::<String>("model_type")? {
        Some(model_type) => constructor(config, &model_type)?,
        // timm's configurations have no type.
        None => boxed(resnet::ResNet::new),
    };
    let family = construct(config)?;
    family.read_head(config)?;
    Ok(family)
}

fn constructor(config: &Config, model_type: &str) -> Result<Constructor> {
    let families = FAMILIES.read().unwrap_or_else(PoisonError::into_inner);
    families.get(model_type).cloned().ok_or_else(|| {
        let types = Vec::from_iter(families.keys().copied()).join(", ");
        let known = format!("{types}, and ResNet from timm; `models::register` adds others");
        config.not_implemented("model_type", format_args!("{model_type:?}"), &known)
    })
}

/// Returns the most tokens that a model takes, which must be one of text.
pub(crate) fn max_tokens(family: &dyn Family, config: &Config) -> Result<usize> {
    family.max_tokens().ok_or_else(|| config.wrong("it describes a model of pictures, not of text"))
}
