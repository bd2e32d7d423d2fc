//! Writing any number of replies together, a token at a time.

use std::borrow::BorrowMut;

use ndarray::aview1;

use super::reply::Cache;
use super::{Generator, Prompt, Reply};
use crate::data::Ragged;
use crate::error::Result;

/// A step reads at most so many tokens of prompts. That bounds its memory, and how long a new prompt
/// holds up the replies that are under way.
const PROMPT_TOKENS_PER_STEP: usize = 512;
/// A call with many prompts keeps at most so many replies under way.
const REPLIES_AT_ONCE: usize = 32;

impl Generator {
    /// Makes one pass over the weights, which gives each reply its next token. A reply that is still
    /// reading a long prompt gets none yet, and one that has ended is left alone.
    ///
    /// The replies may be others in each call, and none affects the text of another beyond rounding.
    ///
    /// ```no_run
    /// use gemmnet::tasks::{Generator, ReplySettings};
    ///
    /// let generator = Generator::load("distilbert/distilgpt2")?;
    /// let mut waiting = vec!["One day", "In the beginning"];
    /// let mut replies = Vec::new();
    /// while !(waiting.is_empty() && replies.is_empty()) {
    ///     if let Some(prompt) = waiting.pop() {
    ///         replies.push(generator.start(prompt, &ReplySettings::new().max_tokens(20))?);
    ///     }
    ///     generator.step(&mut replies)?;
    ///     for ended in replies.extract_if(.., |reply| reply.stop_reason().is_some()) {
    ///         println!("{}", ended.text());
    ///     }
    /// }
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn step(&self, replies: &mut [impl BorrowMut<Reply>]) -> Result<()> {
        self.step_each(&mut replies.iter_mut().map(BorrowMut::borrow_mut))
    }

    /// Writes one reply, and iterates over the pieces of its text as they come. None is empty, and
    /// none holds a part of a character or of a stop string.
    pub fn stream<'a>(&'a self, reply: &'a mut Reply) -> impl Iterator<Item = Result<String>> + 'a {
        let mut has_failed = false;
        std::iter::from_fn(move || {
            while !has_failed {
                let piece = reply.take_new_text();
                if !piece.is_empty() {
                    return Some(Ok(piece.to_owned()));
                }
                if reply.stop_reason().is_some() {
                    break;
                }
                if let Err(error) = self.step(&mut [&mut *reply]) {
                    has_failed = true;
                    return Some(Err(error));
                }
            }
            None
        })
    }

    /// Writes a reply to its end, and returns its text.
    pub(super) fn finish(&self, mut reply: Reply) -> Result<String> {
        self.stream(&mut reply).collect()
    }

    /// Checks all prompts, and then returns the reply to each. One starts whenever another ends.
    pub(super) fn finish_all(
        &self,
        prompts: impl Iterator<Item = Result<Prompt>>,
    ) -> Result<Vec<String>> {
        let numbered = |(number, prompt): (usize, Result<Prompt>)| {
            prompt.map_err(|error| error.within(format_args!("input {number}")))
        };
        let prompts = prompts.enumerate().map(numbered).collect::<Result<Vec<_>>>()?;
        let mut texts = vec![String::new(); prompts.len()];
        let mut waiting = texts.iter_mut().zip(prompts);
        let mut running = Vec::new();
        loop {
            for (text, prompt) in waiting.by_ref().take(REPLIES_AT_ONCE - running.len()) {
                running.push((text, self.begin(prompt, &self.settings, Cache::default())?));
            }
            if running.is_empty() {
                return Ok(texts);
            }
            self.step_each(&mut running.iter_mut().map(|(_, reply)| reply))?;
            for (text, reply) in running.extract_if(.., |(_, reply)| reply.stop_reason().is_some())
            {
                text.push_str(reply.text());
            }
        }
    }

    fn step_each(&self, replies: &mut dyn Iterator<Item = &mut Reply>) -> Result<()> {
        let mut room = PROMPT_TOKENS_PER_STEP;
        let mut readers = Vec::new();
        for reply in replies {
            let mut count = reply.unread();
            if count > 1 {
                count = count.min(room);
                room -= count;
            }
            readers.extend((count > 0).then_some((reply, count)));
        }
        if readers.is_empty() {
            return Ok(());
        }
        let tokens = Ragged::new(readers.iter().map(|(reply, count)| {
            aview1(&reply.cache.tokens[reply.cache.sequence.steps()..][..*count])
        }))?;

        self.runner.with_workspace(|workspace| {
            let sequences = readers.iter_mut().map(|(reply, _)| &mut reply.cache.sequence);
            let logits =
                self.network().advance(workspace, &mut Vec::from_iter(sequences), &tokens)?;
            // Every sequence has advanced, so each reply gets its token even if another fails.
            let mut outcome = Ok(());
            for ((reply, _), logits) in readers.iter_mut().zip(logits.rows()) {
                if reply.unread() == 0 {
                    let logits = logits.to_slice().expect("a result is row-major");
                    outcome = outcome.and(reply.extend(logits, self.own_tokenizer()));
                    self.runner.notices.give(reply.notice());
                }
            }
            outcome
        })
    }
}
