//! Weights that are spread over several safetensors files, as transformers publishes large models.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::io::TensorFile;
use crate::io::published::{open_tensors, read_text, refuse_pointer};

/// A folder's weights are in this file, or else in the shards that [`INDEX`] names.
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

/// The index of a model with 100,000 tensors takes a third of this.
const MAX_INDEX_BYTES: u64 = 32 << 20;

/// The contents of an index: the name of the shard that holds each tensor.
#[derive(Deserialize)]
pub(crate) struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

impl ShardIndex {
    /// Reads an index, whose shards must all lie beside it.
    pub fn read(path: &Path) -> Result<Self> {
        let wrong = |problem: String| Error::format(path.display(), problem);
        let json = read_text(path, MAX_INDEX_BYTES)?;
        refuse_pointer(path, json.as_bytes())?;
        let index: Self = serde_json::from_str(&json)
            .map_err(|cause| wrong(format!("expected an index of shards: {cause}")))?;
        if index.weight_map.is_empty() {
            return Err(wrong("`weight_map` lists no tensor".to_owned()));
        }
        if let Some(name) = index.weight_map.values().find(|name| !is_shard_name(name)) {
            return Err(wrong(format!(
                "a shard must be a .safetensors file in the same folder, found {name:?}"
            )));
        }
        Ok(index)
    }

    /// Returns the file name of each shard.
    pub fn shards(&self) -> BTreeSet<&str> {
        self.weight_map.values().map(String::as_str).collect()
    }

    /// Opens each shard in a folder, with just the tensors that the index assigns to it.
    pub(super) fn open_shards(&self, folder: &Path) -> Result<Vec<TensorFile<'static>>> {
        let mut shards = BTreeMap::new();
        for name in self.shards() {
            let mut shard = open_tensors(&folder.join(name))?;
            let is_assigned =
                |tensor: &str| self.weight_map.get(tensor).is_some_and(|to| to == name);
            shard.tensors.retain(|tensor, _| is_assigned(tensor));
            shards.insert(name, shard);
        }
        for (tensor, name) in &self.weight_map {
            let shard = &shards[name.as_str()];
            if !shard.tensors.contains_key(tensor) {
                return Err(shard.wrong(format!("it lacks `{tensor}`, which the index puts in it")));
            }
        }
        Ok(shards.into_values().collect())
    }
}

/// A shard's name becomes part of a path and of a URL, and a save removes the file.
fn is_shard_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.ends_with(".safetensors") && name.chars().all(is_plain)
}
