//! Between texts and tokens.

mod added_tokens;
mod backend;
mod excerpt;
mod stream;
mod tokenizer;
mod tokens;

pub use stream::TextStream;
pub use tokenizer::Tokenizer;
pub use tokens::Tokens;
