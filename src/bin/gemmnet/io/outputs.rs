//! The files that a subcommand writes. Each is checked before the work, and replaced in one step.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use gemmnet::Result;
use gemmnet::io::check_writable;

use super::{is_stdin, wrong};

/// Refuses an output that is the `other` file under any name.
pub fn check_apart(output: &Path, other: &Path, problem: &str) -> Result<()> {
    let other = if is_stdin(other) { Path::new("/dev/stdin") } else { other };
    match is_same_file(output, other) {
        true => Err(wrong(output, format_args!("{problem}; choose another name"))),
        false => Ok(()),
    }
}

/// Opens a file that takes the place of any old one, or of what a link leads to, when it is committed.
pub fn create(path: &Path) -> Result<AtomicWriteFile> {
    check_writable(path)?;
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    AtomicWriteFile::open(target).map_err(|cause| wrong(path, cause))
}

/// Returns the error that [`write`] would.
pub fn check(path: &Path) -> Result<()> {
    if is_stream(path) { Ok(()) } else { check_writable(path) }
}

/// Writes a whole file, or else to a pipe or a device.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let failed = |cause| wrong(path, cause);
    if is_stream(path) {
        return fs::write(path, bytes).map_err(failed);
    }
    let mut file = create(path)?;
    file.write_all(bytes).and_then(|()| file.commit()).map_err(failed)
}

fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    // Only the numbers of the device and of the file show two hard links to be one file.
    #[cfg(unix)]
    if let (Ok(one), Ok(other)) = (fs::metadata(one), fs::metadata(other)) {
        use std::os::unix::fs::MetadataExt;
        return one.dev() == other.dev() && one.ino() == other.ino();
    }
    resolved(one).is_some_and(|one| Some(one) == resolved(other))
}

/// Returns the path, without links, of a file that need not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let in_its_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_its_folder)
}
