//! The words of a text, each with its bytes and its tokens.

use std::ops::Range;

use tokenizers::{Encoding, ModelWrapper};

use super::backend::Backend;
use crate::error::{Error, Result};

/// Splitting takes about a hundred bytes of memory for each byte, so it goes through pieces of this size.
const PIECE_BYTES: usize = 1 << 14;

/// A run of letters and digits, or one sign, which a model of entities labels as a whole.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// The word's place in its text, which starts and ends between characters.
    pub span: Range<usize>,
    /// The word's place among the tokens of its text.
    pub tokens: Range<usize>,
}

/// All tokens of a text, without special ones, and the words that they make.
#[derive(Default)]
pub(crate) struct Words {
    pub ids: Vec<u32>,
    pub words: Vec<Word>,
}

impl Words {
    pub(super) fn of(backend: &Backend, text: &str) -> Result<Self> {
        // Only WordPiece's own words end at punctuation, and in a script that has no spaces.
        let knows_words = matches!(backend.tokenizer.get_model(), ModelWrapper::WordPiece(_));
        let mut all = Self::default();
        let mut start = 0;
        while start < text.len() {
            let end = start + piece_length(&text[start..]);
            let piece = &text[start..end];
            let tokens = backend.tokenizer.encode(piece, false).map_err(Error::Other)?;
            let first_token = all.ids.len();
            all.words.extend(words_of(piece, &tokens, knows_words).into_iter().map(|word| Word {
                span: start + word.span.start..start + word.span.end,
                tokens: first_token + word.tokens.start..first_token + word.tokens.end,
            }));
            all.ids.extend(tokens.get_ids());
            start = end;
        }
        Ok(all)
    }
}

/// Returns the length of a text's first piece, which ends before a space unless there is none nearby.
fn piece_length(text: &str) -> usize {
    let least = text.ceil_char_boundary(PIECE_BYTES);
    let most = text.ceil_char_boundary(2 * PIECE_BYTES);
    text[least..most].find(' ').map_or(most, |space| least + space)
}

fn words_of(text: &str, tokens: &Encoding, knows_words: bool) -> Vec<Word> {
    let owners = tokens.get_word_ids();
    let mut words: Vec<Word> = Vec::new();
    let mut follows_own_space = false;
    for (token, &(start, end)) in tokens.get_offsets().iter().enumerate() {
        let span = trimmed(text, start..end);
        if span.is_empty() {
            // A word's first token may be no more than the space before it.
            follows_own_space = owners.get(token + 1) == Some(&owners[token]);
            continue;
        }
        let continues = |word: &&mut Word| match knows_words {
            true => owners[word.tokens.start] == owners[token],
            false => are_one_word(text, &word.span, &span),
        };
        match words.last_mut().filter(continues) {
            Some(word) => {
                word.span.end = word.span.end.max(span.end);
                word.tokens.end = token + 1;
            }
            None => {
                let first_token = token - usize::from(follows_own_space);
                words.push(Word { span, tokens: first_token..token + 1 });
            }
        }
        follows_own_space = false;
    }
    words
}

/// Returns the whole characters that some bytes touch, without white space at either end.
fn trimmed(text: &str, bytes: Range<usize>) -> Range<usize> {
    let start = text.floor_char_boundary(bytes.start);
    let own = text[start..text.ceil_char_boundary(bytes.end).max(start)].trim_end();
    let end = start + own.len();
    end - own.trim_start().len()..end
}

/// Tells whether a token goes on with the word before it. Two tokens may share one character.
fn are_one_word(text: &str, word: &Range<usize>, token: &Range<usize>) -> bool {
    let touches = token.start == word.end
        && !text[..word.end].ends_with(stands_alone)
        && !text[token.start..].starts_with(stands_alone);
    touches || token.start < word.end
}

/// Tells whether a character is punctuation, an emoji, or of a script that has no spaces.
fn stands_alone(character: char) -> bool {
    character.is_ascii_punctuation()
        || matches!(
            character,
            '¡' | '«' | '»' | '¿' | '،' | '؟' | '।'
                | '\u{0e00}'..='\u{0eff}' // Thai and Lao
                | '\u{2010}'..='\u{2bff}' // dashes, quotation marks and symbols
                | '\u{3001}'..='\u{9fff}' // Chinese and Japanese
                | '\u{f900}'..='\u{faff}'
                | '\u{ff01}'..='\u{ff65}'
                | '\u{1f000}'..
        )
}
