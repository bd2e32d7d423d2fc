//! Continuing a prompt, token by token.

use std::fmt;

use ndarray::{Axis, aview1};
use serde_json::Value;

use super::{Network, Sampler, Sequence, Workspace};
use crate::error::{Error, Result};

/// A published language model has its end tokens under this name among its attachments.
pub(super) const END_TOKENS: &str = "end_tokens";

/// Why a [`Generation`], or the reply of a task, has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The last token is one that ends a text.
    EndToken,
    /// The prompt and the new tokens fill all of the network's positions.
    ContextFull,
    /// A reply has as many tokens as it may.
    MaxTokens,
    /// A reply has spelled one of its stop strings.
    StopString,
    /// The last item was an error.
    Error,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EndToken => "the model ended its text",
            Self::ContextFull => "the model's context is full",
            Self::MaxTokens => "the reply has as many tokens as it may",
            Self::StopString => "the reply reached a stop string",
            Self::Error => "a step failed",
        })
    }
}

/// The tokens that follow a prompt, from [`Network::generate`].
#[derive(Debug)]
#[must_use = "tokens are computed only when they are asked for"]
pub struct Generation<'a> {
    network: &'a Network,
    workspace: &'a mut Workspace,
    /// Without a sequence of the caller's, the workspace's own is continued.
    sequence: Option<&'a mut Sequence>,
    sampler: Sampler,
    max_steps: usize,
    /// The number of steps that the sequence had before the prompt.
    earlier_steps: usize,
    /// These are the tokens in the cache after those steps, followed by those that it has yet to see.
    tokens: Vec<usize>,
    end_tokens: Vec<usize>,
    slides: bool,
    /// It is set once an end token or an error has been given out.
    ended: Option<Stop>,
}

impl Network {
    /// Clears the workspace's cache, and returns an iterator over the tokens that continue a prompt. Each
    /// is drawn from the logits of [`predict_next`](Self::predict_next), and costs one step.
    ///
    /// A prompt that is empty, or longer than the network has positions, is an error. A published model
    /// stops after its end token, or when its context is full, and [`Generation::stop_reason`] tells
    /// which. A network of your own has no end token, and a [sliding window](Generation::sliding_window).
    ///
    /// ```
    /// use gemmnet::layer::{Embedding, Gru, Linear};
    /// use gemmnet::network::Sampler;
    /// use gemmnet::{Network, Result, Shape, Workspace};
    ///
    /// let net = Network::sequential(&[Shape::ANY])
    ///     .layer(Embedding::new(50, 8))
    ///     .layer(Gru::new(8, 16))
    ///     .layer(Linear::new(16, 50))
    ///     .build()?;
    /// let (mut workspace, sampler) = (Workspace::new(), Sampler::new(7).temperature(0.8).top_k(10));
    /// let tokens: Vec<_> = net.generate(&mut workspace, &[3, 1, 4], sampler)?.take(20).collect::<Result<_>>()?;
    /// assert_eq!(tokens.len(), 20);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn generate<'a>(
        &'a self,
        workspace: &'a mut Workspace,
        prompt: &[usize],
        sampler: Sampler,
    ) -> Result<Generation<'a>> {
        workspace.clear_cache();
        self.start_generation(workspace, None, prompt, sampler)
    }

    /// Generates as [`generate`](Self::generate) does, after whatever a sequence holds: a source from
    /// [`start`](Self::start), or the earlier turns of a conversation.
    ///
    /// The sequence gains the prompt, and each token once the next is asked for. So the last token
    /// that was drawn belongs at the start of the next prompt.
    pub fn generate_in<'a>(
        &'a self,
        workspace: &'a mut Workspace,
        sequence: &'a mut Sequence,
        prompt: &[usize],
        sampler: Sampler,
    ) -> Result<Generation<'a>> {
        sequence.attach(&self.graph).map_err(|error| error.within("the sequence"))?;
        self.start_generation(workspace, Some(sequence), prompt, sampler)
    }

    fn start_generation<'a>(
        &'a self,
        workspace: &'a mut Workspace,
        sequence: Option<&'a mut Sequence>,
        prompt: &[usize],
        sampler: Sampler,
    ) -> Result<Generation<'a>> {
        sampler.check()?;
        let fixed_inputs = sequence.as_deref().map_or(&[][..], Sequence::fixed_inputs);
        self.choose_route(&mut workspace.decoder, fixed_inputs)?;
        let max_steps = workspace.decoder.route.max_steps;
        let earlier_steps = sequence.as_deref().map_or(0, Sequence::steps);
        if prompt.is_empty() {
            return Err(Error::shape("prompt", "at least one token", "none"));
        }
        let room = max_steps - earlier_steps;
        if prompt.len() > room {
            let expected =
                format!("at most {room} tokens, which is as many as there are free positions");
            return Err(Error::shape("prompt", expected, prompt.len()));
        }
        let end_tokens = self.end_tokens()?;
        Ok(Generation {
            network: self,
            workspace,
            sequence,
            sampler,
            max_steps,
            earlier_steps,
            tokens: prompt.to_vec(),
            slides: end_tokens.is_none(),
            end_tokens: end_tokens.unwrap_or_default(),
            ended: None,
        })
    }

    /// Marks a published language model, whose texts end with one of these tokens or with its context.
    pub(crate) fn set_end_tokens(&mut self, tokens: &[usize]) {
        self.attachments.insert(END_TOKENS.to_owned(), Value::from(tokens).to_string());
    }

    pub(crate) fn end_tokens(&self) -> Result<Option<Vec<usize>>> {
        let tokens = self.attachments.get(END_TOKENS).map(|json| serde_json::from_str(json));
        tokens.transpose().map_err(|cause| Error::format("the network's end tokens", cause))
    }
}

impl Generation<'_> {
    /// Chooses what happens when the positions run out. With a sliding window, generation forgets the
    /// first half of the tokens and goes on. Without one it stops.
    pub fn sliding_window(self, slides: bool) -> Self {
        Self { slides, ..self }
    }

    /// Stops after any of these tokens, in place of the model's own end tokens.
    pub fn stop_at(self, end_tokens: &[usize]) -> Self {
        Self { end_tokens: end_tokens.to_vec(), ..self }
    }

    /// Tells why there are no more tokens, or gives `None` while there are.
    pub fn stop_reason(&self) -> Option<Stop> {
        let is_full = !self.slides && self.outgrows_positions();
        self.ended.or(is_full.then_some(Stop::ContextFull))
    }

    fn outgrows_positions(&self) -> bool {
        self.earlier_steps + self.tokens.len() > self.max_steps
    }

    fn draw(&mut self) -> Result<usize> {
        if self.outgrows_positions() {
            self.tokens.drain(..self.tokens.len().saturating_sub(self.max_steps.div_ceil(2)));
            self.earlier_steps = 0;
            match &mut self.sequence {
                Some(sequence) => sequence.truncate(0),
                None => self.workspace.clear_cache(),
            }
        }
        let steps = self.sequence.as_deref().map_or(self.workspace.cached_steps(), Sequence::steps);
        let unseen = aview1(&self.tokens[steps - self.earlier_steps..]).insert_axis(Axis(0));
        let logits = match self.sequence.as_deref_mut() {
            Some(sequence) => self.network.advance(self.workspace, &mut [sequence], &unseen)?,
            None => self.network.predict_next(self.workspace, &unseen)?,
        };
        let token = self.sampler.sample(logits.as_slice().expect("a result is row-major"))?;
        self.tokens.push(token);
        Ok(token)
    }
}

impl Iterator for Generation<'_> {
    type Item = Result<usize>;

    fn next(&mut self) -> Option<Result<usize>> {
        let token = self.stop_reason().is_none().then(|| self.draw())?;
        self.ended = match &token {
            Ok(token) => self.end_tokens.contains(token).then_some(Stop::EndToken),
            Err(_) => Some(Stop::Error),
        };
        Some(token)
    }
}
