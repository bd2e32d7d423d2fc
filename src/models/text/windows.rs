//! Texts of any length as the inputs of a model that labels each token.
//!
//! A text that is too long is read in windows which overlap. Each token gets its label in just one of
//! them, where it has context on both sides.

use std::ops::Range;

use tokenizers::{Encoding, Token};

use super::backend::Backend;
use super::tokens::{Row, Tokens};
use super::words::Words;
use crate::error::{Error, Result};

/// At an end where its text goes on, one part in so many of a window is only context.
const MARGIN_SHARE: usize = 8;

/// One input of the network.
pub(crate) struct TextWindow {
    /// The number of its text.
    pub text: usize,
    /// The tokens of that text which get their labels here.
    pub labelled: Range<usize>,
    /// The place of the first of those in the input.
    pub first_place: usize,
    /// The number of tokens in the input, special ones included.
    pub length: usize,
}

/// The words of some texts, and the inputs that cover them.
pub(crate) struct TextWindows {
    pub texts: Vec<Words>,
    pub windows: Vec<TextWindow>,
    /// This has a row for each window. There is none if no text has a token.
    pub tokens: Option<Tokens>,
}

impl TextWindows {
    pub(super) fn new(
        backend: &Backend,
        texts: &[impl AsRef<str>],
        max_tokens: usize,
    ) -> Result<Self> {
        let texts = texts.iter().map(|text| Words::of(backend, text.as_ref()));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let frame = Frame::of(backend)?;
        let room = max_tokens - frame.before.len() - frame.after.len();
        let margin = room / MARGIN_SHARE;

        let mut windows = Vec::new();
        let mut rows = Vec::new();
        for (text, words) in texts.iter().enumerate() {
            let count = words.ids.len();
            let mut done = 0;
            while done < count {
                // The last window is not filled up, as models label their far positions worst.
                let start = done.saturating_sub(margin);
                let end = count.min(start + room);
                let labelled = done..if end == count { end } else { end - margin };
                let ids = [&frame.before[..], &words.ids[start..end], &frame.after].concat();
                let first_place = frame.before.len() + done - start;
                done = labelled.end;
                windows.push(TextWindow { text, labelled, first_place, length: ids.len() });
                rows.push(Row { ids, types: Vec::new(), is_cut: false });
            }
        }
        let tokens = (!rows.is_empty()).then(|| Tokens::new(&rows, false, max_tokens));
        Ok(Self { texts, windows, tokens: tokens.transpose()? })
    }
}

/// The special tokens that a tokenizer puts around a text.
struct Frame {
    before: Vec<u32>,
    after: Vec<u32>,
}

impl Frame {
    fn of(backend: &Backend) -> Result<Self> {
        const MARKER: u32 = u32::MAX;
        let text = Encoding::from_tokens(vec![Token::new(MARKER, "x".to_owned(), (0, 1))], 0);
        let framed = backend.tokenizer.post_process(text, None, true).map_err(Error::Other)?;
        match Vec::from_iter(framed.get_ids().split(|&id| id == MARKER))[..] {
            [before, after] => Ok(Self { before: before.to_vec(), after: after.to_vec() }),
            _ => Err(Error::invalid("the tokenizer's template must hold the text just once")),
        }
    }
}
