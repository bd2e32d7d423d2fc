//! Holds a chat model to its targets for memory, start-up and the quality of int8. The race has its speed.
//!
//! ```text
//! cargo bench --features chat,hf-hub --bench chat -- book.txt
//! ```

mod perplexity;
mod process;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};
use gemmnet::{Error, Network, Result, models};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const MOST_SECONDS_TO_START: f64 = 1.0;
const MOST_PERCENT_OF_PERPLEXITY: f64 = 1.0;

#[derive(Parser)]
struct Options {
    /// The text to measure perplexity on. Without one, nothing is measured.
    text: Option<PathBuf>,
    /// The most tokens to read of the text.
    #[arg(long, default_value = "4096")]
    tokens: NonZero<usize>,
    #[arg(long, default_value = "2")]
    threads: NonZero<usize>,
    /// The bench starts itself with this, to chat in a process that has done nothing else.
    #[arg(long, hide = true, requires = "folder")]
    chat_with: Option<Weights>,
    #[arg(long, hide = true)]
    folder: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Weights {
    Published,
    Int8,
}

impl Weights {
    fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Int8 => "int8",
        }
    }

    fn most_megabytes(self) -> f64 {
        match self {
            Self::Published => 400.0,
            Self::Int8 => 260.0,
        }
    }

    fn load(self, folder: &Path) -> Result<Network> {
        match self {
            Self::Published => models::load(folder),
            // Rounding after loading would hold all the published weights for a moment.
            Self::Int8 => models::Loader::new(folder).int8().load(),
        }
    }
}

fn print_row(check: &str, measured: f64, bound: f64) {
    let verdict = if measured < bound { "met" } else { "**missed**" };
    println!("| {check} | {measured:.2} | {bound} | {verdict} |");
}

fn main() -> Result<()> {
    let options = Options::parse();
    let threads = options.threads.get();
    if let (Some(weights), Some(folder)) = (options.chat_with, &options.folder) {
        return process::chat(weights.load(folder)?, threads);
    }
    let Some(path) = options.text else { return Ok(()) };
    let text = std::fs::read_to_string(&path)
        .map_err(|cause| Error::other(format!("{}: {cause}", path.display())))?;
    let folder = models::fetch(MODEL)?;

    println!("| check | measured | below | target |\n|---|---|---|---|");
    for weights in [Weights::Published, Weights::Int8] {
        let name = weights.name();
        let cost = process::measure(&folder, weights, threads)?;
        print_row(&format!("{name}: peak resident MB"), cost.megabytes, weights.most_megabytes());
        let check = format!("{name}: seconds to the first token");
        print_row(&check, cost.seconds_to_first_token, MOST_SECONDS_TO_START);
    }

    let mut tokens = models::Tokenizer::load(&folder)?.ids(&text)?;
    tokens.truncate(options.tokens.get());
    let published = perplexity::of(Weights::Published.load(&folder)?, &tokens, threads)?;
    let int8 = perplexity::of(Weights::Int8.load(&folder)?, &tokens, threads)?;
    let count = tokens.len();
    let check = format!("int8: % more perplexity on {count} tokens, {int8:.3} for {published:.3}");
    print_row(&check, 100.0 * (int8 / published - 1.0), MOST_PERCENT_OF_PERPLEXITY);
    Ok(())
}
