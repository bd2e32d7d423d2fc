//! Measures `tasks::Transcriber` on a real model, which it downloads, and on the speech in a file.
//!
//! ```text
//! cargo bench --features audio,hf-hub --bench speech -- race story.wav --python .venv-interop/bin/python
//! cargo bench --features audio,hf-hub --bench speech -- memory minute.mp3 hour.mp3
//! ```

mod memory;
#[path = "../common/peer.rs"]
mod peer;
mod race;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use gemmnet::Result;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, global = true, default_value = "openai/whisper-tiny")]
    model: PathBuf,
    #[arg(long, global = true, default_value_t = 2)]
    threads: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Times the first minute of a file beside transformers
    Race(race::Race),
    /// Prints the heap that each file takes
    Memory(memory::Memory),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    // A plain `cargo bench` names no command, and downloads nothing.
    let Some(command) = cli.command else { return Ok(()) };
    let folder = gemmnet::models::fetch(&cli.model)?;
    match command {
        Command::Race(race) => race.run(&folder, cli.threads),
        Command::Memory(memory) => memory.run(&folder, cli.threads),
    }
}
