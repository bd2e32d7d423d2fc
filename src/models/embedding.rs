//! From the states of a model's body to one vector for each example, and back to the files that say so.

use super::family::pooling::POOLING_LAYER;
use super::family::{Assembly, Body, Pooling};
use super::files::config::{Config, MAX_SIZE};
use super::files::side_files::{EMBEDDER_CONFIG, SideFiles};
use super::modules::{self, Modules};
use crate::error::Result;
use crate::layer::{L2Normalize, Layer, Mean, Slice};
use crate::network::Network;

pub(super) const OUTPUT: &str = "embedding";
pub(super) const TRUNCATE_DIM: &str = "truncate_dim";
/// A model that was saved with the output `embedding` has this key. Its value tells whether the
/// vectors are finally scaled to length 1, where sentence-transformers' files have no way to say so.
pub(super) const SAVED_KEY: &str = "gemmnet_embedding";
const SAVED_FORMS: [(&str, bool); 2] = [("plain", false), ("normalized", true)];

const NORMALIZE_LAYER: &str = "normalize";
const NORMALIZE_TRUNCATED_LAYER: &str = "normalize_truncated";

/// The steps of sentence-transformers' `encode`, in their order.
pub(super) struct Embedding {
    /// So many tokens at the start of each text are a prompt, and are not pooled.
    skipped_tokens: usize,
    pub modules: Modules,
    /// A longer vector is cut to this many values.
    dimensions: usize,
    /// The vector is scaled to length 1 at the very end.
    normalizes: bool,
}

impl Embedding {
    /// Reads a model's own steps. A `pooling` takes the place of its modules.
    pub fn read(
        config: &Config,
        files: &SideFiles,
        pooling: Option<Pooling>,
        normalizes: bool,
    ) -> Result<Self> {
        let modules = match pooling {
            Some(pooling) => Modules { pooling, normalizes: false },
            None => Modules::read(files)?,
        };
        let was_normalized =
            pooling.is_none() && config.choice(SAVED_KEY, &SAVED_FORMS)? == Some(true);
        let includes_prompt = modules::includes_prompt(files)?;
        Ok(Self {
            skipped_tokens: if includes_prompt { 0 } else { prompt_length(config, files)? },
            modules,
            dimensions: files.config(EMBEDDER_CONFIG)?.size(TRUNCATE_DIM, MAX_SIZE)?,
            normalizes: normalizes || was_normalized,
        })
    }

    /// Adds the layers, and the output.
    pub fn add(&self, model: &mut Assembly, mut body: Body) {
        if let Some(mask) = body.mask.filter(|_| self.skipped_tokens > 0) {
            let after_prompt = Slice::new(1, self.skipped_tokens..);
            body.states = model.add("states_after_prompt", after_prompt, &[body.states]);
            body.mask = Some(model.add("mask_after_prompt", after_prompt, &[mask]));
        }
        let mut x = self.modules.pooling.add(model, &body);
        let truncates = self.dimensions < body.width;
        let normalizes_last = self.normalizes && truncates;
        if (self.modules.normalizes || self.normalizes) && !normalizes_last {
            x = model.add(NORMALIZE_LAYER, L2Normalize::new(), &[x]);
        }
        if truncates {
            x = model.add("truncate", Slice::new(1, ..self.dimensions), &[x]);
        }
        if normalizes_last {
            x = model.add(NORMALIZE_TRUNCATED_LAYER, L2Normalize::new(), &[x]);
        }
        model.graph.output(OUTPUT, x);
    }
}

/// Makes a model's files describe the layers that [`Embedding::add`] gave a network.
pub(super) fn describe(
    network: &Network,
    config: &mut Config,
    files: &mut SideFiles,
) -> Result<()> {
    let graph = &network.graph;
    let node = |name: &str| graph.wiring.nodes.iter().find(|node| node.name == name);
    let normalizes = node(NORMALIZE_LAYER).is_some();
    let Some(pooled) = node(POOLING_LAYER) else {
        // A picture's body gives one vector, and its folder has no modules.
        if normalizes {
            config.set(SAVED_KEY, "normalized");
        }
        return Ok(());
    };
    let normalizes_last = node(NORMALIZE_TRUNCATED_LAYER).is_some();
    config.set(SAVED_KEY, if normalizes_last { "normalized" } else { "plain" });
    let is_mean = graph.layer_of(pooled).is_some_and(|own| own.layer.kind() == Mean::new(1).kind());
    let pooling = if is_mean { Pooling::Mean } else { Pooling::FirstToken };
    Modules { pooling, normalizes }.write(pooled.pattern.sample.examples().1, files)
}

#[cfg(feature = "tokenizers")]
fn prompt_length(config: &Config, files: &SideFiles) -> Result<usize> {
    if !files.config(EMBEDDER_CONFIG)?.has("default_prompt_name") {
        return Ok(0);
    }
    super::Tokenizer::new(config, files.clone())?.prompt_length()
}

#[cfg(not(feature = "tokenizers"))]
fn prompt_length(_config: &Config, files: &SideFiles) -> Result<usize> {
    let settings = files.config(EMBEDDER_CONFIG)?;
    let problem = "leaving the prompt of `default_prompt_name` out needs the feature `tokenizers`";
    if settings.has("default_prompt_name") { Err(settings.wrong(problem)) } else { Ok(0) }
}
