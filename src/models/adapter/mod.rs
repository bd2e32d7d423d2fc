//! LoRA adapters in the folders of Hugging Face's PEFT.

mod base;
mod pattern;
mod read;
mod settings;
mod targets;
mod write;

pub(super) use read::Adapter;

use super::family::{Config, Names};
use super::files::config;
use super::registry::family_of;
use crate::error::Result;
use crate::graph::Graph;
use crate::layer::MatMul;
use crate::network::Network;

/// PEFT puts this before the name that a tensor has in its model.
const PREFIX: &str = "base_model.model.";
/// PEFT keeps an adapted layer's own parameters under this module.
const BASE_LAYER: &str = "base_layer";

/// The names of the two tensors that a tied head's weight has in PyTorch.
struct Tie {
    table: String,
    head: String,
}

/// Finds the heads whose weight is an embedding's table.
fn ties(graph: &Graph) -> Vec<Tie> {
    let nodes = &graph.wiring.nodes;
    let tie = |node: usize| {
        let head = graph.layer_of(&nodes[node]).filter(|named| named.is::<MatMul>())?;
        let &table = nodes[node].inputs.last()?;
        graph.properties(table).table_rows.filter(|_| nodes[table].inputs.is_empty())?;
        let table = graph.layer_of(&nodes[table])?;
        Some(Tie { table: format!("{}.weight", table.name), head: format!("{}.weight", head.name) })
    };
    (0..nodes.len()).filter_map(tie).collect()
}

/// Lets a published model's head train if it has classes, as PEFT does beside adapters.
pub(crate) fn thaw_classifier(network: &mut Network) -> Result<()> {
    if super::head(network)?.has_classes() {
        let names = names_of(network)?;
        let of_head = network.params_mut().filter(|(name, _)| names.is_of_head(name));
        of_head.for_each(|(_, param)| param.set_frozen(false));
    }
    Ok(())
}

/// Returns the names of a network's family, or the plain ones if it is no published model.
fn names_of(network: &Network) -> Result<Names> {
    match network.attachments.contains_key(config::ATTACHMENT) {
        true => Ok(family_of(&Config::of_network(network)?)?.names()),
        false => Ok(Names::DEFAULT),
    }
}
