//! One model's part of the cache, in the layout of Python's `huggingface_hub`.

use std::fs;
use std::path::{Path, PathBuf};

use super::download::check_file;
use super::environment;
use crate::error::{Error, Result};
use crate::models::family::{Task, family_of};
use crate::models::files::config::Config;
use crate::models::files::folder::{self, CONFIG, WEIGHTS};
use crate::models::files::side_files::{
    ADDED_TOKENS, BYTE_PAIRS, EMBEDDER_CONFIG, GENERATION_CONFIG, MAX_BYTES, MODULES,
    SENTENCE_CONFIG, SPECIAL_TOKENS, SideFiles, TOKENIZER, TOKENIZER_CONFIG, WORD_PIECES,
};

/// A commit becomes part of a URL and of a path.
pub(super) fn is_commit(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit())
}

pub(super) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn of(model: &str) -> Result<Self> {
        let name = format!("models--{}", model.replace('/', "--"));
        Ok(Self { folder: environment::cache_folder()?.join(name) })
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Returns where a file lies until all of it has come.
    pub fn partial(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join("blobs").join(format!("{commit}-{}.incomplete", file.replace('/', "-")))
    }

    /// Records the commit that `main` stands for.
    pub fn set_latest(&self, commit: &str) -> Result<()> {
        // A cache that is up to date is not written to, so it may be read-only.
        if self.latest().as_deref() == Some(commit) {
            return Ok(());
        }
        folder::write_text(&self.folder.join("refs/main"), commit)
    }

    /// Records that a commit has no such file, so that it is not missed offline.
    pub fn mark_absent(&self, commit: &str, file: &str) {
        let marker = self.absence_marker(commit, file);
        // A read-only cache does without.
        if !marker.exists() && marker.parent().is_some_and(|own| folder::create(own).is_ok()) {
            let _ = fs::write(marker, "");
        }
    }

    /// Returns the folder of the commit that was last downloaded, or why that cannot be used.
    ///
    /// Python downloads only the files that one call needs. So a file that would change the model's
    /// results must be there, or be known not to exist.
    pub fn whole_snapshot(&self) -> Result<PathBuf> {
        let commit = self.latest().ok_or_else(|| Error::invalid("it is not in the cache"))?;
        let snapshot = self.snapshot(&commit);
        let lacks = |file: &str| Error::invalid(format!("the cache lacks {file}"));
        for file in [CONFIG, WEIGHTS] {
            check_file(file, &snapshot.join(file)).map_err(|_| lacks(file))?;
        }
        let config = Config::of_folder(&snapshot)?;
        let family = family_of(&config)?;
        if family.positions(&config).is_err() {
            // All settings of a model of pictures are in its configuration.
            return Ok(snapshot);
        }
        let task = family.task(&config)?;
        SideFiles::gather(&snapshot, |file| {
            let text = folder::read_if_present(&snapshot.join(file), MAX_BYTES)?;
            if text.is_none() && matters(file, task, &snapshot) && !self.is_absent(&commit, file) {
                return Err(lacks(&format!("{file}, which the model may have")));
            }
            Ok(text)
        })?;
        Ok(snapshot)
    }

    fn latest(&self) -> Option<String> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    fn absence_marker(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join(".no_exist").join(commit).join(file)
    }

    /// Tells whether a marker, or Python's list of a commit's files, shows that it has no such file.
    fn is_absent(&self, commit: &str, file: &str) -> bool {
        let tree =
            || Config::read(&self.folder.join(format!("trees/{commit}.json")))?.section("files");
        self.absence_marker(commit, file).exists()
            || tree().is_ok_and(|files| files.has(CONFIG) && !files.has(file))
    }
}

/// Tells whether a model of text would give other results, and no error, without one of its files.
fn matters(file: &str, task: Task, snapshot: &Path) -> bool {
    let has = |file: &str| snapshot.join(file).exists();
    let has_plain_vocabulary = !has(TOKENIZER) && (has(WORD_PIECES) || has(BYTE_PAIRS));
    match file {
        MODULES => task == Task::Features,
        GENERATION_CONFIG => task == Task::NextToken,
        SENTENCE_CONFIG | EMBEDDER_CONFIG => has(MODULES),
        TOKENIZER_CONFIG => has(TOKENIZER) || has_plain_vocabulary,
        TOKENIZER | SPECIAL_TOKENS | ADDED_TOKENS => has_plain_vocabulary,
        // The settings of the pooling are the only file in a subfolder.
        _ => file.contains('/'),
    }
}
