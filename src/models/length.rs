//! The most tokens that a text is given, which three files may each have a say in.

use super::files::side_files::{SENTENCE_CONFIG, SideFiles, TOKENIZER_CONFIG};
use crate::error::Result;

const MODEL_MAX_LENGTH: &str = "model_max_length";
const MAX_SEQ_LENGTH: &str = "max_seq_length";
/// sentence-transformers passes the settings under either key on to the tokenizer.
pub(super) const TOKENIZER_ARGUMENTS: [&str; 2] = ["tokenizer_args", "processor_kwargs"];

/// Returns the length that sentence-transformers would use, within a model's positions.
pub(super) fn read(files: &SideFiles, positions: usize) -> Result<usize> {
    let sentences = files.config(SENTENCE_CONFIG)?;
    let tokenizer = files.config(TOKENIZER_CONFIG)?;
    let by_precedence = [
        (&sentences.section(TOKENIZER_ARGUMENTS[0])?, MODEL_MAX_LENGTH),
        (&sentences.section(TOKENIZER_ARGUMENTS[1])?, MODEL_MAX_LENGTH),
        (&sentences, MAX_SEQ_LENGTH),
        (&tokenizer, MODEL_MAX_LENGTH),
        (&tokenizer, "max_len"),
    ];
    let Some((config, key)) = by_precedence.into_iter().find(|(config, key)| config.has(key))
    else {
        return Ok(positions);
    };
    // For "no limit" transformers writes 10³⁰, which only a float can hold.
    let length: f64 = config.checked(key, 1.0, "at least 1", |&length| length >= 1.0)?;
    Ok(positions.min(length as usize))
}

/// Makes the files give this length, here and in Python.
pub(super) fn write(files: &mut SideFiles, length: usize) -> Result<()> {
    files.edit(TOKENIZER_CONFIG, |tokenizer| tokenizer.set(MODEL_MAX_LENGTH, length))?;
    let sentences = files.config(SENTENCE_CONFIG)?;
    if sentences.has(MAX_SEQ_LENGTH) {
        files.edit(SENTENCE_CONFIG, |own| own.set(MAX_SEQ_LENGTH, length))?;
    }
    for key in TOKENIZER_ARGUMENTS {
        let mut arguments = sentences.section(key)?;
        if arguments.has(MODEL_MAX_LENGTH) {
            arguments.set(MODEL_MAX_LENGTH, length);
            files.edit(SENTENCE_CONFIG, |own| own.set(key, arguments))?;
        }
    }
    Ok(())
}
