//! What `generate` and `chat` share: the choice of tokens, and a reply that is printed as it comes.

use std::io::{self, IsTerminal};

use clap::Args;
use gemmnet::Result;
use gemmnet::network::Stop;
use gemmnet::tasks::{Ability, Generator, Reply, ReplySettings};
use serde::Serialize;

use crate::Global;
use crate::io::stdout::Stdout;
use crate::io::{printable, stderr};
use crate::model::ModelOptions;

#[derive(Args)]
pub struct Choices {
    /// The most tokens to write [default: the model's own limit, or 1024]
    #[arg(long, alias = "tokens", value_name = "N")]
    max_tokens: Option<usize>,
    /// Always takes the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "min_p", "seed"])]
    greedy: bool,
    /// Divides the logits, and 0 takes the likeliest token [default: the model's own]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Chooses among this many of the likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Chooses among the likeliest tokens that together have this probability
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Chooses among the tokens that are at least this many times as likely as the likeliest
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// Above 1, makes tokens that have come before less likely
    #[arg(long, value_name = "FACTOR")]
    repetition_penalty: Option<f32>,
    /// Fixes the choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Ends the text before this string, and may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
}

impl Choices {
    pub fn settings(&self) -> ReplySettings {
        let settings = ReplySettings::new().seed(self.seed);
        let temperature = if self.greedy { Some(0.0) } else { self.temperature };
        let settings = temperature.into_iter().fold(settings, ReplySettings::temperature);
        let settings = self.max_tokens.into_iter().fold(settings, ReplySettings::max_tokens);
        let settings = self.top_k.into_iter().fold(settings, ReplySettings::top_k);
        let settings = self.top_p.into_iter().fold(settings, ReplySettings::top_p);
        let settings = self.min_p.into_iter().fold(settings, ReplySettings::min_p);
        let penalty = self.repetition_penalty.into_iter();
        let settings = penalty.fold(settings, ReplySettings::repetition_penalty);
        self.stop.iter().fold(settings, ReplySettings::stop_at)
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    text: &'a str,
    prompt_tokens: usize,
    tokens: usize,
    stop_reason: &'static str,
}

pub fn load_generator(model: &ModelOptions, global: &Global) -> Result<Generator> {
    let generator = Generator::new(model.load_for(&[Ability::Generate])?)?;
    Ok(global.limit(generator, Generator::threads).on_notice(stderr::notify))
}

/// Writes a reply to its end, and prints its text and a newline.
pub fn print(generator: &Generator, reply: &mut Reply, global: &Global) -> Result<()> {
    let mut out = Stdout::new();
    let is_terminal = io::stdout().is_terminal();
    for piece in generator.stream(reply) {
        let piece = piece?;
        if !global.json {
            out.text(if is_terminal { printable(&piece, &['\n', '\t']) } else { piece })?;
            out.show()?;
        }
    }
    match global.json {
        true => out.json(&Answer::of(reply))?,
        false => out.text('\n')?,
    }
    out.show()
}

impl<'a> Answer<'a> {
    fn of(reply: &'a Reply) -> Self {
        Self {
            text: reply.text(),
            prompt_tokens: reply.prompt_tokens(),
            tokens: reply.tokens().len(),
            stop_reason: match reply.stop_reason() {
                Some(Stop::EndToken) => "end_token",
                Some(Stop::StopString) => "stop_string",
                Some(Stop::MaxTokens) => "max_tokens",
                Some(Stop::ContextFull) => "context_full",
                _ => "other",
            },
        }
    }
}
