//! The text of tokens that arrive one at a time.

use super::Tokenizer;
use crate::error::Result;

/// Decodes tokens as they are generated, from [`Tokenizer::stream`]. Its pieces, joined, are the text
/// that the tokens add when they are decoded together with the prompt.
#[derive(Clone, Debug)]
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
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
        Ok(TextStream {
            tokenizer: self,
            tokens: prompt.to_vec(),
            shown_count: prompt.len(),
            shown_text: self.decode(prompt)?,
        })
    }
}

impl TextStream<'_> {
    /// Returns the text that a token adds. That is empty if the token ends within a character, which a
    /// later one then completes.
    pub fn push(&mut self, token: usize) -> Result<String> {
        self.tokens.push(token);
        let new_text = self.unshown_text()?;
        if new_text.is_empty() || new_text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.shown_count);
        self.shown_count = self.tokens.len();
        self.shown_text = self.tokenizer.decode(&self.tokens)?;
        Ok(new_text)
    }

    /// Returns the text that is still held back, such as a character that was never completed.
    pub fn finish(self) -> Result<String> {
        self.unshown_text()
    }

    fn unshown_text(&self) -> Result<String> {
        let text = self.tokenizer.decode(&self.tokens)?;
        let pairs = text.chars().zip(self.shown_text.chars());
        let shared = pairs.take_while(|(now, before)| now == before).count();
        Ok(text.chars().skip(shared).collect())
    }
}
