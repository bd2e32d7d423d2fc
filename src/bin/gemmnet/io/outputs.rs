//! Checks the files that `train` is to write, before it trains.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use gemmnet::io::check_writable;
use gemmnet::{Error, Result};

pub fn refusal(path: &Path, problem: impl Display) -> Error {
    Error::other(format!("{}: {problem}", path.display()))
}

/// Refuses a model or a plot that cannot be written, or that would replace the data or each other.
pub fn check(data: Option<&Path>, model: Option<&Path>, plot: Option<&Path>) -> Result<()> {
    check_apart(model, data, "--save names the data")?;
    check_apart(plot, data, "--plot names the data")?;
    check_apart(plot, model, "--save and --plot name the same file")?;
    model.map_or(Ok(()), check_writable)?;
    plot.map_or(Ok(()), check_plot)
}

fn check_apart(output: Option<&Path>, other: Option<&Path>, problem: &str) -> Result<()> {
    match output.zip(other) {
        Some((output, other)) if is_same_file(output, other) => {
            Err(refusal(output, format_args!("{problem}; choose another file")))
        }
        _ => Ok(()),
    }
}

/// A plot is written in place, so it may also go to a pipe or a device.
fn check_plot(path: &Path) -> Result<()> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() || found.is_dir() => {
            File::options().write(true).open(path).map(drop).map_err(|cause| refusal(path, cause))
        }
        Ok(_) => Ok(()),
        Err(_) => check_writable(path),
    }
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
