//! Between texts and tokens.

mod added_tokens;
mod backend;
mod excerpt;
mod stream;
mod tokenizer;
mod tokens;
mod windows;
mod words;

pub use stream::TextStream;
pub use tokenizer::Tokenizer;
pub(crate) use tokenizer::read_texts_as_transformers_does;
pub use tokens::Tokens;
pub(crate) use tokens::notice_of_cuts;
pub(crate) use windows::TextWindows;
pub(crate) use words::Word;
