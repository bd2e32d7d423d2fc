//! The files of a published model, with errors that say what a folder holds instead.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::io::TensorFile;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";
/// While a model is being replaced, this subfolder holds all of the new one.
pub(crate) const READY: &str = ".gemmnet-saved";

/// A repository that was cloned without Git LFS has a few lines of text for each large file.
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Other files that weights are published in, each with what to do about it.
const OTHER_WEIGHTS: [(&str, &str); 2] = [
    (
        "pytorch_model.bin",
        "a Python pickle, which gemmnet does not read: convert it with `save_pretrained`",
    ),
    (
        "model.safetensors.index.json",
        "the index of several shards: join them with `save_pretrained` and a large `max_shard_size`",
    ),
];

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
}

/// Tells whether a save was cut short after it had given up the old model.
pub(crate) fn is_half_replaced(folder: &Path) -> bool {
    !folder.join(CONFIG).exists() && folder.join(READY).exists()
}

/// Refuses a model whose weights are published only in another form. `has` tells which files exist.
pub(crate) fn check_form(model: &Path, has: impl Fn(&str) -> bool) -> Result<()> {
    match OTHER_WEIGHTS.iter().find(|(name, _)| !has(WEIGHTS) && has(name)) {
        Some((name, advice)) => {
            Err(Error::format(model.display(), format!("it has no {WEIGHTS}; {name} is {advice}")))
        }
        None => Ok(()),
    }
}

/// Opens the weights, and leaves their values on disk.
pub(crate) fn open_weights(path: &Path) -> Result<TensorFile<'static>> {
    refuse_pointer(path, &read_start(path, LFS_POINTER.len() as u64)?)?;
    TensorFile::open(path)
}

/// Reads a text file of at most `limit` bytes, without any byte order mark.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let bytes = read_start(path, limit + 1)?;
    if bytes.len() as u64 > limit {
        return Err(Error::format(path.display(), format!("it is longer than {limit} bytes")));
    }
    let text = str::from_utf8(&bytes)
        .map_err(|cause| Error::format(path.display(), format!("expected UTF-8: {cause}")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Reads a text file that a model need not have. A link that leads nowhere is an error.
pub(crate) fn read_if_present(path: &Path, limit: u64) -> Result<Option<String>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        _ => read_text(path, limit).map(Some),
    }
}

/// Refuses a file that starts with these bytes, if it only stands for the real one.
pub(crate) fn refuse_pointer(path: &Path, start: &[u8]) -> Result<()> {
    if start.starts_with(LFS_POINTER) {
        let problem = "it is a Git LFS pointer, not the file itself: run `git lfs pull`";
        return Err(Error::format(path.display(), problem));
    }
    Ok(())
}

fn read_start(path: &Path, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(count).read_to_end(&mut bytes));
    read.map_err(|cause| Error::io(path, cause))?;
    Ok(bytes)
}

/// Replaces a file atomically, and makes its folder if need be.
pub(crate) fn write_text(path: &Path, text: &str) -> Result<()> {
    create(path.parent().expect("it lies in a folder"))?;
    crate::io::write_atomically(path, |file| file.write_all(text.as_bytes()))
}

pub(crate) fn create(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(|cause| Error::io(folder, cause))
}
