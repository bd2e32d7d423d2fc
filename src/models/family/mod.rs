//! What a family of published models is built from, in this crate or in yours.
//!
//! A [`Family`] holds the settings that it read from a [`Config`], lists its [`Names`], and adds its
//! layers to an [`Assembly`], which fills them from the model's files. Once it is
//! [registered](super::register), its models load, download and save as the built-in ones do.

mod assembly;
mod encoder;
mod head;
mod head_config;
pub mod heads;
mod names;
mod patches;
pub(crate) mod pooling;
mod residual;
mod rotary;
pub mod transformers;

pub use super::files::config::{Config, MAX_DEPTH, MAX_SIZE};
pub use assembly::Assembly;
pub(crate) use assembly::{read_param, tensor_name, transposed};
pub use encoder::{BlockNames, EncoderBlock};
pub use head::{Body, Head};
pub use head_config::HeadConfig;
pub use names::Names;
pub use patches::PatchEncoder;
pub use pooling::Pooling;
pub use residual::{ResidualBody, ResidualNames, ResidualPath, ResidualStage};
pub use rotary::Rotary;

use crate::error::Result;

/// An architecture of published models, with the settings of one of them.
pub trait Family {
    /// Returns the names of the family's Python classes and tensors.
    fn names(&self) -> Names;

    /// Adds the inputs and all layers before the head.
    fn add_body(&self, model: &mut Assembly) -> Result<Body>;

    /// Adds a head and its outputs. It is one of those in [`Names::classes`].
    fn add_head(&self, head: Head, model: &mut Assembly, body: &Body) -> Result<()>;

    /// Returns the most tokens that the model takes, or `None` for a model of pictures.
    fn max_tokens(&self) -> Option<usize> {
        None
    }

    /// Tells whether a tokenizer should give the model `token_type_ids` for pairs of texts.
    fn takes_token_types(&self) -> bool {
        false
    }

    /// Returns the probability of the dropout before a classifier of pooled vectors.
    fn classifier_dropout(&self) -> f32 {
        0.0
    }

    /// Returns the pooling of a model whose folder names none, if that is not the mean.
    fn default_pooling(&self) -> Option<Pooling> {
        None
    }

    /// Reads which head a configuration describes. By default it is written as transformers does.
    fn read_head(&self, config: &Config) -> Result<HeadConfig> {
        transformers::read_head(config, &self.names())
    }

    /// Makes a configuration describe another head, or refuses one that the family cannot have.
    fn write_head(&self, config: &mut Config, head: &HeadConfig) -> Result<()> {
        transformers::write_head(config, &self.names(), head)
    }
}
