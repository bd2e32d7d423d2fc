//! The files of a published model, with errors that say what a folder holds instead.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
pub(crate) use crate::io::published::{read_text, refuse_pointer};
use crate::io::shards::ShardIndex;
pub(crate) use crate::io::shards::{INDEX, WEIGHTS};

pub(crate) const CONFIG: &str = "config.json";
/// PEFT saves an adapter as these two files.
pub(crate) const ADAPTER_CONFIG: &str = "adapter_config.json";
pub(crate) const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
pub(crate) const ADAPTER_PICKLE: &str = "adapter_model.bin";
/// This is the [`CONFIG`] of an adapted model, whose head, labels and link need not be its base's. Under
/// that name, other programs would take the folder for a whole model.
pub(crate) const ADAPTED_CONFIG: &str = "gemmnet_config.json";
/// While a model is being replaced, this subfolder holds all of the new one.
pub(crate) const READY: &str = ".gemmnet-saved";

/// Weights are also published in these files, which hold or list Python pickles.
const PICKLES: [&str; 2] = ["pytorch_model.bin", "pytorch_model.bin.index.json"];

/// A model's folder, in which no save changes anything for as long as this lives.
pub(crate) struct Folder {
    path: PathBuf,
    /// There is none where the folder does not exist, or its file system has no locks.
    _lock: Option<File>,
}

impl Folder {
    /// Waits for any save to end. Others may read the folder too.
    pub fn open(path: &Path) -> Self {
        let lock = File::open(path).ok().filter(|folder| folder.lock_shared().is_ok());
        Self { path: path.to_owned(), _lock: lock }
    }

    /// Waits until nobody else reads or writes the folder.
    pub fn open_alone(path: &Path) -> Self {
        let lock = File::open(path).ok().filter(|folder| folder.lock().is_ok());
        Self { path: path.to_owned(), _lock: lock }
    }

    /// Returns the folder that holds all of the model's files.
    pub fn path(&self) -> PathBuf {
        if is_half_replaced(&self.path) { self.path.join(READY) } else { self.path.clone() }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Tells whether the folder has the weights of a whole model.
    pub fn has_weights(&self) -> bool {
        [WEIGHTS, INDEX].iter().any(|name| self.file(name).exists())
    }
}

/// Tells whether a save was cut short after it had given up the old model.
pub(crate) fn is_half_replaced(folder: &Path) -> bool {
    !folder.join(CONFIG).exists() && folder.join(READY).exists()
}

/// Refuses a model whose weights are published only in another form. `has` tells which files exist.
pub(crate) fn check_form(model: &Path, has: impl Fn(&str) -> bool) -> Result<()> {
    let has_safetensors = has(WEIGHTS) || has(INDEX);
    match PICKLES.into_iter().find(|name| !has_safetensors && has(name)) {
        Some(name) => Err(pickled(model, WEIGHTS, name)),
        None => Ok(()),
    }
}

/// Makes the error for a model that has a pickle in place of a file of tensors.
pub(crate) fn pickled(model: &Path, wanted: &str, pickle: &str) -> Error {
    let problem = format!(
        "it has no {wanted}; {pickle} is a Python pickle, which gemmnet does not read: convert it \
         with `save_pretrained`"
    );
    Error::format(model.display(), problem)
}

/// Returns the name of each shard that a folder's index lists, or none if it has no index.
pub(crate) fn shard_names(folder: &Path) -> Result<Vec<String>> {
    let path = folder.join(INDEX);
    if !path.exists() {
        return Ok(Vec::new());
    }
    Ok(ShardIndex::read(&path)?.shards().into_iter().map(str::to_owned).collect())
}

/// Reads a text file that a model need not have. A link that leads nowhere is an error.
pub(crate) fn read_if_present(path: &Path, limit: u64) -> Result<Option<String>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        _ => read_text(path, limit).map(Some),
    }
}

/// Replaces a file atomically, and makes its folder if need be.
pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    create(path.parent().expect("it lies in a folder"))?;
    crate::io::write_atomically(path, |file| file.write_all(text.as_bytes()))
}

pub(crate) fn create(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::io(folder, cause))
}
