//! What a folder says of its model, be that a whole one or an adapter over a base.

use std::path::Path;

use super::adapter::Adapter;
use super::family::{Config, Names};
use super::files::folder::{self, ADAPTED_CONFIG, ADAPTER_CONFIG, CONFIG, Folder};
use super::files::side_files::SideFiles;
use super::registry::family_of;
use crate::error::{Error, Result};
use crate::io::StateDict;

/// A model's folders, in which no save changes anything for as long as this lives.
pub(super) struct Published {
    /// The folder of the whole model, or of the adapter's base.
    pub folder: Folder,
    pub adapter: Option<Adapter>,
}

impl Published {
    /// Opens a folder. If it holds an adapter, `base` overrules the base that the adapter names.
    pub fn open(path: &Path, base: Option<&Path>) -> Result<Self> {
        let folder = Folder::open(path);
        if !folder.file(ADAPTER_CONFIG).exists() {
            if base.is_some() {
                let problem = format!("`base` is for an adapter, and it has no {ADAPTER_CONFIG}");
                return Err(Error::format(path.display(), problem));
            }
            return Ok(Self { folder, adapter: None });
        }
        let holds_base = folder.has_weights();
        let adapter = Adapter::open(folder)?;
        let base = match base {
            Some(base) => base.to_owned(),
            None if holds_base => path.to_owned(),
            None => adapter.find_base()?,
        };
        let folder = Folder::open(&base);
        if !holds_base && folder.file(ADAPTER_CONFIG).exists() {
            let problem =
                "it is an adapter, and the base of another must be a whole model: merge it";
            return Err(Error::format(base.display(), problem));
        }
        Ok(Self { folder, adapter: Some(adapter) })
    }

    pub fn config(&self) -> Result<Config> {
        let mut config = Config::read(&self.folder.file(CONFIG))?;
        let Some(adapter) = &self.adapter else { return Ok(config) };
        let own = adapter.folder().file(ADAPTED_CONFIG);
        if own.exists() {
            return Config::read(&own);
        }
        adapter.describe_head(&*family_of(&config)?, &mut config)?;
        Ok(config)
    }

    /// Returns the side files, of which an adapter's own come before its base's.
    pub fn side_files(&self) -> Result<SideFiles> {
        let Some(adapter) = &self.adapter else { return SideFiles::read(&self.folder) };
        let own = SideFiles::read(adapter.folder())?;
        // Only gemmnet writes this file, and then the side files are all there.
        if adapter.folder().file(ADAPTED_CONFIG).exists() {
            return Ok(own);
        }
        Ok(own.over(SideFiles::read(&self.folder)?))
    }

    /// Refuses weights that are published only in another form.
    pub fn check_form(&self) -> Result<()> {
        folder::check_form(&self.folder.path(), |name| self.folder.file(name).exists())
    }

    /// Returns the tensors of the layers, without any adapters, under the names of their parameters.
    pub fn weights(&self, names: Names) -> Result<StateDict> {
        let weights = names.for_params(StateDict::read(self.folder.path())?)?;
        match &self.adapter {
            Some(adapter) => Ok(weights.overlaid(adapter.whole_tensors(names)?)),
            None => Ok(weights),
        }
    }
}
