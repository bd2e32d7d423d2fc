//! The server's resident memory after each tenth of many requests.

use gemmnet::Result;

use crate::load::Load;
use crate::process::Server;
use crate::report;

#[derive(clap::Args)]
pub struct Memory {
    #[command(flatten)]
    load: Load,
    #[arg(long, default_value_t = 100_000)]
    requests: usize,
}

impl Memory {
    pub fn run(&self) -> Result<bool> {
        let sentences = self.load.sentences()?;
        let server = Server::start(gemmnet::models::fetch(&self.load.model)?, &[]);
        let tenth = self.requests / 10;
        let mut sizes = Vec::new();
        for round in 1..=10 {
            let answers = self.load.send(&server, &sentences, tenth);
            assert!(answers.iter().all(|answer| answer.status == 200));
            sizes.push(server.megabytes("VmRSS"));
            println!("{:>7} requests: {:.2} MB", round * tenth, sizes[round - 1]);
        }
        // Even the smallest allocation in each request would add up to more.
        let growth = (sizes[9] - sizes[0]) * 1e6 / (9 * tenth) as f64;
        let figure = format!("growth after the first tenth: {growth:.1} bytes a request");
        Ok(report(figure, "under 16", growth < 16.0))
    }
}
