//! The most that the heap holds while a file is transcribed. OpenBLAS's own buffers are not counted.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use gemmnet::Result;
use gemmnet::tasks::Transcriber;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

#[derive(Args)]
pub struct Memory {
    /// Files of speech
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl Memory {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        for file in self.files {
            let transcriber = Transcriber::load(model)?.threads(threads);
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
}
