//! Times shapes that the race does not have beside PyTorch, to find work that nobody has tuned.
//!
//! ```text
//! cargo bench --features hf-hub,tokenizers --bench breadth -- --python .venv-interop/bin/python GRU
//! ```

mod comparison;
mod networks;
#[path = "../common/peer.rs"]
mod peer;
mod tasks;

use std::num::NonZero;
use std::path::PathBuf;

use clap::Parser;
use gemmnet::Result;

use comparison::Comparison;

#[derive(Parser)]
struct Options {
    /// Times only the cases whose names contain one of these.
    names: Vec<String>,
    /// A Python that has PyTorch and sentence-transformers. Without one, nothing is timed.
    #[arg(long)]
    python: Option<PathBuf>,
    /// The threads of each side.
    #[arg(long, default_value = "1")]
    threads: NonZero<usize>,
    /// The turns that each side takes, of which the median counts.
    #[arg(long, default_value = "5")]
    turns: NonZero<usize>,
    /// The inputs of a task's large case.
    #[arg(long, default_value = "10000")]
    many: NonZero<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Some(python) = &options.python else { return Ok(()) };
    let mut comparison = Comparison::start(python, &options)?;
    networks::compare(&mut comparison)?;
    tasks::compare(&mut comparison, options.many.get())
}
