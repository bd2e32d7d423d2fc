//! Where a model keeps the settings of its generation.

use crate::error::Result;
use crate::models::files::config::Config;
use crate::models::files::side_files::{GENERATION_CONFIG, SideFiles};
use crate::network::Network;

/// `config.json` has these too, in case `generation_config.json` leaves them out.
const START_TOKENS: [&str; 2] = ["bos_token_id", "decoder_start_token_id"];

/// Returns a network's `generation_config.json`. An older model has those settings in `config.json`.
pub(crate) fn generation_config(network: &Network) -> Result<Config> {
    let model = Config::of_network(network)?;
    let files = SideFiles::of_network(network)?;
    if !files.has(GENERATION_CONFIG) {
        return Ok(model);
    }
    let mut settings = files.config(GENERATION_CONFIG)?;
    let missing: Vec<_> = START_TOKENS.into_iter().filter(|key| !settings.has(key)).collect();
    settings.copy_from(&model, &missing);
    Ok(settings)
}
