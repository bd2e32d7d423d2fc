//! Measures `gemmnet::tasks` on a real model, which it downloads.
//!
//! ```text
//! cargo bench --features hf-hub,tokenizers --bench tasks -- memory
//! cargo bench --features hf-hub,tokenizers --bench tasks -- pairs train.csv --python python --save tuned
//! cargo bench --features hf-hub,tokenizers --bench tasks -- neighbours train.csv test.csv --model tuned/gemmnet
//! ```

mod memory;
mod neighbours;
mod pairs;
#[path = "../common/peer.rs"]
mod peer;
mod rows;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use gemmnet::Result;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, global = true, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    #[arg(long, global = true, default_value_t = 2)]
    threads: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Compares the heap that embedding takes for many lines with that for a tenth of them
    Memory(memory::Memory),
    /// Tunes the embedder for one epoch on pairs of texts that have one label
    Pairs(pairs::Pairs),
    /// Measures how often a text's nearest neighbour has its label
    Neighbours(neighbours::Neighbours),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    // A plain `cargo bench` names no command, and downloads nothing.
    let Some(command) = cli.command else { return Ok(()) };
    let folder = gemmnet::models::fetch(&cli.model)?;
    match command {
        Command::Memory(memory) => memory.run(&folder, cli.threads),
        Command::Pairs(pairs) => pairs.run(&folder, cli.threads),
        Command::Neighbours(neighbours) => neighbours.run(&folder, cli.threads),
    }
}
