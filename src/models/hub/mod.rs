//! Downloads from the Hugging Face Hub, into the cache that its own clients use.
//!
//! The `hf-hub` crate is not used: its small client ignores the system's certificates, and so fails
//! behind a company's proxy, and its large one brings about 150 more crates.

mod cache;
mod client;
mod download;
mod environment;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::models::files::config::Config;
use crate::models::files::folder::{
    self, ADAPTED_CONFIG, ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, INDEX, WEIGHTS,
};
use crate::models::files::module_list;
use crate::models::files::side_files::{MAX_BYTES, SideFiles};
use crate::models::registry::family_of;
use cache::Cache;
use client::{Client, Failure};
use download::Download;

/// Returns the folder of a model such as `timm/resnet18.a1_in1k`, after downloading what the cache
/// lacks. It needs the feature `hf-hub`. A folder that exists is returned as it is.
///
/// The name stands for the branch `main`. `owner/model@revision` names another, as in
/// [`fetch_revision`].
///
/// A terminal shows a progress bar. A download that breaks off, or is silent for ten seconds, is tried
/// again from where it stopped. If the Hub cannot be reached, a model that is whole in the cache is
/// used. A model that [`load`](super::load) would refuse for its configuration is refused before its
/// weights are downloaded.
///
/// A download fails after four attempts in a row without progress, and a file gets its name in the
/// cache only once it is whole and of the right format. A cached model counts as whole if it has
/// every file that bears on its results, or a record that there is no such file. Otherwise the error
/// names the file, and one call with the Hub in reach completes the cache.
///
/// The token is that of `HF_TOKEN`, or the one that `hf auth login` saved. The variables `HF_HOME`,
/// `HF_HUB_CACHE`, `HF_HUB_OFFLINE`, `HF_ENDPOINT`, `HF_TOKEN_PATH`, `HF_HUB_DISABLE_IMPLICIT_TOKEN`,
/// `HF_HUB_ETAG_TIMEOUT` and `HF_HUB_DOWNLOAD_TIMEOUT` mean what they do in Python.
pub fn fetch(name_or_folder: impl AsRef<Path>) -> Result<PathBuf> {
    let given = name_or_folder.as_ref();
    if given.is_dir() {
        return Ok(given.to_owned());
    }
    let text = given.to_string_lossy();
    let (name, revision) = text.split_once('@').unwrap_or((&text, "main"));
    if !is_model_name(name) {
        let problem = "it is neither a folder nor a name such as `timm/resnet18.a1_in1k`";
        return Err(Error::format(given.display(), problem));
    }
    fetch_revision(name, revision)
}

/// Does what [`fetch`] does for a branch, a tag or a commit of a model. A commit that is given in
/// full and is whole in the cache needs no network. It needs the feature `hf-hub`.
pub fn fetch_revision(name: &str, revision: &str) -> Result<PathBuf> {
    if !is_model_name(name) {
        let expected = "a name such as `timm/resnet18.a1_in1k`";
        return Err(Error::setting("the model", expected, format_args!("{name:?}")));
    }
    if !revision.split('/').all(is_plain) {
        let expected = "a branch, a tag or a commit";
        return Err(Error::setting("the revision", expected, format_args!("{revision:?}")));
    }
    let repository = Repository { name, revision, cache: Cache::of(name, revision)? };
    let cached = repository.cache.whole_snapshot();
    if cached.is_ok() && cache::is_pinned(revision) {
        return cached;
    }
    if environment::is_offline() {
        return cached
            .map_err(|gap| repository.failed(format_args!("{gap}, and HF_HUB_OFFLINE is set")));
    }
    let client = Client::new(environment::listing_timeout());
    let latest = || repository.latest(&client);
    // Nobody should wait for further attempts while the cache has the model.
    let commit = if cached.is_ok() { latest() } else { client::with_retries(latest) };
    match commit {
        Ok(commit) => repository.download(&commit),
        Err(failure) => {
            cached.map_err(|gap| repository.failed(format_args!("{}; {gap}", failure.cause)))
        }
    }
}

fn is_model_name(name: &str) -> bool {
    name.split('/').count() <= 2 && name.split('/').all(is_plain)
}

/// A part of a name becomes part of a URL and of a path, so it is held to the Hub's own rules.
fn is_plain(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// A commit of a model, as the Hub describes it.
#[derive(Deserialize)]
struct Commit {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Commit {
    fn has(&self, file: &str) -> bool {
        self.siblings.iter().any(|sibling| sibling.rfilename == file)
    }
}

struct Repository<'a> {
    name: &'a str,
    revision: &'a str,
    cache: Cache,
}

impl Repository<'_> {
    /// Asks which commit the revision stands for.
    fn latest(&self, client: &Client) -> Result<Commit, Failure> {
        let revision = self.revision.replace('/', "%2F");
        let mut response =
            client.get(&format!("api/models/{}/revision/{revision}", self.name), 0)?;
        let json = response.body_mut().read_to_vec().map_err(Failure::passing)?;
        let commit = serde_json::from_slice::<Commit>(&json).ok();
        commit
            .filter(|commit| cache::is_commit(&commit.sha))
            .ok_or_else(|| Failure::lasting("the answer does not describe a model"))
    }

    fn download(&self, commit: &Commit) -> Result<PathBuf> {
        folder::check_form(Path::new(self.name), |file| commit.has(file))?;
        let is_sharded = !commit.has(WEIGHTS) && commit.has(INDEX);
        let is_adapter = !commit.has(WEIGHTS) && !is_sharded && commit.has(ADAPTER_CONFIG);
        let (config, weights) = match is_adapter {
            true => (ADAPTER_CONFIG, ADAPTER_WEIGHTS),
            false => (CONFIG, if is_sharded { INDEX } else { WEIGHTS }),
        };
        self.check_listed(commit, &[config, weights])?;
        let client = Client::new(environment::download_timeout());
        let download = |file: &str| self.file(&client, &commit.sha, file);
        let snapshot = self.cache.snapshot(&commit.sha);
        if !is_adapter {
            family_of(&Config::read(&download(CONFIG)?)?)?;
        }
        let files = SideFiles::gather(&snapshot, |file| {
            if !commit.has(file) {
                self.cache.mark_absent(&commit.sha, file);
                return Ok(None);
            }
            folder::read_text(&download(file)?, MAX_BYTES).map(Some)
        })?;
        download(weights)?;
        let download_if_listed = |file: &str| {
            if !commit.has(file) {
                self.cache.mark_absent(&commit.sha, file);
                return Ok(());
            }
            download(file).map(drop)
        };
        for file in module_list::weight_files(files.module_list()) {
            download_if_listed(&file)?;
        }
        if is_sharded {
            let shards = folder::shard_names(&snapshot)?;
            self.check_listed(commit, &shards)?;
            shards.iter().try_for_each(|shard| download(shard).map(drop))?;
        }
        if commit.has(ADAPTER_CONFIG) {
            [ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADAPTED_CONFIG]
                .into_iter()
                .try_for_each(download_if_listed)?;
        }
        self.cache.set_latest(&commit.sha)?;
        Ok(snapshot)
    }

    fn check_listed(&self, commit: &Commit, files: &[impl AsRef<str>]) -> Result<()> {
        match files.iter().map(AsRef::as_ref).find(|file| !commit.has(file)) {
            Some(file) => Err(self.failed(format_args!("it has no {file}"))),
            None => Ok(()),
        }
    }

    /// Returns the path of a file in the cache, after downloading it if it is absent or damaged.
    fn file(&self, client: &Client, commit: &str, name: &str) -> Result<PathBuf> {
        let target = self.cache.snapshot(commit).join(name);
        if download::check_file(name, &target).is_err() {
            let source = &format!("{}/resolve/{commit}/{name}", self.name);
            let partial = &self.cache.partial(commit, name);
            let download = Download { client, name, source, partial, target: &target };
            download
                .run()
                .map_err(|failure| self.failed(format_args!("{name}: {}", failure.cause)))?;
        }
        Ok(target)
    }

    fn failed(&self, cause: impl Display) -> Error {
        let cause = format!("cannot fetch it from {}: {cause}", environment::endpoint());
        let name = match self.revision {
            "main" => self.name.to_owned(),
            revision => format!("{}@{revision}", self.name),
        };
        Error::io(Path::new(&name), io::Error::other(cause))
    }
}
