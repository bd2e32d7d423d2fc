//! What the loader and the writer know of a family of models.

pub(crate) mod assembly;
pub(crate) mod head;
pub(crate) mod transformers;

use crate::error::Result;
use crate::models::arch::bert;
use crate::models::arch::gpt2;
use crate::models::arch::resnet;
use crate::models::files::config::Config;
use assembly::Assembly;
use head::{Body, Classes, Pooling};

/// What a model's head does.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Task {
    /// There is no head, so the model gives the vectors of its body.
    Features,
    Classification,
    NextToken,
}

/// A network's parameters have the published names, without the prefix of the body.
pub(crate) trait Family {
    /// Refuses a configuration that has a setting which is out of range or not implemented.
    fn check(&self, config: &Config) -> Result<()>;

    /// Adds the inputs and all layers before the head.
    fn add_body(&self, config: &Config, model: &mut Assembly) -> Result<Body>;

    /// Adds the head that the configuration names, and the output.
    fn add_head(&self, config: &Config, model: &mut Assembly, body: Body) -> Result<()>;

    /// Returns what the head does that the configuration names.
    fn task(&self, config: &Config) -> Result<Task>;

    /// Makes the configuration describe another head, which has these classes or gives embeddings.
    fn replace_head(
        &self,
        config: &mut Config,
        classes: Option<&Classes>,
        pooling: Option<Pooling>,
    ) -> Result<()>;

    /// Returns the names of the classes, or none where the configuration has none.
    fn labels(&self, config: &Config) -> Result<Vec<String>>;

    /// Returns the most tokens that the model takes.
    fn positions(&self, config: &Config) -> Result<usize> {
        Err(config.wrong("it describes a model of pictures, not of text"))
    }

    /// Tells whether a tensor belongs to a published head, and so is not needed under another.
    fn is_of_head(&self, name: &str) -> bool;

    /// Tells whether a tensor is stored though the network needs none such, as a buffer is.
    fn is_spare(&self, _name: &str) -> bool {
        false
    }

    /// Tells whether a weight is published as (in, out).
    fn is_transposed(&self, _name: &str) -> bool {
        false
    }

    /// Returns the parameter that a published tensor is for.
    fn own_name(&self, published: &str) -> String {
        published.to_owned()
    }

    /// Returns the name under which a parameter is published.
    fn published_name(&self, _config: &Config, own: &str) -> Result<String> {
        Ok(own.to_owned())
    }
}

/// Finds the family of a configuration, from transformers or from timm, and checks its settings.
pub(crate) fn family_of(config: &Config) -> Result<&'static dyn Family> {
    let families: [(_, &dyn Family); 2] = [("bert", &bert::Bert), ("gpt2", &gpt2::Gpt2)];
    let family = match config.get::<String>("model_type")? {
        Some(kind) => config.look_up("model_type", &kind, &families).map_err(|_| {
            let known = "bert and gpt2 from transformers, and ResNet from timm";
            config.not_implemented("model_type", format_args!("{kind:?}"), known)
        })?,
        None => &resnet::ResNet,
    };
    family.check(config)?;
    Ok(family)
}
