//! Characters that are put into messages to follow them through a template.
//!
//! A template joins its own special tokens and the users' text into one string. So a special token
//! that a message spells is first broken by a mark. The mark is taken out again after the tokenizer
//! has looked for special tokens, and before it splits the rest.

use std::collections::BTreeSet;

use tokenizers::{Encoding, Model, OffsetType, PreTokenizer, Tokenizer};

use crate::error::{Error, Result};
use crate::models::text::Message;

/// Unicode's last two planes are for private use.
const FIRST_PRIVATE: char = '\u{f0000}';

/// Characters that none of a conversation's messages has.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    breaker: char,
    pub reply_start: char,
    pub reply_end: char,
}

impl Marks {
    pub fn absent_from(messages: &[Message]) -> Result<Self> {
        let all = messages.iter().flat_map(|m| m.role.chars().chain(m.content.chars()));
        let taken: BTreeSet<_> = all.filter(|&character| character >= FIRST_PRIVATE).collect();
        let mut free = (FIRST_PRIVATE..=char::MAX).filter(|mark| !taken.contains(mark));
        let none_left = || Error::invalid("the messages hold every character for private use");
        let mut next = || free.next().ok_or_else(none_left);
        Ok(Self { breaker: next()?, reply_start: next()?, reply_end: next()? })
    }

    pub fn break_special_tokens(
        self,
        messages: &[Message],
        special_tokens: &BTreeSet<String>,
    ) -> Vec<Message> {
        let broken = |text| self.broken(text, special_tokens);
        messages.iter().map(|m| Message::new(broken(&m.role), broken(&m.content))).collect()
    }

    /// Splits a template's text into tokens, of which only the template's own are special.
    pub fn split(self, tokenizer: &Tokenizer, text: &str) -> Result<Encoding> {
        self.split_in_stages(tokenizer, text).map_err(Error::Other)
    }

    /// Puts the breaker after the first character of each special token in a text, and of each
    /// beginning of one at its end, which the next message might complete.
    fn broken(self, text: &str, special_tokens: &BTreeSet<String>) -> String {
        let trimmed = text.trim_end();
        let mut starts = BTreeSet::new();
        for token in special_tokens {
            starts.extend(text.match_indices(token.as_str()).map(|(start, _)| start));
            let beginnings = token.char_indices().skip(1).map(|(end, _)| &token[..end]);
            starts.extend(beginnings.filter_map(|part| trimmed.strip_suffix(part)).map(str::len));
        }
        let mut broken = String::with_capacity(text.len());
        for (place, character) in text.char_indices() {
            broken.push(character);
            broken.extend(starts.contains(&place).then_some(self.breaker));
        }
        broken
    }

    fn split_in_stages(self, tokenizer: &Tokenizer, text: &str) -> tokenizers::Result<Encoding> {
        let added = tokenizer.get_added_vocabulary();
        let mut parts = added.extract_and_normalize(tokenizer.get_normalizer(), text);
        parts.normalize(|part| {
            if part.get().contains(self.breaker) {
                part.filter(|character| character != self.breaker);
            }
            Ok(())
        })?;
        if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut parts)?;
        }
        parts.tokenize(|word| tokenizer.get_model().tokenize(word.get()))?;
        parts.into_encoding(None, 0, OffsetType::Byte)
    }
}
