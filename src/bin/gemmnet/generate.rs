//! `gemmnet generate`: the text that follows a prompt.

use std::path::Path;
use std::time::Instant;

use clap::Args;
use gemmnet::Result;

use crate::Global;
use crate::io::lines::{Lines, MAX_LINE_BYTES};
use crate::io::{STDIN, stderr, wrong};
use crate::model::ModelOptions;
use crate::reply::{self, Choices};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    /// The text to continue [default: standard input, without its last newline]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let generator = reply::load_generator(&options.model, global)?;
    let prompt = options.prompt.clone().map_or_else(piped_prompt, Ok)?;
    let start = Instant::now();
    let mut reply = generator.start(&prompt, &options.choices.settings())?;
    reply::print(&generator, &mut reply, global)?;
    let count = reply.tokens().len();
    let rate = count as f64 / start.elapsed().as_secs_f64();
    stderr::say(format_args!("{count} tokens, {rate:.1} a second"));
    Ok(())
}

fn piped_prompt() -> Result<String> {
    let stdin = Path::new(STDIN);
    let mut prompt = String::new();
    for line in Lines::open(stdin)? {
        prompt += &line?;
        if prompt.len() > MAX_LINE_BYTES {
            return Err(wrong(stdin, format_args!("it is longer than {MAX_LINE_BYTES} bytes")));
        }
        prompt.push('\n');
    }
    prompt.pop();
    Ok(prompt)
}
