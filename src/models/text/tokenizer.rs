//! From text to tokens and back, as a model's files say.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use tokenizers::{Encoding, PostProcessor, TruncationParams, truncate_encodings};

use super::backend::Backend;
use super::excerpt::Text;
use super::prompt::ids_of;
use super::tokens::{Row, Tokens};
use super::windows::TextWindows;
use crate::error::{Error, Result};
use crate::models::family::transformers;
use crate::models::files::config::{self, Config};
use crate::models::files::replacement::Replacement;
use crate::models::files::side_files::{EMBEDDER_CONFIG, SENTENCE_CONFIG, SideFiles};
use crate::models::length;
use crate::models::modules;
use crate::models::published::Published;
use crate::models::registry::{self, family_of};
use crate::network::Network;

/// A published model's tokenizer, with its length and any default prompt. It needs the feature
/// `tokenizers`.
///
/// ```no_run
/// use gemmnet::models::{Loader, Tokenizer};
///
/// let net = Loader::new("all-MiniLM-L6-v2").embedding().load()?;
/// let tokens = Tokenizer::of(&net)?.encode(&["A cat sat.", "It rained."])?;
/// let embeddings = tokens.predict(&net)?;
/// println!("cosine: {}", embeddings.row(0).dot(&embeddings.row(1)));
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone)]
pub struct Tokenizer {
    pub(super) backend: Backend,
    /// This goes before each text.
    prompt: String,
    max_tokens: usize,
    end_of_text: Option<usize>,
    /// The files that it was read from.
    pub(super) files: SideFiles,
    /// The length that those files give.
    saved_max_tokens: usize,
    /// The most tokens that the model itself takes, whatever its files cut texts to.
    pub(crate) positions: usize,
    #[cfg(feature = "chat")]
    pub(super) template: std::sync::OnceLock<super::chat::Template>,
}

impl Tokenizer {
    /// Returns the tokenizer that a network carries, from the folder that it was first loaded from.
    /// A network that includes just one published model has that model's tokenizer.
    pub fn of(network: &Network) -> Result<Self> {
        match network.subnetworks_with(config::ATTACHMENT).collect::<Vec<_>>()[..] {
            [name] => Self::of_subnetwork(network, name),
            _ => Self::new(&Config::of_network(network)?, SideFiles::of_network(network)?),
        }
    }

    /// Returns the tokenizer of the published model that a network includes under this name.
    pub fn of_subnetwork(network: &Network, name: &str) -> Result<Self> {
        let config = Config::of_subnetwork(network, name)?;
        Self::new(&config, SideFiles::of_attachments(|key| network.attachment_of(name, key))?)
    }

    /// Reads the tokenizer of the model in a folder: `tokenizer.json` or a plain vocabulary, with the
    /// settings that transformers and sentence-transformers apply to it.
    ///
    /// | file | settings |
    /// |---|---|
    /// | `tokenizer.json`, or else `vocab.txt`, or `vocab.json` and `merges.txt` | the vocabulary |
    /// | `tokenizer_config.json` | `model_max_length`, `truncation_side`, `do_lower_case`, `strip_accents`, `tokenize_chinese_chars`, `add_prefix_space`, `split_special_tokens`, `model_input_names`, and the special and added tokens |
    /// | `special_tokens_map.json`, `added_tokens.json` | the special and added tokens of older models |
    /// | `sentence_bert_config.json` | `max_seq_length`, `do_lower_case` and `tokenizer_args`, which overrule the tokenizer's own |
    /// | `config_sentence_transformers.json` | the prompt that `default_prompt_name` names |
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let model = Published::open(folder.as_ref(), None)?;
        Self::new(&model.config()?, model.side_files()?)
    }

    pub(in crate::models) fn new(config: &Config, files: SideFiles) -> Result<Self> {
        let family = family_of(config)?;
        let positions = registry::max_tokens(&*family, config)?;
        let max_tokens = length::read(&files, positions)?;
        Ok(Self {
            backend: Backend::new(config, &files, family.takes_token_types())?,
            prompt: default_prompt(&files.config(EMBEDDER_CONFIG)?)?,
            max_tokens,
            end_of_text: transformers::end_tokens(config, &files)?.first().copied(),
            files,
            saved_max_tokens: max_tokens,
            positions,
            #[cfg(feature = "chat")]
            template: Default::default(),
        })
    }

    /// Cuts texts to so many tokens, special ones included, if that is below the model's own length.
    /// [`Loader::max_tokens`](crate::models::Loader::max_tokens) gives the model itself that length.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: self.max_tokens.min(count), ..self }
    }

    /// Turns texts into a network's inputs. A text that is too long is cut, at its end unless the model
    /// says otherwise, and [`Tokens::notice`] says so.
    pub fn encode(&self, texts: &[impl AsRef<str>]) -> Result<Tokens> {
        self.encode_after(&self.prompt, texts)
    }

    /// Encodes texts after the model's prompt of this name, in place of its default one. Every model
    /// has the prompts `query` and `document`, which are empty unless its files give them.
    pub fn encode_as(&self, prompt_name: &str, texts: &[impl AsRef<str>]) -> Result<Tokens> {
        let settings = self.files.config(EMBEDDER_CONFIG)?;
        let prompts = prompts(&settings)?;
        let unknown = || Error::unknown_name("prompt", prompt_name, prompts.keys());
        let prompt = prompts.get(prompt_name).ok_or_else(unknown)?;
        // The network leaves a fixed number of tokens out of its pooling.
        if !modules::includes_prompt(&self.files)?
            && self.prompt_length(prompt)? != self.default_prompt_length()?
        {
            return Err(settings.wrong(format_args!(
                "with `include_prompt` false, gemmnet implements only the default prompt: make \
                 `default_prompt_name` {prompt_name:?}"
            )));
        }
        self.encode_after(prompt, texts)
    }

    /// Turns pairs, such as a query and a passage, into one input each. Of a pair that is too long,
    /// the longer text is cut first.
    pub fn encode_pairs(&self, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Tokens> {
        let rows = pairs
            .iter()
            .map(|(first, second)| self.row(&self.prompt, first.as_ref(), Some(second.as_ref())));
        Tokens::new(
            &rows.collect::<Result<Vec<_>>>()?,
            self.backend.gives_token_types,
            self.max_tokens,
        )
    }

    /// Returns all tokens of a text and no special ones, as a prompt needs.
    pub fn ids(&self, text: &str) -> Result<Vec<usize>> {
        Ok(ids_of(&self.backend.split(text)?))
    }

    /// Returns the text of some tokens. Special and unknown ones are left out. For tokens that
    /// come one at a time, there is [`stream`](Self::stream).
    pub fn decode(&self, ids: &[usize]) -> Result<String> {
        let ids: Vec<_> = ids.iter().filter_map(|&id| u32::try_from(id).ok()).collect();
        self.backend.tokenizer.decode(&ids, true).map_err(Error::Other)
    }

    /// Returns the token with which a language model ends a text.
    pub fn end_of_text(&self) -> Option<usize> {
        self.end_of_text
    }

    /// Returns the most tokens that a text is given.
    pub fn limit(&self) -> usize {
        self.max_tokens
    }

    /// Puts the tokenizer, with its length and its prompt, in place of a folder's own, in one atomic
    /// step. [`models::save`](crate::models::save) writes the one that a network carries.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let replacement = Replacement::begin(folder.as_ref())?;
        let old_files = SideFiles::read(&replacement.old)?;
        let mut files = old_files.clone();
        files.adopt_tokenizer(&self.files)?;
        if self.max_tokens != self.saved_max_tokens {
            self.check_length(false)?;
            length::write(&mut files, self.max_tokens)?;
        }
        if files == old_files {
            return Ok(());
        }
        replacement.write_side_files(&files)?;
        replacement.keep_network()?;
        replacement.commit()
    }

    /// Splits texts into words, and covers each text whole with inputs of the model's length.
    pub(crate) fn encode_words(&self, texts: &[impl AsRef<str>]) -> Result<TextWindows> {
        self.check_length(false)?;
        TextWindows::new(&self.backend, texts, self.max_tokens)
    }

    /// Returns how many tokens at the start of each text sentence-transformers counts as the prompt.
    pub(in crate::models) fn default_prompt_length(&self) -> Result<usize> {
        self.prompt_length(&self.prompt)
    }

    fn encode_after(&self, prompt: &str, texts: &[impl AsRef<str>]) -> Result<Tokens> {
        let rows = texts.iter().map(|text| self.row(prompt, text.as_ref(), None));
        Tokens::new(&rows.collect::<Result<Vec<_>>>()?, false, self.max_tokens)
    }

    fn prompt_length(&self, prompt: &str) -> Result<usize> {
        if prompt.is_empty() {
            return Ok(0);
        }
        let ids = self.row(prompt, "", None)?.ids;
        let added = self.backend.tokenizer.get_added_tokens_decoder();
        let ends_specially =
            ids.last().and_then(|id| added.get(id)).is_some_and(|last| last.special);
        Ok(ids.len() - usize::from(ends_specially))
    }

    fn special_tokens(&self, is_pair: bool) -> usize {
        let processor = self.backend.tokenizer.get_post_processor();
        processor.map_or(0, |processor| processor.added_tokens(is_pair))
    }

    /// Refuses a length that leaves no room for a token of each text.
    fn check_length(&self, is_pair: bool) -> Result<()> {
        let least = self.special_tokens(is_pair) + 1 + usize::from(is_pair);
        if self.max_tokens < least {
            return Err(Error::setting("max_tokens", format!("at least {least}"), self.max_tokens));
        }
        Ok(())
    }

    fn row(&self, prompt: &str, first: &str, second: Option<&str>) -> Result<Row> {
        self.check_length(second.is_some())?;
        let backend = &self.backend;
        let room = self.max_tokens - self.special_tokens(second.is_some());
        let first_text = Text { prompt, body: first };
        let second_text = second.map(|body| Text { prompt: "", body });

        // One token more than there is room for shows that a text is too long.
        let first = backend.excerpt(first_text, room + 1)?;
        let mut second = second_text.map(|text| backend.excerpt(text, room + 1)).transpose()?;
        let second_length = second.as_ref().map_or(0, Encoding::len);
        let is_cut = first.len() + second_length > room;

        // Two texts that are both too long share the room, and the longer one gets any odd token.
        if let Some(second_text) = second_text
            && first.len().min(second_length) > room
            && room % 2 == 1
            && backend.has_more_tokens(first_text, second_text)?
        {
            second = second.map(|tokens| backend.cut(tokens, room));
        }
        let cutting = TruncationParams {
            max_length: room,
            direction: backend.cut_side,
            ..TruncationParams::default()
        };
        let (mut first, mut second) =
            truncate_encodings(first, second, &cutting).map_err(Error::Other)?;
        // The library would otherwise pair every piece cut from one text with every one of the other.
        second.iter_mut().chain([&mut first]).for_each(|text| text.set_overflowing(Vec::new()));
        let joined = backend.tokenizer.post_process(first, second, true).map_err(Error::Other)?;
        Ok(Row { ids: joined.get_ids().to_vec(), types: joined.get_type_ids().to_vec(), is_cut })
    }
}

/// Takes from a network the prompts and settings that only sentence-transformers applies to its texts.
/// Its length stays, in the place where transformers finds it.
pub(crate) fn read_texts_as_transformers_does(network: &mut Network) -> Result<()> {
    let config = Config::of_network(network)?;
    let mut files = SideFiles::of_network(network)?;
    let max_tokens = length::read(&files, registry::max_tokens(&*family_of(&config)?, &config)?)?;
    files.remove(SENTENCE_CONFIG);
    files.remove(EMBEDDER_CONFIG);
    length::write(&mut files, max_tokens)?;
    files.attach_to(network);
    Ok(())
}

/// Returns the text that sentence-transformers puts before each input, which is usually empty.
fn default_prompt(settings: &Config) -> Result<String> {
    let Some(name) = settings.get::<String>("default_prompt_name")? else {
        return Ok(String::new());
    };
    prompts(settings)?.remove(&name).ok_or_else(|| {
        settings.wrong(format_args!("`default_prompt_name` is {name:?}, which `prompts` lacks"))
    })
}

/// Returns the text of each prompt, by its name.
fn prompts(settings: &Config) -> Result<BTreeMap<String, String>> {
    let given = settings.section("prompts")?;
    let names = given.keys().chain(["query", "document"]);
    names.map(|name| Ok((name.to_owned(), given.get(name)?.unwrap_or_default()))).collect()
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").field("max_tokens", &self.max_tokens).finish_non_exhaustive()
    }
}
