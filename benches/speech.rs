//! Prints the most that the heap holds while `tasks::Transcriber` works through each file. OpenBLAS's
//! own buffers are not counted. The race has its speed.
//!
//! ```text
//! cargo bench --features audio,hf-hub --bench speech -- minute.mp3 hour.mp3
//! ```

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use gemmnet::Result;
use gemmnet::tasks::Transcriber;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

#[derive(Parser)]
struct Options {
    /// Files of speech
    files: Vec<PathBuf>,
    /// A model's name on the Hugging Face Hub, or its folder
    #[arg(long, default_value = "openai/whisper-tiny")]
    model: PathBuf,
    #[arg(long, default_value_t = 2)]
    threads: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    for file in options.files {
        let transcriber = Transcriber::load(&options.model)?.threads(options.threads);
        let loaded = HEAP.current_usage();
        HEAP.reset_peak_usage();
        let start = Instant::now();
        let transcript = transcriber.transcribe(&file)?;
        println!(
            "{}: {} words up to {:.0} s, in {:.1} s, with {:.1} MB beside the model's {:.1} MB",
            file.display(),
            transcript.text.split_whitespace().count(),
            transcript.segments.last().map_or(0.0, |last| last.end),
            start.elapsed().as_secs_f64(),
            (HEAP.peak_usage() - loaded) as f64 / 1e6,
            loaded as f64 / 1e6
        );
    }
    Ok(())
}
