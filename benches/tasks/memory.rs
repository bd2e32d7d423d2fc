//! The most that the heap holds while lines are embedded. OpenBLAS's own buffers are not counted.

use std::path::Path;
use std::time::Instant;

use clap::Args;
use gemmnet::Result;
use gemmnet::tasks::Embedder;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

#[derive(Args)]
pub struct Memory {
    #[arg(long, default_value_t = 100_000)]
    lines: usize,
}

impl Memory {
    pub fn run(self, model: &Path, threads: usize) -> Result<()> {
        let line = |number: usize| format!("card {number} is {}late", "very ".repeat(number % 13));
        let lines: Vec<_> = (0..self.lines).map(line).collect();
        for count in [self.lines / 10, self.lines] {
            let embedder = Embedder::load(model)?.threads(threads);
            let before = HEAP.current_usage();
            HEAP.reset_peak_usage();
            let start = Instant::now();
            let vectors = embedder.embed(&lines[..count])?;
            let speed = count as f64 / start.elapsed().as_secs_f64();
            let results = vectors.len() * size_of::<f32>();
            let beyond = HEAP.peak_usage() - before - results;
            println!(
                "{count} lines: {:.1} MB of results and {:.1} MB beside them, {speed:.0} lines a second",
                results as f64 / 1e6,
                beyond as f64 / 1e6
            );
        }
        Ok(())
    }
}
