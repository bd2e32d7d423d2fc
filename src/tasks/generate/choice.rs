//! From a model's logits to the next token of a reply.

use super::ReplySettings;
use super::published::Published;
use crate::error::{Result, require};
use crate::network::Sampler;

/// transformers samples among so many tokens unless it is told otherwise.
const DEFAULT_TOP_K: usize = 50;

/// Penalises repetition, rules some tokens out, and then samples.
#[derive(Clone, Debug)]
pub(super) struct Chooser {
    pub end_tokens: Vec<usize>,
    sampler: Sampler,
    penalty: f32,
    min_tokens: usize,
    suppressed: Vec<usize>,
    suppressed_at_start: Vec<usize>,
    /// The number of tokens before the reply's first.
    before: usize,
    adjusted: Vec<f32>,
}

impl Chooser {
    pub fn new(published: &Published, settings: &ReplySettings, before: usize) -> Result<Self> {
        let own = &published.settings;
        let penalty = settings.repetition_penalty.or(own.repetition_penalty).unwrap_or(1.0);
        require::positive("the repetition penalty", penalty)?;
        let min_tokens = settings.min_tokens.or(own.min_tokens);
        Ok(Self {
            end_tokens: published.end_tokens.clone(),
            sampler: sampler(published, settings)?,
            penalty,
            min_tokens: min_tokens.unwrap_or(published.min_length.saturating_sub(before)),
            suppressed: published.suppressed.clone(),
            suppressed_at_start: published.suppressed_at_start.clone(),
            before,
            adjusted: Vec::new(),
        })
    }

    /// Returns the token that follows these, which are the prompt's and the reply's so far.
    pub fn choose(&mut self, logits: &[f32], tokens: &[usize]) -> Result<usize> {
        logits.clone_into(&mut self.adjusted);
        if self.penalty != 1.0 {
            // Each is computed from the model's logit, so a token pays once however often it came.
            for &token in tokens {
                let logit = logits[token];
                self.adjusted[token] =
                    if logit < 0.0 { logit * self.penalty } else { logit / self.penalty };
            }
        }
        let written = tokens.len() - self.before;
        let at_start = self.suppressed_at_start.iter().filter(|_| written == 0);
        let too_early = self.end_tokens.iter().filter(|_| written < self.min_tokens);
        for &token in self.suppressed.iter().chain(at_start).chain(too_early) {
            if let Some(logit) = self.adjusted.get_mut(token) {
                *logit = f32::NEG_INFINITY;
            }
        }
        self.sampler.sample(&self.adjusted)
    }
}

fn sampler(published: &Published, settings: &ReplySettings) -> Result<Sampler> {
    let own = &published.settings;
    let is_narrowed = settings.top_k.is_some() || settings.top_p.or(settings.min_p).is_some();
    let samples = published.samples || is_narrowed;
    let usual_temperature = if samples { own.temperature.unwrap_or(1.0) } else { 0.0 };
    let top_k = settings.top_k.or(own.top_k).unwrap_or(DEFAULT_TOP_K);
    let sampler = Sampler::new(settings.seed)
        .temperature(settings.temperature.unwrap_or(usual_temperature))
        .top_k(if top_k == 0 { usize::MAX } else { top_k })
        .top_p(settings.top_p.or(own.top_p).unwrap_or(1.0))
        .min_p(settings.min_p.or(own.min_p).unwrap_or(0.0));
    sampler.check().map(|()| sampler)
}
