//! Tensors whose bytes lie in other files, as those of large models do.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::bytes::Bytes;

use super::decode;
use super::messages::StringStringEntryProto;
use crate::error::{Error, Result};
use crate::memory::filled;

/// Tensors may share their bytes, but not so often that a small file fills the memory.
const MAX_READINGS: u64 = 4;

pub(super) struct ExternalFiles<'a> {
    model: Option<&'a Path>,
    bytes_read: HashMap<PathBuf, u64>,
}

impl<'a> ExternalFiles<'a> {
    pub fn beside(model: Option<&'a Path>) -> Self {
        Self { model, bytes_read: HashMap::new() }
    }

    /// Reads the `len` bytes that a tensor's `external_data` points to.
    pub fn read(&mut self, entries: &[Bytes], len: usize) -> Result<Bytes> {
        let mut location = String::new();
        let mut offset = 0;
        for entry in entries {
            let entry: StringStringEntryProto = decode(entry.clone())?;
            let value = entry.value();
            let number =
                || value.parse::<u64>().map_err(|_| Error::setting(entry.key(), "a number", value));
            match entry.key() {
                "location" => value.clone_into(&mut location),
                "offset" => offset = number()?,
                "length" if number()? != len as u64 => {
                    return Err(Error::setting("the length of its data", len, value));
                }
                _ => {}
            }
        }

        let path = self.locate(&location)?;
        let failed = |cause| Error::io(&path, cause);
        let mut file = File::open(&path).map_err(failed)?;
        let file_len = file.metadata().map_err(failed)?.len();
        if offset.saturating_add(len as u64) > file_len {
            return Err(Error::invalid(format!(
                "it needs {len} bytes from byte {offset} of `{location}`, which has only {file_len}"
            )));
        }
        let bytes_read = self.bytes_read.entry(path.clone()).or_default();
        *bytes_read += len as u64;
        if *bytes_read > file_len.saturating_mul(MAX_READINGS) {
            return Err(Error::invalid(format!("the tensors need more than `{location}` holds")));
        }
        let mut bytes = filled(0, len, &location)?;
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(failed)?;
        Ok(bytes.into())
    }

    /// Finds a file, which must lie in the model's folder or below it.
    fn locate(&self, location: &str) -> Result<PathBuf> {
        let Some(model) = self.model else {
            return Err(Error::invalid("its data is in another file: use `Network::load_onnx`"));
        };
        let outside = || {
            let expected = "a file within the model's folder";
            Error::setting("the location of its data", expected, format!("{location:?}"))
        };
        let mut parts = Path::new(location).components();
        if !parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let real = |path: &Path| path.canonicalize().map_err(|cause| Error::io(path, cause));
        let folder = model.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let path = real(&folder.join(location))?;
        // In Hugging Face's cache, the model and its data are both links into one other folder.
        let is_inside = path.starts_with(real(folder)?) || path.parent() == real(model)?.parent();
        if is_inside && path.is_file() { Ok(path) } else { Err(outside()) }
    }
}
