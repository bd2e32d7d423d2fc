//! Files of release 0.2, in which a layer that `add` named within a scope has its number among all
//! layers. A builder numbers it within its scope.

use std::collections::BTreeMap;

use super::reader::TensorFile;
use super::schema::{Model, NETWORK_KEY, Node, OPTIMIZER_KEY, Optimizer, TRAINING_PREFIX};
use crate::error::Result;
use crate::graph::Graph;
use crate::network::Network;

impl TensorFile<'_> {
    /// Gives the file the names of a network that differs from the file's only in those numbers. Any
    /// other file stays as it is.
    pub fn numbered_like(mut self, network: &Network) -> Result<Self> {
        let graph = &network.graph;
        if !graph.layers.iter().any(|named| scope_and_number(&named.name).is_some()) {
            return Ok(self);
        }
        let Some(mut model) = self.record::<Model>(NETWORK_KEY)? else { return Ok(self) };
        let Some(params) = renumber_layers(&mut model.nodes, graph) else { return Ok(self) };
        let renamed = |name: &str| params.get(name).map_or(name, String::as_str).to_owned();

        rename_keys(&mut model.tuning, renamed);
        self.replace_record(NETWORK_KEY, &model)?;
        if let Some(mut optimizer) = self.record::<Optimizer>(OPTIMIZER_KEY)? {
            rename_keys(&mut optimizer.steps, renamed);
            self.replace_record(OPTIMIZER_KEY, &optimizer)?;
        }
        rename_keys(&mut self.tensors, |name| {
            match name.strip_prefix(TRAINING_PREFIX).and_then(|rest| rest.split_once('/')) {
                Some((group, param)) => format!("{TRAINING_PREFIX}{group}/{}", renamed(param)),
                None => renamed(name),
            }
        });
        Ok(self)
    }
}

/// Gives the saved layers the graph's names, and returns the new name of each parameter that this
/// changes. It returns nothing if the names are the same, or differ in any other way.
fn renumber_layers(nodes: &mut [Node], graph: &Graph) -> Option<BTreeMap<String, String>> {
    let mut saved_names = nodes.iter_mut().filter_map(|node| match node {
        Node::Apply { name, .. } => Some(name),
        _ => None,
    });
    let mut params = BTreeMap::new();
    let mut has_changed = false;
    for (place, named) in graph.layers.iter().enumerate() {
        let saved = saved_names.next()?;
        if *saved == named.name {
            continue;
        }
        let (scope, number) = scope_and_number(&named.name)?;
        if number > place || scope_and_number(saved)? != (scope, place) {
            return None;
        }
        for param in named.layer.params() {
            let param = param.name();
            params.insert(format!("{saved}.{param}"), format!("{}.{param}", named.name));
        }
        saved.clone_from(&named.name);
        has_changed = true;
    }
    (has_changed && saved_names.next().is_none()).then_some(params)
}

fn scope_and_number(name: &str) -> Option<(&str, usize)> {
    let (scope, number) = name.rsplit_once('.')?;
    Some((scope, number.parse().ok()?))
}

fn rename_keys<T>(map: &mut BTreeMap<String, T>, rename: impl Fn(&str) -> String) {
    *map = std::mem::take(map).into_iter().map(|(name, value)| (rename(&name), value)).collect();
}
