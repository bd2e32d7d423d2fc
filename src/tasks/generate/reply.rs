//! One text that is being written.

use super::ReplySettings;
use super::choice::Chooser;
use super::published::Published;
use super::text::ReplyText;
use crate::error::{Result, require};
use crate::models::{Detokenizer, Tokenizer};
use crate::network::{Network, Sequence, Stop};

/// A reply ends here if neither the caller nor the model sets a limit, since a model may loop.
const DEFAULT_MAX_TOKENS: usize = 1024;

/// Some tokens, and what a network remembers of the first of them.
#[derive(Clone, Debug, Default)]
pub(super) struct Cache {
    pub sequence: Sequence,
    pub tokens: Vec<usize>,
}

impl Cache {
    /// Takes a prompt for its tokens, and keeps what it remembers of their common start. The last is
    /// always left to be computed, for its logits.
    pub fn switch_to(&mut self, prompt: Vec<usize>, network: &Network) {
        if self.sequence.attach(&network.graph).is_err() {
            self.sequence = Sequence::new();
        }
        let pairs = self.tokens.iter().zip(&prompt[..prompt.len() - 1]);
        self.sequence.truncate(pairs.take_while(|(old, new)| old == new).count());
        self.tokens = prompt;
    }
}

/// Where a reply starts.
pub(super) struct Beginning {
    /// Its tokens are those that the decoder reads before the reply.
    pub cache: Cache,
    pub prompt_tokens: usize,
    /// Whether the reply's text goes on from that of the cache's tokens.
    pub is_continued: bool,
    /// The most tokens that the decoder can read.
    pub positions: usize,
}

/// A text that a [`Generator`](super::Generator) is writing, with all that it needs to go on.
///
/// The caller owns it, and it borrows nothing. So replies can join and leave those that
/// [`Generator::step`](super::Generator::step) advances at any time, and dropping one cancels it.
#[derive(Clone, Debug)]
#[must_use = "a reply is written only by `Generator::stream` or `Generator::step`"]
pub struct Reply {
    pub(super) cache: Cache,
    /// The number of the cache's tokens that come before the reply's own.
    before: usize,
    prompt_tokens: usize,
    cached_tokens: usize,
    positions: usize,
    max_tokens: Option<usize>,
    chooser: Chooser,
    detokenizer: Detokenizer,
    text: ReplyText,
    stop: Option<Stop>,
}

impl Reply {
    pub(super) fn new(
        beginning: Beginning,
        published: &Published,
        settings: &ReplySettings,
        tokenizer: &Tokenizer,
    ) -> Result<Self> {
        let Beginning { mut cache, prompt_tokens, is_continued, positions } = beginning;
        let before = cache.tokens.len();
        let max_tokens = published.max_tokens(settings, before)?;
        require::at_least_one("max_tokens", max_tokens.unwrap_or(1))?;
        let expected = max_tokens.map_or(DEFAULT_MAX_TOKENS, |count| count.min(DEFAULT_MAX_TOKENS));
        cache.sequence.reserve(positions.min(before + expected))?;
        let earlier_text: &[usize] = if is_continued { &cache.tokens } else { &[] };
        let stop_strings = [&settings.stop_strings[..], &published.settings.stop_strings].concat();
        Ok(Self {
            before,
            prompt_tokens,
            cached_tokens: cache.sequence.steps(),
            positions,
            max_tokens,
            chooser: Chooser::new(published, settings, before)?,
            detokenizer: Detokenizer::after(tokenizer, earlier_text)?,
            text: ReplyText::new(stop_strings)?,
            stop: None,
            cache,
        })
    }

    /// Returns the text so far. It only ever grows, and by whole characters.
    pub fn text(&self) -> &str {
        self.text.settled()
    }

    /// Returns what the [`text`](Self::text) has gained since this was last called.
    pub fn take_new_text(&mut self) -> &str {
        self.text.take_new()
    }

    /// Returns the tokens so far, with any end token and those of a stop string.
    pub fn tokens(&self) -> &[usize] {
        &self.cache.tokens[self.before..]
    }

    /// Returns the number of tokens in the prompt.
    pub fn prompt_tokens(&self) -> usize {
        self.prompt_tokens
    }

    /// Returns how many of the prompt's tokens a conversation's cache has spared.
    pub fn cached_tokens(&self) -> usize {
        self.cached_tokens
    }

    /// Tells why the reply has ended, or gives `None` while it goes on.
    pub fn stop_reason(&self) -> Option<Stop> {
        self.stop
    }

    /// Counts the tokens that the network must read before the next can be chosen.
    pub(super) fn unread(&self) -> usize {
        if self.stop.is_some() { 0 } else { self.cache.tokens.len() - self.cache.sequence.steps() }
    }

    /// Chooses the next token from its logits. An error ends the reply.
    pub(super) fn extend(&mut self, logits: &[f32], tokenizer: &Tokenizer) -> Result<()> {
        let outcome = self.append_token(logits, tokenizer);
        self.stop = *outcome.as_ref().unwrap_or(&Some(Stop::Error));
        if self.stop.is_some() {
            self.text.close();
        }
        outcome.map(|_| ())
    }

    /// Returns a notice if the reply has ended at a limit that nobody chose.
    pub(super) fn notice(&self) -> Option<String> {
        let cause = match self.stop? {
            Stop::ContextFull => "the model's context is full",
            Stop::MaxTokens if self.max_tokens.is_none() => "that is the default of `max_tokens`",
            _ => return None,
        };
        Some(format!("a reply was cut after {} tokens, as {cause}", self.tokens().len()))
    }

    fn append_token(&mut self, logits: &[f32], tokenizer: &Tokenizer) -> Result<Option<Stop>> {
        let token = self.chooser.choose(logits, &self.cache.tokens)?;
        self.cache.tokens.push(token);
        let stop = if self.chooser.end_tokens.contains(&token) {
            Stop::EndToken
        } else if self.text.push(&self.detokenizer.push(tokenizer, token)?) {
            return Ok(Some(Stop::StopString));
        } else if self.tokens().len() == self.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) {
            Stop::MaxTokens
        } else if self.cache.tokens.len() > self.positions {
            Stop::ContextFull
        } else {
            return Ok(None);
        };
        let rest = self.detokenizer.unshown_text(tokenizer)?;
        Ok(Some(if self.text.push(&rest) { Stop::StopString } else { stop }))
    }
}
