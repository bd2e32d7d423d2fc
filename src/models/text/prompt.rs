//! The tokens of a prompt, which is never cut.

use std::fmt::Display;

use tokenizers::Encoding;

use super::Tokenizer;
use super::excerpt::Text;
use crate::error::{Error, Result};

/// Up to so many bytes for each token of the context, a text is split without a first count.
const USUAL_BYTES_PER_TOKEN: usize = 8;

impl Tokenizer {
    /// Returns the tokens of a prompt, with any that the model puts around a text. More than `limit`
    /// are an error.
    pub(crate) fn prompt_ids(&self, text: &str, limit: usize) -> Result<Vec<usize>> {
        self.refuse_far_too_long(&[text], limit)?;
        let tokens = self.backend.tokenizer.encode_fast(text, true).map_err(Error::Other)?;
        ids_within(&tokens, limit)
    }

    /// Refuses texts that together have far more tokens than `limit`, without reading all of them.
    pub(super) fn refuse_far_too_long(&self, texts: &[&str], limit: usize) -> Result<()> {
        if texts.iter().map(|text| text.len()).sum::<usize>() <= limit * USUAL_BYTES_PER_TOKEN {
            return Ok(());
        }
        // A count in pieces may be a little high, and a template may leave parts out.
        let enough = 4 * limit;
        let mut count = 0;
        for body in texts {
            count += self.backend.count_tokens(Text { prompt: "", body }, enough - count)?;
            if count > enough {
                return Err(too_long(limit, format_args!("more than {enough}")));
            }
        }
        Ok(())
    }
}

pub(super) fn ids_of(tokens: &Encoding) -> Vec<usize> {
    tokens.get_ids().iter().map(|&id| id as usize).collect()
}

/// Returns a prompt's ids, unless there are more than `limit`.
pub(super) fn ids_within(tokens: &Encoding, limit: usize) -> Result<Vec<usize>> {
    if tokens.len() > limit { Err(too_long(limit, tokens.len())) } else { Ok(ids_of(tokens)) }
}

fn too_long(limit: usize, found: impl Display) -> Error {
    Error::shape("prompt", format!("at most {limit} tokens, which is the model's context"), found)
}
