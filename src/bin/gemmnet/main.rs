//! The `gemmnet` command, which is a thin layer over `gemmnet::tasks` and `gemmnet::table`.
//!
//! Each subcommand has a module with its `Options` and a function `run`. Results go to standard output,
//! and everything else to standard error.

mod chat;
mod classify;
mod completions;
mod embed;
mod generate;
mod inspect;
mod io;
mod model;
mod reply;
mod rerank;
mod serve;
mod table;
mod transcribe;
mod tune;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use gemmnet::{Error, Result};

use io::stderr;

/// Shells report this status for a program that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

/// Runs, tunes and serves neural networks on a CPU.
#[derive(Parser)]
#[command(name = "gemmnet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Makes a vector of each line of text, or of each picture
    Embed(embed::Options),
    /// Ranks lines of text for a query
    Rerank(rerank::Options),
    /// Labels each line of text or each picture, or finds the entities in each line
    Classify(classify::Options),
    /// Continues a prompt, and prints the new text
    Generate(generate::Options),
    /// Replies to each line of standard input, as one conversation
    Chat(chat::Options),
    /// Writes down the speech in a file
    Transcribe(transcribe::Options),
    /// Tunes a published model on labelled texts or pictures, entities, pairs or conversations
    Tune(Box<tune::Options>),
    /// Trains a model of a CSV file, and predicts with it
    #[command(subcommand)]
    Table(table::Command),
    /// Serves a model over HTTP, with OpenAI's routes for embeddings, chats and speech
    Serve(serve::Options),
    /// Prints a model's layers, shapes and memory
    Inspect(inspect::Options),
    /// Prints a script that completes this command in a shell
    Completions(completions::Options),
}

/// The flags that every subcommand takes.
#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// Prints the results as JSON, with one value on each line
    #[arg(long, global = true)]
    json: bool,
    /// The most threads to use, which never changes a result [default: all cores]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Global {
    fn threads(&self) -> Option<usize> {
        self.threads.map(NonZeroUsize::get)
    }

    /// Gives a task its number of threads, if the user has chosen one.
    fn limit<T>(&self, task: T, set_threads: impl FnMut(T, usize) -> T) -> T {
        self.threads().into_iter().fold(task, set_threads)
    }
}

fn run(Cli { command, global }: Cli) -> Result<()> {
    match command {
        Command::Embed(options) => embed::run(&options, &global),
        Command::Rerank(options) => rerank::run(&options, &global),
        Command::Classify(options) => classify::run(&options, &global),
        Command::Generate(options) => generate::run(&options, &global),
        Command::Chat(options) => chat::run(&options, &global),
        Command::Transcribe(options) => transcribe::run(&options, &global),
        Command::Tune(options) => tune::run(&options, &global),
        Command::Table(command) => table::run(&command, &global),
        Command::Serve(options) => serve::run(options, global.threads()),
        Command::Inspect(options) => inspect::run(&options, &global),
        Command::Completions(options) => completions::run(&options, Cli::command()),
    }
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Other(cause)) if cause.is::<tune::Interrupted>() => {
            stderr::say(cause);
            ExitCode::from(INTERRUPTED)
        }
        Err(error) => {
            stderr::say(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}
