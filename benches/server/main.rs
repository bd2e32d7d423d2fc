//! Measures `gemmnet serve` under load, on Linux. The server has two threads for its model.
//!
//! ```text
//! cargo bench --features cli --bench server -- throughput sentences.txt
//! cargo bench --features cli --bench server -- chats
//! cargo bench --features cli --bench server -- memory sentences.txt --model tests/models/fixtures/bert
//! ```

mod chats;
mod load;
mod memory;
#[allow(dead_code, reason = "the benchmark uses only a part")]
#[path = "../../tests/server/process.rs"]
mod process;
mod throughput;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gemmnet::Result;

/// As many as `process` gives a server.
const THREADS: usize = 2;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Cargo passes this to every benchmark.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Compares clients that send single sentences with embedding their file at once
    Throughput(throughput::Throughput),
    /// Compares eight chats at once with each alone
    Chats(chats::Chats),
    /// Follows the server's memory over many requests
    Memory(memory::Memory),
}

/// Fails if a target is missed.
fn main() -> Result<ExitCode> {
    let is_met = match Cli::parse().command {
        Some(Command::Throughput(throughput)) => throughput.run()?,
        Some(Command::Chats(chats)) => chats.run()?,
        Some(Command::Memory(memory)) => memory.run()?,
        // A plain `cargo bench` names no command, and downloads nothing.
        None => true,
    };
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints a figure beside its target, and returns whether it meets that.
fn report(figure: String, target: &str, is_met: bool) -> bool {
    println!("{figure} (target: {target}, {})", if is_met { "met" } else { "MISSED" });
    is_met
}

fn largest_difference<'a>(pairs: impl Iterator<Item = (&'a f32, &'a f32)>) -> f32 {
    pairs.map(|(first, second)| (first - second).abs()).fold(0.0, f32::max)
}
