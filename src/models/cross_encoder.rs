//! What sentence-transformers' `CrossEncoder` does with a classifier's one output.

use super::dense::torch_activation;
use super::files::config::Config;
use super::files::side_files::{EMBEDDER_CONFIG, MODULES, SideFiles};
use super::modules;
use crate::error::{Error, Result};
use crate::layer::Activation;
use crate::network::Network;

/// Returns the activation that turns a cross-encoder's logit into its score.
pub(crate) fn score_activation(network: &Network) -> Result<Option<Activation>> {
    let config = Config::of_network(network)?;
    let files = SideFiles::of_network(network)?;
    let settings = files.config(EMBEDDER_CONFIG)?;
    if settings.get::<String>("model_type")?.as_deref() == Some("CrossEncoder")
        && let Some(module) = modules::listed(&files)?.get(1)
    {
        let problem = format!("gemmnet does not implement {:?} after a classifier", module.class);
        return Err(Error::format(MODULES, problem));
    }
    // Each version of the library has its own place for it, and the newest counts.
    let places = [
        (&settings, "activation_fn"),
        (&config.section("sentence_transformers")?, "activation_fn"),
        (&config, "sbert_ce_default_activation_function"),
    ];
    let (config, key) =
        places.into_iter().find(|(config, key)| config.has(key)).unwrap_or(places[0]);
    torch_activation(config, key, Activation::Sigmoid)
}
