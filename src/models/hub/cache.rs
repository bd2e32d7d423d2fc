//! One model's part of the cache, in the layout of Python's `huggingface_hub`.

use std::fs;
use std::path::{Path, PathBuf};

use super::download::check_file;
use super::environment;
use crate::error::{Error, Result};
use crate::models::family::Head;
use crate::models::files::config::Config;
use crate::models::files::folder::{
    self, ADAPTED_CONFIG, ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, Folder, INDEX, WEIGHTS,
};
use crate::models::files::module_list;
use crate::models::files::side_files::{
    self, ADDED_TOKENS, BYTE_PAIRS, EMBEDDER_CONFIG, GENERATION_CONFIG, MAX_BYTES, MODULES,
    PLAIN_VOCABULARY, PREPROCESSOR_CONFIG, SENTENCE_CONFIG, SPECIAL_TOKENS, SideFiles, TOKENIZER,
    TOKENIZER_CONFIG, WORD_PIECES,
};
use crate::models::registry::family_of;

/// A commit becomes part of a URL and of a path.
pub(super) fn is_commit(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit())
}

/// Tells whether a revision is the whole name of a commit, and so never stands for another.
pub(super) fn is_pinned(revision: &str) -> bool {
    revision.len() == 40 && is_commit(revision)
}

pub(super) struct Cache {
    folder: PathBuf,
    /// The branch, tag or commit that is wanted.
    revision: String,
}

impl Cache {
    pub fn of(model: &str, revision: &str) -> Result<Self> {
        let name = format!("models--{}", model.replace('/', "--"));
        Ok(Self { folder: environment::cache_folder()?.join(name), revision: revision.to_owned() })
    }

    pub fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    /// Returns where a file lies until all of it has come.
    pub fn partial(&self, commit: &str, file: &str) -> PathBuf {
        self.folder.join("blobs").join(format!("{commit}-{}.incomplete", file.replace('/', "-")))
    }

    /// Records the commit that the revision stands for.
    pub fn set_latest(&self, commit: &str) -> Result<()> {
        // A cache that is up to date is not written to, so it may be read-only.
        if self.latest().as_deref() == Some(commit) {
            return Ok(());
        }
        folder::write_text(&self.reference(), commit)
    }

    /// Records that a commit has no such file, so that it is not missed offline.
    pub fn mark_absent(&self, commit: &str, file: &str) {
        let marker = self.absence_marker(commit, file);
        // A read-only cache does without.
        if !marker.exists() && marker.parent().is_some_and(|own| folder::create(own).is_ok()) {
            let _ = fs::write(marker, "");
        }
    }

    /// Returns the folder of the commit that the revision last stood for, or why that cannot be used.
    ///
    /// Python downloads only the files that one call needs. So a file that would change the model's
    /// results must be there, or be known not to exist.
    pub fn whole_snapshot(&self) -> Result<PathBuf> {
        let commit = self.latest().ok_or_else(|| Error::invalid("it is not in the cache"))?;
        let snapshot = self.snapshot(&commit);
        let lacks = |file: &str| Error::invalid(format!("the cache lacks {file}"));
        let require = |file: &str| check_file(file, &snapshot.join(file)).map_err(|_| lacks(file));
        if snapshot.join(ADAPTER_CONFIG).exists() && !Folder::open(&snapshot).has_weights() {
            // Any side file of an adapter's overrules its base's.
            let optional = side_files::names().chain([ADAPTED_CONFIG]);
            let has_vocabulary = snapshot.join(TOKENIZER).exists();
            let needed = optional
                .filter(|file| !(has_vocabulary && PLAIN_VOCABULARY.contains(file)))
                .filter(|file| !self.is_absent(&commit, file));
            [ADAPTER_CONFIG, ADAPTER_WEIGHTS].into_iter().chain(needed).try_for_each(require)?;
            return Ok(snapshot);
        }
        require(CONFIG)?;
        if snapshot.join(WEIGHTS).exists() || !snapshot.join(INDEX).exists() {
            require(WEIGHTS)?;
        } else {
            folder::shard_names(&snapshot)?.iter().try_for_each(|shard| require(shard))?;
        }
        let config = Config::of_folder(&snapshot)?;
        let family = family_of(&config)?;
        let head = family.read_head(&config)?.kind;
        let matters = |file: &str| match family.max_tokens() {
            Some(_) => matters_for_text(file, head, &snapshot),
            // timm, whose models have no type, keeps all settings in the configuration.
            None => file == PREPROCESSOR_CONFIG && config.has("model_type"),
        };
        let files = SideFiles::gather(&snapshot, |file| {
            let text = folder::read_if_present(&snapshot.join(file), MAX_BYTES)?;
            if text.is_none() && matters(file) && !self.is_absent(&commit, file) {
                return Err(lacks(&format!("{file}, which the model may have")));
            }
            Ok(text)
        })?;
        let modules = module_list::weight_files(files.module_list());
        modules
            .iter()
            .filter(|file| !self.is_absent(&commit, file))
            .try_for_each(|file| require(file))?;
        Ok(snapshot)
    }

    fn latest(&self) -> Option<String> {
        if is_pinned(&self.revision) {
            return Some(self.revision.to_ascii_lowercase());
        }
        let commit = fs::read_to_string(self.reference()).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    /// Returns the file that holds the commit of the revision.
    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(&self.revision)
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
fn matters_for_text(file: &str, head: Head, snapshot: &Path) -> bool {
    let has = |file: &str| snapshot.join(file).exists();
    let has_plain_vocabulary = !has(TOKENIZER) && (has(WORD_PIECES) || has(BYTE_PAIRS));
    match file {
        MODULES => matches!(head, Head::Features | Head::MaskedWord),
        GENERATION_CONFIG => head == Head::NextToken,
        SENTENCE_CONFIG | EMBEDDER_CONFIG => has(MODULES),
        TOKENIZER_CONFIG => has(TOKENIZER) || has_plain_vocabulary,
        TOKENIZER | SPECIAL_TOKENS | ADDED_TOKENS => has_plain_vocabulary,
        // Only the settings of modules lie in subfolders.
        _ => file.contains('/'),
    }
}
