//! Replacing all of a folder's model in one step, however many files it has.
//!
//! The new files are first written whole into a hidden subfolder. The step is the removal of the old
//! `config.json`: from then on a [`Folder`] reads that subfolder, and other programs see no model,
//! until every file is in its place and the new `config.json` has come last. An adapter's folder has
//! no such file, so there the step is that the subfolder gets its name.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::folder::{
    self, ADAPTED_CONFIG, ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, Folder, INDEX, READY, WEIGHTS,
};
use super::module_list;
use super::side_files::{self, SideFiles};
use crate::error::{Error, Result};
use crate::io::write_atomically;

/// Files are written here. The subfolder becomes [`READY`] when all are there.
const STAGING: &str = ".gemmnet-saving";
/// A network, or an adapter, is saved as some of these files.
const OF_NETWORK: [&str; 6] =
    [CONFIG, WEIGHTS, INDEX, ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADAPTED_CONFIG];
/// Other programs see a model in a folder that has one of these files.
const MARKERS: [&str; 2] = [CONFIG, ADAPTER_CONFIG];

/// A model that is being written. The folder keeps its old one unless this is committed.
pub(crate) struct Replacement {
    /// The folder as it is, which nobody else reads or writes meanwhile.
    pub old: Folder,
    path: PathBuf,
    staging: PathBuf,
}

impl Replacement {
    /// Makes the folder if need be, and clears up after any save that was cut short.
    pub fn begin(path: &Path) -> Result<Self> {
        folder::create(path)?;
        let replacement = Self {
            old: Folder::open_alone(path),
            path: path.to_owned(),
            staging: path.join(STAGING),
        };
        remove_all(&replacement.staging)?;
        if folder::is_half_replaced(path) {
            replacement.publish()?;
        }
        remove_all(&path.join(READY))?;
        folder::create(&replacement.staging)?;
        Ok(replacement)
    }

    /// Returns the path at which to write a file of the new model.
    pub fn new_file(&self, name: &str) -> PathBuf {
        self.staging.join(name)
    }

    pub fn write_side_files(&self, files: &SideFiles) -> Result<()> {
        files.iter().try_for_each(|(name, text)| folder::write_text(&self.new_file(name), text))
    }

    /// Makes the old model's configuration and weights those of the new one too.
    #[cfg(feature = "tokenizers")]
    pub fn keep_network(&self) -> Result<()> {
        let mut names = Vec::from(OF_NETWORK.map(str::to_owned));
        names.extend(folder::shard_names(&self.path)?);
        names.extend(module_list::weight_files(&module_list_in(&self.path)));
        names.iter().try_for_each(|name| self.keep(name))
    }

    /// Makes a file of the old model, if it has one of this name, a file of the new one too.
    #[cfg(feature = "tokenizers")]
    fn keep(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        match fs::canonicalize(&path) {
            Ok(file) => link(&file, &self.new_file(name)),
            Err(cause) => ignore_absence(&path, Err(cause)),
        }
    }

    /// Puts the new files in place of all of the old model's.
    pub fn commit(self) -> Result<()> {
        for name in model_files(&self.staging)? {
            self.prepare_to_replace(&name)?;
        }
        rename(&self.staging, &self.path.join(READY))?;
        sync(&self.path);
        self.publish()
    }

    /// Gives a new file the permissions of the old one, and refuses what could not be removed.
    fn prepare_to_replace(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        match fs::symlink_metadata(&path) {
            Ok(old) if old.is_dir() => Err(Error::io(&path, ErrorKind::IsADirectory.into())),
            Ok(old) if old.is_file() => {
                ignore_absence(&path, fs::set_permissions(self.new_file(name), old.permissions()))
            }
            _ => Ok(()),
        }
    }

    /// Links the files that are ready into the folder. If it is cut short, it can run again.
    fn publish(&self) -> Result<()> {
        let ready = self.path.join(READY);
        let names = model_files(&ready)?;
        MARKERS.iter().try_for_each(|name| self.remove(name))?;
        sync(&self.path);
        // The old shards and modules go before the files that list them. A damaged list names none.
        let shards = folder::shard_names(&self.path).unwrap_or_default();
        for name in shards.iter().chain(&module_files(&self.path)) {
            self.remove(name)?;
        }
        for name in names.iter().filter(|name| !MARKERS.contains(&name.as_str())) {
            self.remove(name)?;
            link_if_present(&ready.join(name), &self.path.join(name))?;
        }
        sync(&self.path);
        for name in MARKERS {
            link_if_present(&ready.join(name), &self.path.join(name))?;
        }
        sync(&self.path);
        // What is ready is always whole, so it loses that name before it loses a file.
        rename(&ready, &self.staging)?;
        remove_all(&self.staging)
    }

    /// Removes a file, or a link to one, and never what a link leads to.
    fn remove(&self, name: &str) -> Result<()> {
        let subfolder = name.split_once('/').map(|(subfolder, _)| self.path.join(subfolder));
        let link = subfolder.clone().filter(|subfolder| subfolder.is_symlink());
        let path = link.unwrap_or_else(|| self.path.join(name));
        ignore_absence(&path, fs::remove_file(&path))?;
        if let Some(subfolder) = subfolder {
            // This fails, as it should, if the subfolder holds anything else.
            let _ = fs::remove_dir(subfolder);
        }
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        // The next save clears away whatever stays.
        let _ = fs::remove_dir_all(&self.staging);
    }
}

/// Returns the name of every file that the model in `new` has, or that it must not be left beside.
fn model_files(new: &Path) -> Result<Vec<String>> {
    let mut names = Vec::from(OF_NETWORK.map(str::to_owned));
    names.push(side_files::POOLING.to_owned());
    names.extend(folder::shard_names(new)?);
    names.extend(side_files::names().map(str::to_owned));
    names.extend(module_files(new));
    Ok(names)
}

/// Returns the files in subfolders that the model in a folder has for sentence-transformers' modules.
fn module_files(model: &Path) -> Vec<String> {
    let list = module_list_in(model);
    [module_list::config_files(&list), module_list::weight_files(&list)].concat()
}

fn module_list_in(model: &Path) -> String {
    folder::read_text(&model.join(side_files::MODULES), side_files::MAX_BYTES).unwrap_or_default()
}

/// Gives a file a second name, or copies it where the file system has no links.
fn link(file: &Path, to: &Path) -> Result<()> {
    folder::create(to.parent().expect("it lies in a folder"))?;
    if fs::hard_link(file, to).is_ok() {
        return Ok(());
    }
    write_atomically(to, |copy| io::copy(&mut File::open(file)?, copy).map(drop))
}

fn link_if_present(file: &Path, to: &Path) -> Result<()> {
    if file.exists() { link(file, to) } else { Ok(()) }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|cause| Error::io(to, cause))
}

fn remove_all(folder: &Path) -> Result<()> {
    ignore_absence(folder, fs::remove_dir_all(folder))
}

fn ignore_absence(path: &Path, result: io::Result<()>) -> Result<()> {
    match result {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io(path, cause)),
        _ => Ok(()),
    }
}

/// Keeps the order of a folder's changes through a power cut, on the systems that can sync one.
fn sync(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}
