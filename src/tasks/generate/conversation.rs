//! A chat of several turns, whose earlier ones are not read again.

use super::reply::Cache;
use super::{Generator, Reply, ReplySettings};
use crate::error::Result;
use crate::models::Message;

/// The messages of a chat, and what the model remembers of them. It needs the feature `chat`.
///
/// Each turn applies the template to all messages, and keeps the cache only as far as the tokens are
/// those of the turn before. So a reply is the one that [`Generator::chat`] gives, also where a template
/// rewrites earlier turns, or you do. A clone goes on by itself.
///
/// ```no_run
/// use gemmnet::tasks::{Conversation, Generator};
///
/// let generator = Generator::load("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// let mut conversation = Conversation::new();
/// println!("{}", conversation.say(&generator, "What is the capital of France?")?);
/// println!("{}", conversation.say(&generator, "And of Italy?")?);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// All messages so far, which may be changed between turns.
    pub messages: Vec<Message>,
    cache: Cache,
}

impl Conversation {
    /// Makes a conversation with no messages.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a message of the user and the model's reply, and returns that. After an error the
    /// messages are as they were.
    pub fn say(&mut self, generator: &Generator, text: &str) -> Result<String> {
        self.say_streaming(generator, text, |_| Ok(()))
    }

    /// Does what [`say`](Self::say) does, and gives `show` each piece of the reply as it comes. An
    /// error from `show` cancels the turn.
    pub fn say_streaming(
        &mut self,
        generator: &Generator,
        text: &str,
        mut show: impl FnMut(&str) -> Result<()>,
    ) -> Result<String> {
        self.messages.push(Message::user(text));
        let reply = self.start_reply(generator, &generator.settings).and_then(|mut reply| {
            generator.stream(&mut reply).try_for_each(|piece| show(&piece?))?;
            Ok(reply)
        });
        let reply = reply.inspect_err(|_| _ = self.messages.pop())?;
        let text = reply.text().to_owned();
        self.add_reply(reply);
        Ok(text)
    }

    /// Begins the reply to the messages, for [`Generator::stream`] or [`Generator::step`]. It takes
    /// the cache along, until [`add_reply`](Self::add_reply) brings that back.
    pub fn start_reply(
        &mut self,
        generator: &Generator,
        settings: &ReplySettings,
    ) -> Result<Reply> {
        let prompt = generator.chat_prompt(&self.messages, settings)?;
        generator.begin(prompt, settings, std::mem::take(&mut self.cache))
    }

    /// Adds a reply's text, as far as it has come, as a message of the assistant.
    pub fn add_reply(&mut self, reply: Reply) {
        self.messages.push(Message::assistant(reply.text()));
        self.cache = reply.cache;
    }
}

impl From<Vec<Message>> for Conversation {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, cache: Cache::default() }
    }
}
