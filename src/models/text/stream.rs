//! The text of tokens that arrive one at a time.

use super::Tokenizer;
use crate::error::Result;

/// Decodes tokens as they are generated, from [`Tokenizer::stream`]. Its pieces, joined, are the text
/// that the tokens add when they are decoded together with the prompt.
#[derive(Clone, Debug)]
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    detokenizer: Detokenizer,
}

/// The state of a [`TextStream`], for an owner that cannot borrow the tokenizer.
#[derive(Clone, Debug)]
pub(crate) struct Detokenizer {
    /// A token's text depends on what comes before it, so the last that were shown stay at the start.
    tokens: Vec<usize>,
    shown_count: usize,
    /// The text of those that were shown, when they are decoded alone.
    shown_text: String,
}

impl Tokenizer {
    /// Starts to decode the tokens that follow a prompt, one at a time.
    ///
    /// ```no_run
    /// use gemmnet::models::{self, Tokenizer};
    /// use gemmnet::{Workspace, network::Sampler};
    ///
    /// let net = models::load("distilgpt2")?;
    /// let tokenizer = Tokenizer::of(&net)?;
    /// let prompt = tokenizer.ids("Once upon a time")?;
    /// let mut text = tokenizer.stream(&prompt)?;
    /// for token in net.generate(&mut Workspace::new(), &prompt, Sampler::greedy())?.take(50) {
    ///     print!("{}", text.push(token?)?);
    /// }
    /// println!("{}", text.finish()?);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn stream(&self, prompt: &[usize]) -> Result<TextStream<'_>> {
        Ok(TextStream { tokenizer: self, detokenizer: Detokenizer::after(self, prompt)? })
    }
}

impl TextStream<'_> {
    /// Returns the text that a token adds. That is empty if the token ends within a character or a run
    /// of bytes, which a later one then completes.
    pub fn push(&mut self, token: usize) -> Result<String> {
        self.detokenizer.push(self.tokenizer, token)
    }

    /// Returns the text that is still held back, such as a character that was never completed.
    pub fn finish(self) -> Result<String> {
        self.detokenizer.unshown_text(self.tokenizer)
    }
}

impl Detokenizer {
    pub fn after(tokenizer: &Tokenizer, prompt: &[usize]) -> Result<Self> {
        let shown_text = tokenizer.decode(prompt)?;
        Ok(Self { tokens: prompt.to_vec(), shown_count: prompt.len(), shown_text })
    }

    pub fn push(&mut self, tokenizer: &Tokenizer, token: usize) -> Result<String> {
        self.tokens.push(token);
        if may_continue_bytes(tokenizer, token) {
            return Ok(String::new());
        }
        let new_text = self.unshown_text(tokenizer)?;
        if new_text.is_empty() || new_text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.shown_count);
        self.shown_count = self.tokens.len();
        self.shown_text = tokenizer.decode(&self.tokens)?;
        Ok(new_text)
    }

    pub fn unshown_text(&self, tokenizer: &Tokenizer) -> Result<String> {
        let text = tokenizer.decode(&self.tokens)?;
        let pairs = text.chars().zip(self.shown_text.chars());
        let shared = pairs.take_while(|(now, before)| now == before).count();
        Ok(text.chars().skip(shared).collect())
    }
}

/// SentencePiece spells rare characters with tokens such as `<0xE2>`, and a run of those is decoded as
/// a whole. Tells whether a token is one of them, or has no text and so cannot end a run.
fn may_continue_bytes(tokenizer: &Tokenizer, token: usize) -> bool {
    let backend = &tokenizer.backend.tokenizer;
    let piece = u32::try_from(token).ok().and_then(|id| backend.id_to_token(id));
    piece.is_none_or(|piece| {
        let is_byte = piece.len() == 6 && piece.starts_with("<0x") && piece.ends_with('>');
        is_byte || backend.get_added_vocabulary().is_special_token(&piece)
    })
}
