//! Single sentences from many clients, against `Embedder::embed` on all of them.

use std::time::Instant;

use gemmnet::tasks::Embedder;
use gemmnet::{Error, Result};

use crate::load::Load;
use crate::process::Server;
use crate::{THREADS, largest_difference, report};

const WARM_UP: usize = 200;

#[derive(clap::Args)]
pub struct Throughput {
    #[command(flatten)]
    load: Load,
    /// How often the two take turns
    #[arg(long, default_value = "3")]
    rounds: std::num::NonZeroUsize,
}

impl Throughput {
    pub fn run(&self) -> Result<bool> {
        let sentences = self.load.sentences()?;
        let count = sentences.len();
        let folder = gemmnet::models::fetch(&self.load.model)?;
        let embedder = Embedder::load(&folder)?.threads(THREADS);
        let server = Server::start(&folder, &[]);
        embedder.embed(&sentences[..WARM_UP.min(count)])?;
        self.load.send(&server, &sentences, WARM_UP);

        let mut ratios = Vec::new();
        let mut answers = Vec::new();
        for _ in 0..self.rounds.get() {
            let start = Instant::now();
            embedder.embed(&sentences)?;
            let direct = count as f64 / start.elapsed().as_secs_f64();
            let start = Instant::now();
            answers = self.load.send(&server, &sentences, count);
            let served = count as f64 / start.elapsed().as_secs_f64();
            println!("sentences a second: {direct:.0} at once, {served:.0} through the server");
            ratios.push(served / direct);
        }
        ratios.sort_by(f64::total_cmp);
        let ratio = ratios[(ratios.len() - 1) / 2];
        let batch = server.metric("batch_size_sum") / server.metric("batch_size_count");
        println!("a batch had {batch:.1} sentences on average");
        let is_fast = report(format!("median ratio: {ratio:.2}"), "0.8", ratio >= 0.8);

        let mut difference = 0.0_f32;
        for (sentence, answer) in sentences.iter().zip(answers) {
            let served = answer.json()["data"][0]["embedding"].take();
            let served: Vec<f32> = serde_json::from_value(served).map_err(Error::other)?;
            let alone = embedder.embed(&[sentence])?;
            assert_eq!(served.len(), alone.len());
            difference = difference.max(largest_difference(served.iter().zip(&alone)));
        }
        let figure = format!("largest difference from a vector alone: {difference:.1e}");
        Ok(report(figure, "1e-5", difference <= 1e-5) && is_fast)
    }
}
