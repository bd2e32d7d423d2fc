//! sentence-transformers' `modules.json`, which lists a model's steps and the subfolder of each.

use std::path::{Component, Path};

use serde::Deserialize;

use super::folder::{CONFIG, WEIGHTS};

pub(crate) const LIBRARY: &str = "sentence_transformers.";

/// One entry of the list.
#[derive(Deserialize)]
pub(crate) struct ListedModule {
    path: String,
    #[serde(rename = "type")]
    pub class: String,
}

impl ListedModule {
    /// Returns the name of the class, unless the model brings its own code for it.
    pub fn kind(&self) -> Option<&str> {
        self.class.strip_prefix(LIBRARY)?.rsplit('.').next()
    }

    /// Returns the module's folder, if that lies directly in the model's and is not hidden.
    pub fn subfolder(&self) -> Option<&str> {
        match Vec::from_iter(Path::new(&self.path).components())[..] {
            [Component::Normal(name)] => name.to_str().filter(|name| !name.starts_with('.')),
            _ => None,
        }
    }

    /// Returns the name of the file with the module's settings.
    pub fn config_file(&self) -> Option<String> {
        Some(format!("{}/{CONFIG}", self.subfolder()?))
    }
}

/// Returns the files with the settings of the modules in a list. A damaged list names none.
pub(crate) fn config_files(list: &str) -> Vec<String> {
    files_of(list, &["Pooling", "Dense"], CONFIG)
}

/// Returns the files with the weights of the modules in a list. A damaged list names none.
pub(crate) fn weight_files(list: &str) -> Vec<String> {
    files_of(list, &["Dense"], WEIGHTS)
}

fn files_of(list: &str, kinds: &[&str], file: &str) -> Vec<String> {
    let mut modules: Vec<ListedModule> = serde_json::from_str(list).unwrap_or_default();
    modules.retain(|module| module.kind().is_some_and(|kind| kinds.contains(&kind)));
    modules.iter().filter_map(|module| Some(format!("{}/{file}", module.subfolder()?))).collect()
}
