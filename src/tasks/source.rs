//! Where a task finds its model.

use std::path::{Path, PathBuf};

use crate::error::Result;

/// Returns the folder of a model, which it downloads if need be.
#[cfg(feature = "hf-hub")]
pub(super) fn folder_of(model: &Path) -> Result<PathBuf> {
    crate::models::fetch(model)
}

/// Returns the folder of a model, which cannot be downloaded in this build.
#[cfg(not(feature = "hf-hub"))]
pub(super) fn folder_of(model: &Path) -> Result<PathBuf> {
    if model.is_dir() {
        return Ok(model.to_owned());
    }
    let problem = "it is not a folder, and downloading a model by name needs the feature `hf-hub`";
    Err(crate::Error::format(model.display(), problem))
}
