//! The files beside a model's weights that give its numbers their meaning: its tokenizer, its length,
//! its prompt and its pooling. A network carries them, and so does every file that it is saved in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config::Config;
use super::folder::{self, Folder};
use super::module_list;
use crate::error::Result;
use crate::network::Network;

pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const ADDED_TOKENS: &str = "added_tokens.json";
/// This is BERT's vocabulary in a folder that has no [`TOKENIZER`].
pub(crate) const WORD_PIECES: &str = "vocab.txt";
/// These two are GPT-2's vocabulary in a folder that has no [`TOKENIZER`].
pub(crate) const BYTE_PAIRS: &str = "vocab.json";
pub(crate) const MERGES: &str = "merges.txt";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
pub(crate) const PREPROCESSOR_CONFIG: &str = "preprocessor_config.json";
/// sentence-transformers says here how texts go into the body.
pub(crate) const SENTENCE_CONFIG: &str = "sentence_bert_config.json";
/// sentence-transformers keeps a model's prompts here, and the length of its vectors.
pub(crate) const EMBEDDER_CONFIG: &str = "config_sentence_transformers.json";
/// sentence-transformers lists the steps of a model here.
pub(crate) const MODULES: &str = "modules.json";
/// This is the usual place for the settings of the pooling, though [`MODULES`] may name another.
pub(crate) const POOLING: &str = "1_Pooling/config.json";

pub(crate) const PLAIN_VOCABULARY: [&str; 3] = [WORD_PIECES, BYTE_PAIRS, MERGES];
/// A tokenizer is saved as these files, and the first makes the plain vocabulary needless.
const OF_TOKENIZER: [&str; 9] = [
    TOKENIZER,
    TOKENIZER_CONFIG,
    SPECIAL_TOKENS,
    ADDED_TOKENS,
    WORD_PIECES,
    BYTE_PAIRS,
    MERGES,
    CHAT_TEMPLATE,
    SENTENCE_CONFIG,
];
const OF_NETWORK: [&str; 4] = [GENERATION_CONFIG, PREPROCESSOR_CONFIG, EMBEDDER_CONFIG, MODULES];
/// These keys of [`EMBEDDER_CONFIG`] belong to the tokenizer.
const PROMPT_KEYS: [&str; 2] = ["prompts", "default_prompt_name"];

/// The largest multilingual vocabularies take a quarter of this.
pub(crate) const MAX_BYTES: u64 = 128 << 20;
/// A network lists its side files under this key, a name on each line. The text of each is under the
/// key, a slash and its name.
const ATTACHMENT: &str = "side_files";

/// Iterates over all side files that have a fixed name.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    OF_TOKENIZER.into_iter().chain(OF_NETWORK)
}

/// The text of each side file of one model. None is interpreted until it is needed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SideFiles {
    /// The folder that errors name.
    origin: PathBuf,
    texts: BTreeMap<String, String>,
}

impl SideFiles {
    /// Asks `source` for each file that a model may have.
    pub fn gather(
        origin: &Path,
        mut source: impl FnMut(&str) -> Result<Option<String>>,
    ) -> Result<Self> {
        let mut files = Self { origin: origin.to_owned(), texts: BTreeMap::new() };
        for name in names() {
            if !(files.has(TOKENIZER) && PLAIN_VOCABULARY.contains(&name)) {
                files.texts.extend(source(name)?.map(|text| (name.to_owned(), text)));
            }
        }
        for name in module_list::config_files(files.module_list()) {
            files.texts.extend(source(&name)?.map(|text| (name, text)));
        }
        Ok(files)
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        Self::gather(&folder.path(), |name| folder::read_if_present(&folder.file(name), MAX_BYTES))
    }

    pub fn of_network(network: &Network) -> Result<Self> {
        Self::of_attachments(|key| network.attachments.get(key))
    }

    /// Gathers the files among the attachments that `attachment` finds by their keys.
    pub fn of_attachments<'a>(attachment: impl Fn(&str) -> Option<&'a String>) -> Result<Self> {
        let listing = attachment(ATTACHMENT).map_or("", String::as_str);
        Self::gather(Path::new(""), |name| {
            let text = attachment(&format!("{ATTACHMENT}/{name}"));
            Ok(text.filter(|_| listing.lines().any(|listed| listed == name)).cloned())
        })
    }

    pub fn attach_to(self, network: &mut Network) {
        let listing = self.texts.keys().map(|name| format!("{name}\n")).collect();
        network.attachments.insert(ATTACHMENT.to_owned(), listing);
        for (name, text) in self.texts {
            network.attachments.insert(format!("{ATTACHMENT}/{name}"), text);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.texts.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.texts.contains_key(name)
    }

    pub fn has_tokenizer(&self) -> bool {
        [TOKENIZER, WORD_PIECES, BYTE_PAIRS].iter().any(|name| self.has(name))
    }

    /// Returns the text of [`MODULES`], which is empty if there is no such file.
    pub fn module_list(&self) -> &str {
        self.texts.get(MODULES).map_or("", String::as_str)
    }

    /// Returns what errors call a file.
    pub fn path(&self, name: &str) -> PathBuf {
        self.origin.join(name)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let Some(text) = self.texts.get(name) else { return Ok(None) };
        folder::refuse_pointer(&self.path(name), text.as_bytes())?;
        Ok(Some(text))
    }

    /// Returns the settings in a file. One that is absent has none.
    pub fn config(&self, name: &str) -> Result<Config> {
        Config::parse(self.path(name).display(), self.text(name)?.unwrap_or("{}"))
    }

    /// Changes the settings in a file. If they stay the same, the file stays as it is, or absent.
    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut Config)) -> Result<()> {
        let before = self.config(name)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            self.insert(name, after.to_json());
        }
        Ok(())
    }

    pub fn insert(&mut self, name: &str, text: String) {
        self.texts.insert(name.to_owned(), text);
    }

    pub fn remove(&mut self, name: &str) {
        self.texts.remove(name);
    }

    /// Fills in the files that these lack from those of a base, whose tokenizer is never mixed with
    /// another. The weights of modules lie beside their list, so its folder becomes that of the result.
    pub fn over(self, mut base: Self) -> Self {
        if self.has_tokenizer() {
            base.texts.retain(|name, _| {
                name == SENTENCE_CONFIG || !OF_TOKENIZER.contains(&name.as_str())
            });
        }
        let origin =
            if base.has(MODULES) && !self.has(MODULES) { base.origin } else { self.origin };
        base.texts.extend(self.texts);
        Self { origin, texts: base.texts }
    }

    /// Takes everything that decides a text's tokens from other files, in place of its own.
    pub fn adopt_tokenizer(&mut self, other: &Self) -> Result<()> {
        self.texts.retain(|name, _| !OF_TOKENIZER.contains(&name.as_str()));
        for (name, text) in other.iter().filter(|(name, _)| OF_TOKENIZER.contains(name)) {
            self.insert(name, text.to_owned());
        }
        let prompts = other.config(EMBEDDER_CONFIG)?;
        self.edit(EMBEDDER_CONFIG, |own| own.copy_from(&prompts, &PROMPT_KEYS))
    }
}
