//! What a caller may choose about a reply.

#[cfg(feature = "chat")]
use serde_json::{Map, Value};

/// How a reply is written. What is not set here is as the model's `generation_config.json` says, or
/// else as in transformers: the likeliest token each time or, when sampling, one of the likeliest 50.
///
/// Setting `top_k`, `top_p` or `min_p` asks for sampling, unless the temperature is 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplySettings {
    pub(super) max_tokens: Option<usize>,
    pub(super) min_tokens: Option<usize>,
    pub(super) temperature: Option<f32>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f32>,
    pub(super) min_p: Option<f32>,
    pub(super) repetition_penalty: Option<f32>,
    pub(super) seed: u64,
    pub(super) stop_strings: Vec<String>,
    #[cfg(feature = "chat")]
    pub(super) variables: Map<String, Value>,
}

impl ReplySettings {
    /// Leaves every choice to the model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends a reply after so many tokens. Where the model sets no limit, the default is 1,024.
    pub fn max_tokens(self, count: usize) -> Self {
        Self { max_tokens: Some(count), ..self }
    }

    /// Rules the end tokens out until a reply has so many tokens.
    pub fn min_tokens(self, count: usize) -> Self {
        Self { min_tokens: Some(count), ..self }
    }

    /// Samples from the logits divided by this number. At 0 the likeliest token is always taken.
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature: Some(temperature), ..self }
    }

    /// Samples among the `k` likeliest tokens, or among all if `k` is 0.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: Some(k), ..self }
    }

    /// Samples among the fewest likeliest tokens whose probabilities add up to at least `p`.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: Some(p), ..self }
    }

    /// Samples among the tokens that are at least `p` times as likely as the likeliest.
    pub fn min_p(self, p: f32) -> Self {
        Self { min_p: Some(p), ..self }
    }

    /// Makes each token that the prompt or the reply already has less likely: its logit is divided
    /// by this number, or multiplied if it is negative. An encoder's prompt does not count.
    pub fn repetition_penalty(self, penalty: f32) -> Self {
        Self { repetition_penalty: Some(penalty), ..self }
    }

    /// Fixes the draws of each reply, whatever others are decoded beside it. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds a stop string. A reply ends before the first that it spells, and never shows a part of it.
    pub fn stop_at(mut self, text: impl Into<String>) -> Self {
        self.stop_strings.push(text.into());
        self
    }

    /// Gives the chat template a variable, such as Qwen3's `enable_thinking`. Unlike a message, its
    /// value may spell special tokens. It needs the feature `chat`.
    #[cfg(feature = "chat")]
    pub fn variable(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.variables.insert(name.to_owned(), value.into());
        self
    }
}
