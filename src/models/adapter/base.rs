//! How an adapter's folder names the model that it goes on.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::models::files::config::Config;

const NAME: &str = "base_model_name_or_path";
const REVISION: &str = "revision";

/// Returns the folder of an adapter's base, which it downloads if need be.
pub(super) fn find(config: &Config, adapter_folder: &Path) -> Result<PathBuf> {
    let lost = |problem: &str| {
        config.wrong(format_args!("`{NAME}` {problem}: give its folder to `Loader::base`"))
    };
    let name = config.get::<String>(NAME)?.filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| lost("does not name the base model"))?;
    let folders = [PathBuf::from(&name), adapter_folder.join(&name)];
    if let Some(folder) = folders.into_iter().find(|folder| folder.is_dir()) {
        return Ok(folder);
    }
    if name.starts_with(['/', '.']) {
        return Err(lost(&format!("is {name:?}, which does not exist")));
    }
    #[cfg(feature = "hf-hub")]
    {
        let revision: Option<String> = config.get(REVISION)?;
        crate::models::fetch_revision(&name, revision.as_deref().unwrap_or("main"))
    }
    #[cfg(not(feature = "hf-hub"))]
    Err(lost(&format!("is {name:?}, and downloading that needs the feature `hf-hub`")))
}

/// Names a base. One in the Hub's cache gets its name and commit there, which any machine can find.
pub(super) fn describe(folder: &Path, config: &mut Config) {
    let mut parts = folder.iter().rev().map(|part| part.to_str().unwrap_or_default());
    if let (Some(commit), Some("snapshots"), Some(model)) =
        (parts.next(), parts.next(), parts.next())
        && let Some(model) = model.strip_prefix("models--")
    {
        config.set(NAME, model.replacen("--", "/", 1));
        config.set(REVISION, commit);
    } else {
        config.set(NAME, folder.to_string_lossy());
    }
}
