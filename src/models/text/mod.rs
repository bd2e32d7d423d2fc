//! Between texts and tokens.

mod added_tokens;
mod backend;
#[cfg(feature = "chat")]
mod chat;
mod excerpt;
mod generation_config;
mod message;
mod prompt;
mod stream;
mod tokenizer;
mod tokens;
mod windows;
mod words;

#[cfg(feature = "chat")]
pub use chat::ChatTokens;
pub(crate) use generation_config::generation_config;
pub use message::Message;
pub(crate) use stream::Detokenizer;
pub use stream::TextStream;
pub use tokenizer::Tokenizer;
pub(crate) use tokenizer::read_texts_as_transformers_does;
pub use tokens::Tokens;
pub(crate) use tokens::notice_of_cuts;
pub(crate) use windows::TextWindows;
pub(crate) use words::Word;
