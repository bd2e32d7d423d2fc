//! Writes that leave the old file or the new one, and never a part of either.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use crate::error::{Error, Result};

/// Replaces the file at `path` by what `fill` writes, and syncs it and its folder.
pub(crate) fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let write = || {
        let mut file = BufWriter::new(open(path)?);
        fill(&mut file)?;
        file.into_inner()?.commit()
    };
    write().map_err(|cause| Error::io(path, cause))
}

/// Finds a missing or unwritable folder now, rather than after hours of work. It changes nothing.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    open(path).and_then(AtomicWriteFile::discard).map_err(|cause| Error::io(path, cause))
}

/// The commit is a rename, which would replace a link or a device instead of writing to it.
fn open(path: &Path) -> io::Result<AtomicWriteFile> {
    match fs::canonicalize(path) {
        Ok(target) if target.is_file() => AtomicWriteFile::open(target),
        Ok(_) => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
        Err(_) => AtomicWriteFile::open(path),
    }
}
