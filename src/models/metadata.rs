//! Texts of the user's own that a network keeps in its file.

use std::collections::BTreeMap;

use serde_json::Map;

use super::files::config::Config;
use crate::error::Result;
use crate::network::{METADATA, Network};

/// A published model's configuration holds the texts under this key.
const CONFIG_KEY: &str = "gemmnet_metadata";

impl Network {
    /// Keeps a text with the network, such as the alphabet or the names of the classes that give its
    /// numbers their meaning. [`save`](Self::save), [`models::save`](super::save) and checkpoints write
    /// it in the same step as the weights.
    ///
    /// ```
    /// use gemmnet::Network;
    ///
    /// let mut net = Network::mlp(&[4, 2]).build()?;
    /// net.set_metadata("classes", "cat,dog");
    /// assert_eq!(Network::from_bytes(&net.to_bytes()?)?.metadata("classes"), Some("cat,dog"));
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn set_metadata(&mut self, key: &str, text: impl Into<String>) {
        self.attachments.insert(format!("{METADATA}{key}"), text.into());
    }

    /// Returns the text that [`set_metadata`](Self::set_metadata) put under this key.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.attachments.get(&format!("{METADATA}{key}")).map(String::as_str)
    }
}

/// Gives a network the texts that its configuration holds.
pub(super) fn restore(config: &Config, network: &mut Network) -> Result<()> {
    let texts: BTreeMap<String, String> = config.get(CONFIG_KEY)?.unwrap_or_default();
    texts.into_iter().for_each(|(key, text)| network.set_metadata(&key, text));
    Ok(())
}

/// Puts a network's texts into its configuration.
pub(super) fn describe(network: &Network, config: &mut Config) {
    let attachments = network.attachments.iter();
    let texts: Map<_, _> = attachments
        .filter_map(|(key, text)| {
            Some((key.strip_prefix(METADATA)?.to_owned(), text.as_str().into()))
        })
        .collect();
    if !texts.is_empty() {
        config.set(CONFIG_KEY, texts);
    }
}
