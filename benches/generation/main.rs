//! Times SmolLM2 through `Generator` beside transformers' `generate`, both in f32.
//!
//! It downloads the model. The two sides take turns, and must write the same tokens.

#[path = "../common/peer.rs"]
mod peer;

use std::num::NonZero;
use std::time::Instant;

use clap::Parser;
use gemmnet::tasks::{Generator, Reply, ReplySettings};
use gemmnet::{Error, Result, models};
use peer::Peer;
use serde::Deserialize;
use serde_json::json;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SUBJECTS: [&str; 8] = ["sea", "moon", "city", "forest", "king", "cat", "war", "river"];

#[derive(Parser)]
struct Options {
    /// A Python that has PyTorch and transformers.
    #[arg(long, default_value = "python3")]
    python: String,
    /// The threads of each side.
    #[arg(long, default_value = "1")]
    threads: NonZero<usize>,
    /// The turns that each side takes, of which the best counts.
    #[arg(long, default_value = "3")]
    turns: NonZero<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Workload {
    name: &'static str,
    prompts: Vec<String>,
    new_tokens: usize,
    /// The tokens that the rate counts.
    counted: usize,
}

#[derive(Deserialize)]
struct Run {
    seconds: f64,
    tokens: Vec<Vec<usize>>,
}

fn workloads(generator: &Generator) -> Result<[Workload; 3]> {
    let tokenizer = generator.tokenizer().expect("a generator has one");
    let sentences = SUBJECTS.map(|subject| format!("Here is a long story about the {subject}."));
    let long = tokenizer.decode(&tokenizer.ids(&sentences.join(" ").repeat(8))?[..512])?;
    Ok([
        Workload { name: "a prompt of 512", prompts: vec![long], new_tokens: 1, counted: 512 },
        Workload {
            name: "decoding 64",
            prompts: sentences[..1].into(),
            new_tokens: 64,
            counted: 64,
        },
        Workload {
            name: "eight together",
            prompts: sentences.into(),
            new_tokens: 64,
            counted: 512,
        },
    ])
}

/// Times the way from the prompts' texts to the replies' texts.
fn run(generator: &Generator, workload: &Workload) -> Result<Run> {
    let count = workload.new_tokens;
    let settings = ReplySettings::new().min_tokens(count).max_tokens(count);
    let start = Instant::now();
    let replies = workload.prompts.iter().map(|prompt| generator.start(prompt, &settings));
    let mut replies = replies.collect::<Result<Vec<_>>>()?;
    while replies.iter().any(|reply| reply.stop_reason().is_none()) {
        generator.step(&mut replies)?;
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok(Run { seconds, tokens: replies.iter().map(Reply::tokens).map(Vec::from).collect() })
}

fn main() -> Result<()> {
    let options = Options::parse();
    let threads = options.threads.get();
    let folder = models::fetch(MODEL)?;
    let start = Instant::now();
    let generator = Generator::load(&folder)?.threads(threads);
    println!("Loading takes {:.2} s.\n", start.elapsed().as_secs_f64());
    let mut command = Peer::command(&options.python, "generation/peer.py");
    let mut peer = Peer::start(command.arg(&folder).arg(threads.to_string()))?;

    println!("| tokens a second | gemmnet | PyTorch | speed-up |\n|---|---|---|---|");
    for workload in workloads(&generator)? {
        let mut ours = f64::INFINITY;
        let mut theirs = f64::INFINITY;
        for _ in 0..options.turns.get() {
            let request = json!({"prompts": workload.prompts, "new_tokens": workload.new_tokens});
            let expected: Run = peer.ask(request)?;
            let found = run(&generator, &workload)?;
            if found.tokens != expected.tokens {
                return Err(Error::other(format!("{}: the tokens differ", workload.name)));
            }
            ours = ours.min(found.seconds);
            theirs = theirs.min(expected.seconds);
        }
        let rate = |seconds| workload.counted as f64 / seconds;
        let speed_up = theirs / ours;
        println!("| {} | {:.1} | {:.1} | {speed_up:.2} |", workload.name, rate(ours), rate(theirs));
    }
    Ok(())
}
