//! Tuning a language model on the replies in conversations.

use std::cmp::Reverse;

use ndarray::aview1;

use super::recipe::Tuning;
use crate::data::{Dataset, Ragged};
use crate::error::{Error, Result};
use crate::loss::CrossEntropy;
use crate::models::{self, ChatTokens, Head, Tokenizer};
use crate::network::Lora;
use crate::tasks::{Conversations, Generator};

/// This is the target wherever the next token is not part of a reply.
const IGNORED: i32 = -100;
/// A conversation has many tokens to learn from, so a few make a step.
const BATCH_SIZE: usize = 4;
/// So many tokens give sgemm its full speed, and more would only take memory.
const TOKENS_PER_PASS: usize = 1024;
const MAX_GRADIENT_NORM: f32 = 1.0;

/// One conversation's tokens, each with the one that is to follow it.
struct Row {
    inputs: Vec<i32>,
    targets: Vec<i32>,
}

impl Tuning<'_> {
    /// Tunes adapters on a chat model, so that it replies as the assistant does in these conversations.
    /// It needs the feature `chat`.
    ///
    /// The model's own template lays them out, and the loss counts only the replies and the token that
    /// ends each. Unless [`lora`](Self::lora) says otherwise, every Linear of the body gets an adapter of
    /// rank 8 with an `alpha` of 16. A step takes 4 conversations by default, in passes of about 1,024
    /// tokens, and its gradient is clipped to the norm 1.
    ///
    /// ```no_run
    /// use gemmnet::tasks::{Conversations, Tuning};
    ///
    /// let conversations = Conversations::read("chats.jsonl")?;
    /// let generator = Tuning::new("HuggingFaceTB/SmolLM2-135M-Instruct").generator(&conversations)?;
    /// generator.save("tuned")?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn generator(mut self, conversations: &Conversations) -> Result<Generator> {
        if self.has_pooled_head || self.prompt_names.is_some() {
            return Err(Error::invalid("`pooled_head` and `prompts` are not for a generator"));
        }
        let mut network = self.loader()?.load()?;
        let head = models::head(&network)?;
        if head != Head::NextToken || network.graph.wiring.required_inputs() > 1 {
            return Err(Error::invalid(format!(
                "conversations tune a decoder that predicts the next token, and this model has {}",
                if head == Head::NextToken { "an encoder".to_owned() } else { head.to_string() }
            )));
        }
        // What would keep the result from serving must show before the training, and not after it.
        Generator::check(&network)?;
        let rows = self.rows_of(conversations, &Tokenizer::of(&network)?)?;
        if !network.has_adapters() {
            self.lora.get_or_insert(Lora::new(8).alpha(16.0));
        }
        self.freeze_in(&mut network)?;

        if !self.has_own_batch_size {
            self.batch_size = BATCH_SIZE;
        }
        let rows_per_pass = rows_per_pass(&rows, self.batch_size);
        let passes = self.batch_size.min(rows.len()) / rows_per_pass;
        self.adjustments.insert(
            0,
            Box::new(move |trainer| {
                trainer.batch_size(rows_per_pass).accumulate(passes).clip_norm(MAX_GRADIENT_NORM)
            }),
        );
        let data = Dataset::builder()
            .input("input_ids", Ragged::new(rows.iter().map(|row| aview1(&row.inputs)))?)
            .target("logits", Ragged::new(rows.iter().map(|row| aview1(&row.targets)))?)
            .build()?;
        self.fit(&mut network, &data, CrossEntropy::new().ignore_index(IGNORED.into()))?;

        let mut generator = Generator::new(network)?;
        self.hand_over(&mut generator.runner);
        Ok(generator)
    }

    /// Makes a row of each conversation that has some of a reply within the model's length.
    fn rows_of(&self, conversations: &Conversations, tokenizer: &Tokenizer) -> Result<Vec<Row>> {
        let limit = tokenizer.limit();
        let mut rows = Vec::new();
        let mut cut = Vec::new();
        for conversation in &conversations.all {
            let tokens = tokenizer.encode_chat(&conversation.messages);
            let tokens = tokens.map_err(|error| conversations.wrong(conversation.number, error))?;
            if tokens.replies.last().is_some_and(|reply| reply.end > limit) {
                cut.push(conversation.number);
            }
            rows.extend(Row::of(&tokens, limit));
        }
        if rows.is_empty() {
            let problem = format!("no conversation has a reply within its first {limit} tokens");
            return Err(Error::invalid(problem));
        }
        let all = conversations.all.len();
        self.notices.give(cut.first().map(|&first| {
            format!(
                "{} of {all} conversations had to be cut to {limit} tokens, which left {} without a \
                 reply; the first to be cut is {}",
                cut.len(),
                all - rows.len(),
                conversations.place(first)
            )
        }));
        Ok(rows)
    }
}

impl Row {
    /// Ends with the last token of a reply among the first `limit`, if there is one.
    fn of(tokens: &ChatTokens, limit: usize) -> Option<Self> {
        let ids = &tokens.ids[..tokens.ids.len().min(limit)];
        let mut labels = vec![IGNORED; ids.len()];
        for place in tokens.replies.iter().cloned().flatten().filter(|&place| place < ids.len()) {
            labels[place] = ids[place] as i32;
        }
        let last = labels.iter().rposition(|&label| label != IGNORED).filter(|&last| last > 0)?;
        let inputs = ids[..last].iter().map(|&id| id as i32).collect();
        Some(Self { inputs, targets: labels[1..=last].to_vec() })
    }
}

/// Returns the most rows that divide a step evenly, and fit into one pass even if they are the longest.
fn rows_per_pass(rows: &[Row], batch_size: usize) -> usize {
    let mut lengths: Vec<_> = rows.iter().map(|row| row.inputs.len()).collect();
    lengths.sort_unstable_by_key(|&length| Reverse(length));
    let mut tokens = 0;
    let fitting = lengths.iter().take_while(|&length| {
        tokens += length;
        tokens <= TOKENS_PER_PASS
    });
    let step_rows = batch_size.min(rows.len());
    (1..=fitting.count()).rfind(|&count| step_rows.is_multiple_of(count)).unwrap_or(1)
}
