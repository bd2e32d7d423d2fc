//! Eight chats at once against each alone: their texts through the server, and their logits.
//!
//! The server shows no logits. They come from `Network::advance`, which it calls for each step.

use std::path::PathBuf;
use std::time::Instant;

use gemmnet::data::Ragged;
use gemmnet::ndarray::{Array1, aview1};
use gemmnet::network::{Sampler, Sequence};
use gemmnet::tasks::{Generator, Message};
use gemmnet::{Network, Result, Workspace};
use serde_json::json;

use crate::process::{Server, at_once};
use crate::{THREADS, largest_difference, report};

const QUESTIONS: [&str; 8] = [
    "Why is the sky blue?",
    "Write a short poem about rain.",
    "Explain what a hash table is, and when a sorted list is the better choice.",
    "Give me a recipe for pancakes.",
    "Tell a story.",
    "What should I see on a first visit to Lisbon, if I have only two days and no car?",
    "How do vaccines work?",
    "List ten animals, with one fact about each.",
];

#[derive(clap::Args)]
pub struct Chats {
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The length of each reply
    #[arg(long, default_value_t = 32)]
    tokens: usize,
}

/// A reply that is being decoded greedily, with the logits of each of its tokens.
struct Decoding {
    sequence: Sequence,
    unread: Vec<usize>,
    logits: Vec<Array1<f32>>,
}

impl Chats {
    pub fn run(&self) -> Result<bool> {
        let folder = gemmnet::models::fetch(&self.model)?;
        let texts_agree = self.compare_texts(&Server::start(&folder, &[]));

        let generator = Generator::load(&folder)?;
        let tokenizer = generator.tokenizer().expect("a generator has a tokenizer");
        let prompts = QUESTIONS.map(|question| tokenizer.chat_prompt(&[Message::user(question)]));
        let prompts = prompts.into_iter().collect::<Result<Vec<_>>>()?;
        let mut difference = 0.0_f32;
        for (prompt, together) in prompts.chunks(1).zip(self.decode(generator.network(), &prompts)?)
        {
            let alone = self.decode(generator.network(), prompt)?.remove(0);
            let pairs = alone.logits.iter().flatten().zip(together.logits.iter().flatten());
            difference = difference.max(largest_difference(pairs));
        }
        let figure = format!("largest difference from a logit alone: {difference:.1e}");
        Ok(report(figure, "1e-4", difference <= 1e-4) && texts_agree)
    }

    fn compare_texts(&self, server: &Server) -> bool {
        let ask = |number: usize| {
            let request = json!({
                "messages": [Message::user(QUESTIONS[number])],
                "temperature": 0,
                "min_tokens": self.tokens,
                "max_tokens": self.tokens,
            });
            server.post("/v1/chat/completions", request).json()["choices"][0]["message"].take()
        };
        let rate =
            |start: Instant| (QUESTIONS.len() * self.tokens) as f64 / start.elapsed().as_secs_f64();
        ask(0);
        let start = Instant::now();
        let alone = Vec::from_iter((0..QUESTIONS.len()).map(ask));
        let rate_alone = rate(start);
        let start = Instant::now();
        let together = at_once(QUESTIONS.len(), ask);
        println!("tokens a second: {rate_alone:.1} one chat at a time, {:.1} at once", rate(start));
        let same =
            alone.iter().zip(&together).filter(|(alone, together)| alone == together).count();
        report(format!("replies with the same text: {same}"), "8", same == QUESTIONS.len())
    }

    /// Decodes replies together. One more joins at each step, as if its request had just come.
    fn decode(&self, network: &Network, prompts: &[Vec<usize>]) -> Result<Vec<Decoding>> {
        let mut workspace = Workspace::new().threads(THREADS);
        let mut waiting = prompts.iter().cloned();
        let mut replies = Vec::new();
        loop {
            let start = |unread| Decoding { sequence: Sequence::new(), unread, logits: Vec::new() };
            replies.extend(waiting.next().map(start));
            let mut running =
                Vec::from_iter(replies.iter_mut().filter(|own| own.logits.len() < self.tokens));
            if running.is_empty() {
                return Ok(replies);
            }
            let tokens = Ragged::new(running.iter().map(|reply| aview1(&reply.unread)))?;
            let mut sequences = Vec::from_iter(running.iter_mut().map(|reply| &mut reply.sequence));
            let logits = network.advance(&mut workspace, &mut sequences, &tokens)?;
            for (reply, logits) in running.into_iter().zip(logits.rows()) {
                reply.unread = vec![Sampler::greedy().sample(&logits.to_vec())?];
                reply.logits.push(logits.to_owned());
            }
        }
    }
}
