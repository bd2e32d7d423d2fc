//! A chat in a process of its own, and what that process costs. It needs Linux.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use gemmnet::tasks::{Generator, Message, ReplySettings};
use gemmnet::{Error, Network, Result};

use crate::Weights;

const QUESTION: &str = "Tell me a long story about a lighthouse.";
const REPLY_TOKENS: usize = 128;
/// The median time counts, since the first start may have to read the files from the disk.
const STARTS: usize = 3;

pub struct Cost {
    pub seconds_to_first_token: f64,
    pub megabytes: f64,
}

/// Prints an empty line at the reply's first token, and the peak resident megabytes after its last.
pub fn chat(net: Network, threads: usize) -> Result<()> {
    let generator = Generator::new(net)?.threads(threads);
    let settings = ReplySettings::new().min_tokens(REPLY_TOKENS).max_tokens(REPLY_TOKENS);
    let mut reply = generator.start_chat(&[Message::user(QUESTION)], &settings)?;
    while reply.stop_reason().is_none() {
        generator.step(&mut [&mut reply])?;
        if reply.tokens().len() == 1 {
            println!();
        }
    }
    println!("{}", peak_megabytes()?);
    Ok(())
}

fn peak_megabytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status").map_err(Error::other)?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = peak.ok_or_else(|| Error::other("/proc/self/status has no VmHWM"))?;
    Ok(peak.trim().parse::<f64>().map_err(Error::other)? * 1024.0 / 1e6)
}

pub fn measure(folder: &Path, weights: Weights, threads: usize) -> Result<Cost> {
    let mut command = Command::new(std::env::current_exe().map_err(Error::other)?);
    command.args(["--chat-with", weights.name(), "--threads", &threads.to_string()]);
    command.arg("--folder").arg(folder).stdout(Stdio::piped());
    let mut costs = (0..STARTS).map(|_| run(&mut command)).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.seconds_to_first_token.total_cmp(&b.seconds_to_first_token));
    Ok(Cost {
        seconds_to_first_token: costs[STARTS / 2].seconds_to_first_token,
        megabytes: costs.iter().map(|cost| cost.megabytes).fold(0.0, f64::max),
    })
}

fn run(command: &mut Command) -> Result<Cost> {
    let start = Instant::now();
    let mut process = command.spawn().map_err(Error::other)?;
    let mut lines = BufReader::new(process.stdout.take().expect("it is piped")).lines();
    lines.next();
    let seconds_to_first_token = start.elapsed().as_secs_f64();
    let peak = lines.next();
    let status = process.wait().map_err(Error::other)?;
    let peak = peak.ok_or_else(|| Error::other(format!("the chat ended early, with {status}")))?;
    let megabytes = peak.map_err(Error::other)?.parse().map_err(Error::other)?;
    Ok(Cost { seconds_to_first_token, megabytes })
}
