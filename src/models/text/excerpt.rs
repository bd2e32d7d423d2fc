//! The tokens at one end of a text, without the cost of splitting all of it.
//!
//! Splitting takes about a hundred bytes of memory for each byte of text. Where a text is cut off, the
//! tokens near the cut may differ from the whole text's. So a window of the text is doubled until the
//! tokens that are needed are the same as in the window before it.

use tokenizers::{Encoding, ModelWrapper, PreTokenizerWrapper, TruncationDirection};

use super::backend::Backend;
use crate::error::{Error, Result};

/// The first window has this many characters for each token, which suffices for ordinary text.
const CHARS_PER_TOKEN: usize = 8;
const MIN_WINDOW: usize = 1024;
/// Tokens are counted in pieces of about this many bytes.
const PIECE_BYTES: usize = 1 << 14;

/// A text after its prompt, which are never copied together.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub prompt: &'a str,
    pub body: &'a str,
}

impl Text<'_> {
    fn len(&self) -> usize {
        self.prompt.len() + self.body.len()
    }

    fn chars(&self) -> impl DoubleEndedIterator<Item = char> {
        self.prompt.chars().chain(self.body.chars())
    }
}

/// Characters of which a long run gives BERT the same first tokens, however much longer it is: a gap
/// gives none, and a word above the longest that WordPiece splits gives one.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    Gap,
    Word,
    Repeated(char),
}

impl Run {
    fn of(character: char) -> Self {
        match character {
            ' ' | '\t' | '\n' | '\r' => Self::Gap,
            // Each Chinese character is a word of its own.
            '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'.. => {
                Self::Repeated(character)
            }
            _ if character.is_alphanumeric() => Self::Word,
            _ => Self::Repeated(character),
        }
    }
}

/// Leaves out the part of each [`Run`] that lies beyond `longest` characters.
fn shorten_runs(chars: impl Iterator<Item = char>, longest: usize) -> impl Iterator<Item = char> {
    let mut run = Run::Gap;
    let mut length = 0;
    chars.filter(move |&character| {
        let previous = std::mem::replace(&mut run, Run::of(character));
        length = if run == previous { length + 1 } else { 1 };
        length <= longest
    })
}

impl Backend {
    /// Returns all tokens of a text, and no special ones.
    pub fn split(&self, text: &str) -> Result<Encoding> {
        self.tokenizer.encode_fast(text, false).map_err(Error::Other)
    }

    /// Returns `needed` tokens from the end of a text that is kept, or all if it has no more.
    pub fn excerpt(&self, text: Text<'_>, needed: usize) -> Result<Encoding> {
        let first_window = (needed * CHARS_PER_TOKEN).max(MIN_WINDOW);
        // Two windows would cost as much as such a text does whole.
        if text.len() <= 3 * first_window {
            return Ok(self.cut(self.split(&[text.prompt, text.body].concat())?, needed));
        }
        let longest_run = self.longest_word().map_or(usize::MAX, |word| first_window.max(2 * word));
        let mut size = first_window;
        let mut previous = Encoding::default();
        loop {
            let window = self.window(text, size, longest_run);
            let tokens = self.cut(self.split(&window)?, needed);
            let is_whole = window.chars().count() < size;
            if is_whole || (tokens.len() == needed && tokens.get_ids() == previous.get_ids()) {
                return Ok(tokens);
            }
            previous = tokens;
            size *= 2;
        }
    }

    /// Drops the tokens beyond so many, at the end where texts are cut.
    pub fn cut(&self, mut tokens: Encoding, count: usize) -> Encoding {
        tokens.truncate(count, 0, self.cut_side);
        tokens.set_overflowing(Vec::new());
        tokens
    }

    /// Tells whether one text has more tokens than another. It reads only as far as it must.
    pub fn has_more_tokens(&self, first: Text<'_>, second: Text<'_>) -> Result<bool> {
        if first.len() < second.len() {
            let count = self.count_tokens(first, usize::MAX)?;
            Ok(count > self.count_tokens(second, count)?)
        } else {
            let count = self.count_tokens(second, usize::MAX)?;
            Ok(self.count_tokens(first, count)? > count)
        }
    }

    /// Counts a text's tokens a piece at a time, and stops once there are more than `enough`.
    pub fn count_tokens(&self, text: Text<'_>, enough: usize) -> Result<usize> {
        let mut count = 0;
        let mut piece = String::new();
        for character in text.chars() {
            let ends_word = character == ' ' && !piece.ends_with(char::is_whitespace);
            if piece.len() >= if ends_word { PIECE_BYTES } else { 2 * PIECE_BYTES } {
                count += self.split(&piece)?.len();
                if count > enough {
                    return Ok(count);
                }
                piece.clear();
            }
            piece.push(character);
        }
        Ok(count + self.split(&piece)?.len())
    }

    /// Returns so many characters from the end of a text that is kept.
    fn window(&self, text: Text<'_>, size: usize, longest_run: usize) -> String {
        match self.cut_side {
            TruncationDirection::Right => {
                shorten_runs(text.chars(), longest_run).take(size).collect()
            }
            TruncationDirection::Left => {
                let backwards = shorten_runs(text.chars().rev(), longest_run).take(size);
                String::from_iter(backwards).chars().rev().collect()
            }
        }
    }

    /// Returns the characters above which a word is one unknown token, if texts are split as for BERT.
    fn longest_word(&self) -> Option<usize> {
        match (self.tokenizer.get_pre_tokenizer()?, self.tokenizer.get_model()) {
            (PreTokenizerWrapper::BertPreTokenizer(_), ModelWrapper::WordPiece(model)) => {
                Some(model.max_input_chars_per_word.min(usize::MAX / 2))
            }
            _ => None,
        }
    }
}
