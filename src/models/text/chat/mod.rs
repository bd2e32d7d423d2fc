//! From messages to tokens, through a model's chat template.

mod json;
mod marks;
mod python;
mod replies;
mod template;

use std::ops::Range;

use serde_json::{Map, Value};

use super::prompt::{ids_of, ids_within};
use super::{Message, Tokenizer};
use crate::error::{Error, Result};
use marks::Marks;
use template::Ending;
pub(super) use template::Template;

/// The tokens of a whole conversation, from [`Tokenizer::encode_chat`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatTokens {
    /// All tokens, those of the template included.
    pub ids: Vec<usize>,
    /// For each of the assistant's messages, the places of its text and of the special token that
    /// ends its turn.
    pub replies: Vec<Range<usize>>,
}

impl Tokenizer {
    /// Returns the tokens after which the model writes its next reply, as `apply_chat_template` does
    /// with `add_generation_prompt`. It needs the feature `chat`.
    ///
    /// Unlike in transformers, a message that spells a special token stays text. A model without a
    /// template is an error, and so is a prompt that is longer than its context.
    pub fn chat_prompt(&self, messages: &[Message]) -> Result<Vec<usize>> {
        self.chat_prompt_with(messages, &Map::new())
    }

    /// Returns the text of [`chat_prompt`](Self::chat_prompt), for reading. Splitting it into tokens
    /// would not keep the messages from spelling special ones.
    pub fn chat_text(&self, messages: &[Message]) -> Result<String> {
        self.template()?.render(messages, Ending::OpenReply, &Map::new())
    }

    /// Returns the tokens of a finished conversation of any length, and which of them are the
    /// assistant's replies. It needs the feature `chat`.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<ChatTokens> {
        let template = self.template()?;
        let marks = Marks::absent_from(messages)?;
        let messages = marks.break_special_tokens(messages, &template.special_tokens);
        let text = template.render(&messages, Ending::Closed, &Map::new())?;
        let tokens = marks.split(&self.backend.tokenizer, &text)?;
        let spans = replies::spans(template, &messages, &text, marks)?;
        let places = |span| replies::places(span, &text, &tokens, &template.special_tokens);
        Ok(ChatTokens { ids: ids_of(&tokens), replies: spans.into_iter().map(places).collect() })
    }

    /// Makes a [`chat_prompt`](Self::chat_prompt) with further variables for the template.
    pub(crate) fn chat_prompt_with(
        &self,
        messages: &[Message],
        variables: &Map<String, Value>,
    ) -> Result<Vec<usize>> {
        let template = self.template()?;
        let texts: Vec<_> = messages.iter().flat_map(|m| [&*m.role, &*m.content]).collect();
        self.refuse_far_too_long(&texts, self.positions)?;
        let marks = Marks::absent_from(messages)?;
        let messages = marks.break_special_tokens(messages, &template.special_tokens);
        let text = template.render(&messages, Ending::OpenReply, variables)?;
        self.refuse_far_too_long(&[&text], self.positions)?;
        let ids = ids_within(&marks.split(&self.backend.tokenizer, &text)?, self.positions)?;
        if ids.is_empty() {
            return Err(Error::invalid("the chat template made no text of these messages"));
        }
        Ok(ids)
    }

    /// Compiles the template when it is first needed, so that a broken one harms no other use.
    fn template(&self) -> Result<&Template> {
        if let Some(template) = self.template.get() {
            return Ok(template);
        }
        let template = Template::read(&self.files, &self.backend)?;
        Ok(self.template.get_or_init(|| template))
    }
}
