//! Replies to messages, through the model's chat template.

use super::reply::Cache;
use super::{Generator, Prompt, Reply, ReplySettings};
use crate::error::Result;
use crate::models::Message;

impl Generator {
    /// Returns the assistant's reply to a conversation. It needs the feature `chat`.
    ///
    /// A model without a chat template is an error, and so are messages that are longer than the
    /// [`context`](Self::context). For several turns, a [`Conversation`](super::Conversation) spares
    /// reading the earlier ones again.
    ///
    /// ```no_run
    /// use gemmnet::tasks::{Generator, Message};
    ///
    /// let generator = Generator::load("HuggingFaceTB/SmolLM2-135M-Instruct")?;
    /// println!("{}", generator.chat(&[Message::user("Hello")])?);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn chat(&self, messages: &[Message]) -> Result<String> {
        self.finish(self.start_chat(messages, &self.settings)?)
    }

    /// Returns the reply to each conversation. Up to 32 are decoded together.
    pub fn chat_all(&self, conversations: &[impl AsRef<[Message]>]) -> Result<Vec<String>> {
        let prompt = |messages| self.chat_prompt(messages, &self.settings);
        self.finish_all(conversations.iter().map(AsRef::as_ref).map(prompt))
    }

    /// Begins what [`chat`](Self::chat) does, with these settings in place of the generator's.
    /// [`stream`](Self::stream) or [`step`](Self::step) then writes the reply.
    pub fn start_chat(&self, messages: &[Message], settings: &ReplySettings) -> Result<Reply> {
        self.begin(self.chat_prompt(messages, settings)?, settings, Cache::default())
    }

    pub(super) fn chat_prompt(
        &self,
        messages: &[Message],
        settings: &ReplySettings,
    ) -> Result<Prompt> {
        let ids = self.own_tokenizer().chat_prompt_with(messages, &settings.variables)?;
        self.check_tokens(&ids)?;
        Ok(Prompt { ids, is_continued: false })
    }
}
