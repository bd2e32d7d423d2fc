//! From the states of a model's body to one vector for each example, and back to the files that say so.

use super::dense::LINEAR;
use super::family::pooling::POOLING_LAYER;
use super::family::{Assembly, Body, Pooling};
use super::files::config::{Config, MAX_SIZE};
use super::files::module_list;
use super::files::side_files::{EMBEDDER_CONFIG, SideFiles};
use super::modules::{self, Modules, Step};
use crate::error::{Error, Result};
use crate::layer::{L2Normalize, Slice};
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
            Some(pooling) => Modules::only(pooling),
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
    pub fn add(&self, model: &mut Assembly, mut body: Body) -> Result<()> {
        if let Some(mask) = body.mask.filter(|_| self.skipped_tokens > 0) {
            let after_prompt = Slice::new(1, self.skipped_tokens..);
            body.states = model.add("states_after_prompt", after_prompt, &[body.states]);
            body.mask = Some(model.add("mask_after_prompt", after_prompt, &[mask]));
        }
        let mut x = self.modules.pooling.add(model, &body);
        let mut width = body.width;
        for (place, step) in self.modules.steps.iter().enumerate() {
            match step {
                Step::Normalize => x = model.add(&step.name(place), L2Normalize::new(), &[x]),
                Step::Dense(dense) => {
                    x = dense.add(model, &step.name(place), x, width)?;
                    width = dense.outputs;
                }
            }
        }
        let truncates = self.dimensions < width;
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
        Ok(())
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
        // A ResNet's body gives one vector, and its folder has no modules.
        if normalizes {
            config.set(SAVED_KEY, "normalized");
        }
        return Ok(());
    };
    let normalizes_last = node(NORMALIZE_TRUNCATED_LAYER).is_some();
    config.set(SAVED_KEY, if normalizes_last { "normalized" } else { "plain" });
    let pooling = match graph.layer_of(pooled).map(|own| own.layer.kind()) {
        Some("Mean") => Pooling::Mean,
        Some("Max") => Pooling::Max,
        Some("Last") => Pooling::LastToken,
        _ => Pooling::FirstToken,
    };
    // A network has all the steps of its files, unless another pooling has taken their place.
    let has_steps = network.params().any(|(name, _)| name.contains(&format!("_Dense.{LINEAR}.")));
    let steps = if has_steps { Modules::read(files)?.steps } else { Vec::new() };
    Modules { pooling, steps, normalizes }.write(pooled.pattern.sample.examples().1, files)
}

/// Returns the files with the weights of the modules, once `files` [`describe`] the network.
pub(super) fn module_weights(network: &Network, files: &SideFiles) -> Result<Vec<ModuleWeights>> {
    let weights = module_list::weight_files(files.module_list()).into_iter().map(|file| {
        let (subfolder, _) = file.split_once('/').expect("it lies in a subfolder");
        let prefix = format!("{subfolder}.");
        if !network.params().any(|(name, _)| name.starts_with(&prefix)) {
            return Err(Error::invalid(format!(
                "the network lacks the model's module {subfolder}: load it with `embedding`, or \
                 use `Network::save`"
            )));
        }
        Ok(ModuleWeights { file, prefix })
    });
    weights.collect()
}

/// A file of weights beside a model's main one.
pub(super) struct ModuleWeights {
    pub file: String,
    /// The names of its tensors have this before them in the network.
    pub prefix: String,
}

#[cfg(feature = "tokenizers")]
fn prompt_length(config: &Config, files: &SideFiles) -> Result<usize> {
    if !files.config(EMBEDDER_CONFIG)?.has("default_prompt_name") {
        return Ok(0);
    }
    super::Tokenizer::new(config, files.clone())?.default_prompt_length()
}

#[cfg(not(feature = "tokenizers"))]
fn prompt_length(_config: &Config, files: &SideFiles) -> Result<usize> {
    let settings = files.config(EMBEDDER_CONFIG)?;
    let problem = "leaving the prompt of `default_prompt_name` out needs the feature `tokenizers`";
    if settings.has("default_prompt_name") { Err(settings.wrong(problem)) } else { Ok(0) }
}
