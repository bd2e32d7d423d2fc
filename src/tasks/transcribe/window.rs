//! Decoding the tokens of one window, which is as much sound as the model hears at once.

use ndarray::{Array3, Axis, aview1};

use super::rules::{self, log_sum_exp};
use super::settings::{Request, Settings};
use crate::error::Result;
use crate::network::{Network, Sampler, Sequence, Workspace};

/// A decoder that is caught in a loop never ends its text. It tries again at each of these.
const TEMPERATURES: [f32; 5] = [0.2, 0.4, 0.6, 0.8, 1.0];

/// One try at a window's text.
struct Attempt {
    /// These are without the prompt and the end token.
    tokens: Vec<usize>,
    has_ended: bool,
    mean_log_probability: f32,
}

/// A window that the encoder has heard.
pub(super) struct Window<'a> {
    network: &'a Network,
    settings: &'a Settings,
    workspace: &'a mut Workspace,
    sequence: Sequence,
    /// The logits of the next token.
    logits: Vec<f32>,
}

impl<'a> Window<'a> {
    pub fn hear(
        network: &'a Network,
        settings: &'a Settings,
        workspace: &'a mut Workspace,
        features: &Array3<f32>,
    ) -> Result<Self> {
        let sequence = network.start(workspace, &[("input_features", features)])?;
        Ok(Self { network, settings, workspace, sequence, logits: Vec::new() })
    }

    /// Returns the window's tokens, or none if it has no speech. The first speech sets the request's
    /// language, unless it has one.
    pub fn decode(mut self, request: &mut Request) -> Result<Vec<usize>> {
        let settings = self.settings;
        self.advance(&[settings.start])?;
        let no_speech = (self.logits[settings.no_speech] - log_sum_exp(&self.logits)).exp();
        let language = request.language.or_else(|| self.likeliest_language());
        let prompt = settings.prompt(Request { language, ..*request });

        let mut attempt = self.attempt(&prompt, Sampler::greedy())?;
        if no_speech > settings.no_speech_threshold
            && attempt.mean_log_probability < settings.log_probability_threshold
        {
            return Ok(Vec::new());
        }
        request.language = language;
        // After a whole segment the next window can go on, however this one's text ends.
        let timestamps = attempt.tokens.iter().filter(|&&token| token >= settings.first_timestamp);
        if !attempt.has_ended && timestamps.count() < 2 {
            for temperature in TEMPERATURES {
                let next = self.attempt(&prompt, Sampler::new(0).temperature(temperature))?;
                if next.has_ended {
                    attempt = next;
                    break;
                }
            }
        }
        Ok(attempt.tokens)
    }

    fn likeliest_language(&self) -> Option<usize> {
        let logit = |place: usize| self.logits[self.settings.languages[place].token];
        (0..self.settings.languages.len()).max_by(|&a, &b| logit(a).total_cmp(&logit(b)))
    }

    fn attempt(&mut self, prompt: &[usize], mut sampler: Sampler) -> Result<Attempt> {
        let room = self.settings.max_length.saturating_sub(prompt.len());
        let mut tokens = Vec::new();
        let mut log_probability = 0.0;
        let mut has_ended = false;
        self.sequence.truncate(0);
        while tokens.len() < room && !has_ended {
            self.advance(tokens.last().map_or(prompt, std::slice::from_ref))?;
            rules::apply(self.settings, &tokens, &mut self.logits);
            let token = sampler.sample(&self.logits)?;
            log_probability += self.logits[token] - log_sum_exp(&self.logits);
            has_ended = token == self.settings.end;
            tokens.push(token);
        }
        let mean_log_probability = log_probability / tokens.len() as f32;
        tokens.pop_if(|_| has_ended);
        Ok(Attempt { tokens, has_ended, mean_log_probability })
    }

    fn advance(&mut self, tokens: &[usize]) -> Result<()> {
        let steps = aview1(tokens).insert_axis(Axis(0));
        let logits = self.network.advance(self.workspace, &mut [&mut self.sequence], &steps)?;
        self.logits.clear();
        self.logits.extend(logits.as_slice().expect("a result is row-major"));
        Ok(())
    }
}
