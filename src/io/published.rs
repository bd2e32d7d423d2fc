//! Reading files as model hubs publish them, and as Git checks them out.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::TensorFile;
use crate::error::{Error, Result};

/// A repository that was cloned without Git LFS has a few lines of text for each large file.
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Opens a safetensors file, and leaves its values on disk.
pub(crate) fn open_tensors(path: &Path) -> Result<TensorFile<'static>> {
    // A pipe can be read only once.
    if path.is_file() {
        refuse_pointer(path, &read_start(path, LFS_POINTER.len() as u64)?)?;
    }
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

/// Refuses a file that starts with these bytes, if it only stands for the real one.
pub(crate) fn refuse_pointer(path: &Path, start: &[u8]) -> Result<()> {
    if start.starts_with(LFS_POINTER) {
        let problem = "it is a Git LFS pointer, not the file itself: run `git lfs pull`";
        return Err(Error::format(path.display(), problem));
    }
    Ok(())
}

/// Reads at most `count` bytes of a file.
pub(super) fn read_start(path: &Path, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(count).read_to_end(&mut bytes));
    read.map_err(|cause| Error::io(path, cause))?;
    Ok(bytes)
}
