//! Searches, classifies and generates with published models, and fine-tunes them.
//!
//! ```text
//! make pretrained ARGS='search README.md "how fast is it?"'
//! make pretrained ARGS='classify cat.jpg'
//! make pretrained ARGS='generate "Once upon a time"'
//! make pretrained ARGS=chat
//! make pretrained ARGS='transcribe speech.mp3'
//! make pretrained ARGS='tune questions.csv --save tuned'
//! make pretrained ARGS='predict --model tuned "Where is my card?"'
//! ```

#[cfg(feature = "chat")]
mod chat;
mod classify;
mod files;
mod generate;
mod search;
#[cfg(test)]
mod tests;
#[cfg(feature = "audio")]
mod transcribe;
mod tune;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use gemmnet::models;
use gemmnet::{Error, Result};

const TEXT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const PICTURE_MODEL: &str = "timm/resnet18.a1_in1k";
const LANGUAGE_MODEL: &str = "distilbert/distilgpt2";

/// Serves and fine-tunes published models.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Ranks the lines of a file for a query [model: sentence-transformers/all-MiniLM-L6-v2]
    Search(search::Search),
    /// Prints the five likeliest classes of a picture [model: timm/resnet18.a1_in1k]
    Classify(classify::Classify),
    /// Continues a prompt [model: distilbert/distilgpt2]
    Generate(generate::Generate),
    /// Replies to each line of the input [model: HuggingFaceTB/SmolLM2-135M-Instruct]
    #[cfg(feature = "chat")]
    Chat(chat::Chat),
    /// Writes down the speech in a file [model: openai/whisper-tiny]
    #[cfg(feature = "audio")]
    Transcribe(transcribe::Transcribe),
    /// Fine-tunes a classifier of texts or pictures [model: that of `search` or of `classify`]
    Tune(tune::Tune),
    /// Prints the class of each text or picture, from a model that `tune` saved
    Predict(classify::Predict),
}

#[derive(Args)]
struct Common {
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, global = true, value_name = "NAME_OR_FOLDER")]
    model: Option<PathBuf>,
    /// [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
}

impl Common {
    /// Returns the folder of the chosen model, which it downloads if need be.
    fn folder(&self, default: &str) -> Result<PathBuf> {
        models::fetch(self.model.as_deref().unwrap_or(default.as_ref()))
    }
}

fn notify(notice: &str) {
    eprintln!("notice: {notice}");
}

/// Prints a line at once, and without the control codes that a terminal would obey.
fn print(out: &mut impl Write, line: impl AsRef<str>) -> Result<()> {
    let line = line.as_ref().replace(|c: char| c.is_control() && c != '\t', " ");
    writeln!(out, "{line}").and_then(|()| out.flush()).map_err(Error::other)
}

impl Cli {
    fn run(self, out: &mut (impl Write + Send)) -> Result<()> {
        match self.command {
            Command::Search(search) => search.run(&self.common, out),
            Command::Classify(classify) => classify.run(&self.common, out),
            Command::Generate(generate) => generate.run(&self.common, out),
            #[cfg(feature = "chat")]
            Command::Chat(chat) => chat.run(&self.common, io::stdin().lock(), out),
            #[cfg(feature = "audio")]
            Command::Transcribe(transcribe) => transcribe.run(&self.common, out),
            Command::Tune(tune) => tune.run(&self.common, out),
            Command::Predict(predict) => predict.run(&self.common, out),
        }
    }
}

fn main() -> ExitCode {
    match Cli::parse().run(&mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
