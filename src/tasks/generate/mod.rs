//! Text from a language model.

#[cfg(feature = "chat")]
mod chat;
mod choice;
#[cfg(feature = "chat")]
mod conversation;
mod published;
mod reply;
mod settings;
mod step;
mod text;

use std::path::Path;

use ndarray::{Array2, Axis, aview1};

use super::ability::{self, Ability};
use super::runner::{Runner, task_methods};
use super::source::folder_of;
use crate::error::{Error, Result};
use crate::models::{Loader, Tokenizer};
use crate::network::{Network, Sequence};
#[cfg(feature = "chat")]
pub use conversation::Conversation;
use published::Published;
pub use reply::Reply;
use reply::{Beginning, Cache};
pub use settings::ReplySettings;

/// A network with this input reads the prompt with an encoder, and writes a text of its own.
const DECODER_INPUT: &str = "decoder_input_ids";

/// Continues prompts and replies in chats, as transformers' `generate` does.
///
/// It follows the model's `generation_config.json`, apart from what [`ReplySettings`] overrule. The
/// methods that take messages need the feature `chat`.
///
/// ```no_run
/// use gemmnet::tasks::{Generator, ReplySettings};
///
/// let settings = ReplySettings::new().temperature(0.7).max_tokens(100).stop_at("\n\n");
/// let generator = Generator::load("HuggingFaceTB/SmolLM2-135M-Instruct")?.settings(settings);
/// println!("{}", generator.generate("Once upon a time")?);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    pub(super) runner: Runner,
    published: Published,
    settings: ReplySettings,
}

/// The tokens that a reply follows, which have been checked.
struct Prompt {
    ids: Vec<usize>,
    /// Whether the reply goes on with the prompt's last sentence, and so may start with a space.
    is_continued: bool,
}

impl Generator {
    /// Reads a model from its folder or, with the feature `hf-hub`, by its name.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(Loader::new(folder_of(model.as_ref())?), model.as_ref())
    }

    fn load_with(loader: Loader, _model: &Path) -> Result<Self> {
        Self::new(loader.load()?)
    }

    /// Takes a language model that came from [`models::load`](crate::models::load), and may have been trained since. A
    /// setting of its `generation_config.json` that gemmnet does not implement is an error.
    pub fn new(network: Network) -> Result<Self> {
        let runner = Runner::new(network)?;
        runner.tokenizer_for(Ability::Generate)?;
        let has_encoder = runner.network.input_names().any(|name| name == DECODER_INPUT);
        let published = Published::read(&runner.network, has_encoder)?;
        Ok(Self { runner, published, settings: ReplySettings::new() })
    }

    /// Refuses the settings that [`new`](Self::new) would, for a decoder that is yet to be tuned.
    #[cfg(feature = "chat")]
    pub(super) fn check(network: &Network) -> Result<()> {
        Published::read(network, false).map(drop)
    }

    task_methods!();

    /// Sets how replies are written by the calls that take no settings of their own.
    pub fn settings(self, settings: ReplySettings) -> Self {
        Self { settings, ..self }
    }

    /// Returns the most tokens that a prompt may have. In a model without an encoder, the reply
    /// shares them.
    pub fn context(&self) -> usize {
        let tokenizer = self.own_tokenizer();
        if self.published.decoder_start.is_some() { tokenizer.limit() } else { tokenizer.positions }
    }

    /// Returns the text that follows a prompt, or an encoder-decoder's answer to it.
    ///
    /// The prompt gets the model's start token, if it has one, and no template. It may spell special
    /// tokens, so text from others belongs in a chat's messages. One that is longer than the
    /// [`context`](Self::context) is an error.
    pub fn generate(&self, prompt: &str) -> Result<String> {
        self.finish(self.start(prompt, &self.settings)?)
    }

    /// Returns what [`generate`](Self::generate) does for each prompt. Up to 32 are decoded together,
    /// and share each pass over the weights.
    pub fn generate_all(&self, prompts: &[impl AsRef<str>]) -> Result<Vec<String>> {
        self.finish_all(prompts.iter().map(|prompt| self.plain_prompt(prompt.as_ref())))
    }

    /// Begins what [`generate`](Self::generate) does, with these settings in place of the generator's.
    /// [`stream`](Self::stream) or [`step`](Self::step) then writes the reply.
    pub fn start(&self, prompt: &str, settings: &ReplySettings) -> Result<Reply> {
        self.begin(self.plain_prompt(prompt)?, settings, Cache::default())
    }

    fn own_tokenizer(&self) -> &Tokenizer {
        self.runner.tokenizer().expect("`new` has found one")
    }

    fn plain_prompt(&self, text: &str) -> Result<Prompt> {
        let mut ids = self.own_tokenizer().prompt_ids(text, self.context())?;
        if ids.is_empty() {
            let expected = "some text, as the model has no `bos_token_id`";
            let start = self.published.start_token;
            ids.push(start.ok_or_else(|| Error::shape("prompt", expected, "none"))?);
        }
        self.check_tokens(&ids)?;
        Ok(Prompt { ids, is_continued: true })
    }

    /// Refuses a token that the network lacks, before it can fail a step that others share.
    fn check_tokens(&self, ids: &[usize]) -> Result<()> {
        let vocabulary = ability::output_width(&self.runner.network);
        match ids.iter().find(|&&id| id >= vocabulary) {
            Some(id) => Err(Error::invalid(format!(
                "the prompt has the token {id}, but the model knows only {vocabulary} tokens"
            ))),
            None => Ok(()),
        }
    }

    /// Makes a reply that has yet to see its prompt, apart from what the cache holds of it.
    fn begin(&self, prompt: Prompt, settings: &ReplySettings, mut cache: Cache) -> Result<Reply> {
        let prompt_tokens = prompt.ids.len();
        let beginning = match self.published.decoder_start {
            Some(start) => Beginning {
                cache: Cache { sequence: self.encode(&prompt.ids)?, tokens: vec![start] },
                prompt_tokens,
                is_continued: false,
                positions: usize::MAX,
            },
            None => {
                cache.switch_to(prompt.ids, &self.runner.network);
                Beginning {
                    cache,
                    prompt_tokens,
                    is_continued: prompt.is_continued,
                    positions: self.context(),
                }
            }
        };
        Reply::new(beginning, &self.published, settings, self.own_tokenizer())
    }

    /// Runs the encoder.
    fn encode(&self, ids: &[usize]) -> Result<Sequence> {
        let ids = aview1(ids).insert_axis(Axis(0));
        let mask = Array2::<f32>::ones(ids.dim());
        self.runner.with_workspace(|workspace| {
            self.runner.network.start(workspace, &[("input_ids", &ids), ("attention_mask", &mask)])
        })
    }
}
