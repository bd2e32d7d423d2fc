//! Published models that are ready for a job: texts or pictures go in, and answers come out. It needs
//! the feature `tokenizers`, and pictures need `image` too.
//!
//! ```no_run
//! use gemmnet::tasks::{Classifier, Embedder, Generator, Reranker};
//!
//! let vectors = Embedder::load("all-MiniLM-L6-v2")?.embed(&["a sentence", "another"])?;
//! let scores = Reranker::load("ms-marco-MiniLM-L6-v2")?.score("a query", &["a passage", "another"])?;
//! let entities = Classifier::load("bert-base-NER")?.entities(&["Ada lives in London."])?;
//! let story = Generator::load("distilgpt2")?.generate("Once upon a time")?;
//! # Ok::<(), gemmnet::Error>(())
//! ```
//!
//! A task takes a model's folder or, with the feature `hf-hub`, its name on the Hugging Face Hub. With no
//! options it answers as sentence-transformers or transformers' `pipeline` does. It takes any number of
//! inputs, answers in their order, and can be shared by any number of threads. [`Tuning`] makes a task
//! from your own examples.

mod ability;
mod classification;
mod classify;
#[cfg(feature = "chat")]
mod conversations;
mod embed;
mod entities;
mod generate;
mod labelled;
mod notices;
mod quality;
mod rerank;
mod runner;
mod source;
#[cfg(feature = "audio")]
mod transcribe;
mod tune;

pub use ability::Ability;
pub use classification::{Classification, Label};
pub use classify::Classifier;
#[cfg(feature = "chat")]
pub use conversations::Conversations;
pub use embed::Embedder;
pub use entities::Entity;
#[cfg(feature = "chat")]
pub use generate::Conversation;
pub use generate::{Generator, Reply, ReplySettings};
pub use labelled::Labelled;
pub use quality::Quality;
pub use rerank::{Ranked, Reranker};
#[cfg(feature = "audio")]
pub use transcribe::{Segment, Transcriber, Transcript, Transcription};
pub use tune::Tuning;

pub use crate::models::Message;
