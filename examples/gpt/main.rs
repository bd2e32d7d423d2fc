//! Trains a small GPT on the characters of a text, and writes in its manner.
//!
//! ```sh
//! cargo run --release --example gpt                  # briefly, on this crate's manual
//! cargo run --release --example gpt -- --download    # nanoGPT's recipe, on Shakespeare
//! ```

#[path = "../mnist/download.rs"]
mod download;
mod model;
#[cfg(test)]
mod tests;
mod text;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use gemmnet::loss::CrossEntropy;
use gemmnet::network::Sampler;
use gemmnet::optim::{AdamW, Schedule};
use gemmnet::train::Control;
use gemmnet::{Dataset, Error, Network, Result, Trainer, Workspace};

use text::Alphabet;

const SHAKESPEARE: &str =
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare";
/// This is the file's name and its SHA-256.
const PLAYS: (&str, &str) =
    ("input.txt", "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed");
const MANUAL: &str = concat!(
    include_str!("../../docs/guide.md"),
    include_str!("../../docs/architecture.md"),
    include_str!("../../docs/tables.md"),
    include_str!("../../docs/sequences.md"),
);

/// Trains a small GPT on the characters of a text, and prints a sample.
#[derive(Parser)]
struct Options {
    /// Train on this UTF-8 file, whose last tenth is held out
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Train on 1 MB of Shakespeare, which is fetched into ~/.cache/gemmnet
    #[arg(long, conflicts_with = "data")]
    download: bool,
    /// The seed of the weights, the batches and the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of steps [default: 2000; 300 on the manual; 0 with --load]
    #[arg(long)]
    steps: Option<usize>,
    /// The most threads to use [default: one for each core]
    #[arg(long)]
    threads: Option<usize>,
    /// Save the model to this file, with its characters
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Start from a saved model; without a text, only print a sample
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    /// The text that the sample continues [default: the first character of the alphabet]
    #[arg(long)]
    prompt: Option<String>,
    /// The number of characters in the sample
    #[arg(long, default_value_t = 500)]
    length: usize,
}

impl Options {
    /// Returns the text, if there is one, and the number of steps to take on it.
    fn text_and_steps(&self) -> Result<(Option<String>, usize)> {
        let path = match self.download {
            true => Some(download::cached("shakespeare", &[SHAKESPEARE], &[PLAYS])?.join(PLAYS.0)),
            false => self.data.clone(),
        };
        let (text, steps) = match (path, &self.load) {
            (Some(path), None) => (Some(text::read(&path)?), 2_000),
            (Some(path), Some(_)) => (Some(text::read(&path)?), 0),
            (None, None) => (Some(MANUAL.to_owned()), 300),
            (None, Some(_)) if self.steps.is_none_or(|steps| steps == 0) => (None, 0),
            (None, Some(_)) => {
                return Err(Error::other("to train a loaded model, pass --data or --download"));
            }
        };
        Ok((text, self.steps.unwrap_or(steps)))
    }

    /// Refuses a place to save that would fail after the training, or would destroy the text.
    fn check_save(&self) -> Result<()> {
        let Some(path) = &self.save else { return Ok(()) };
        let data = self.data.as_ref().and_then(|data| data.canonicalize().ok());
        if data.is_some() && data == path.canonicalize().ok() {
            return Err(Error::other("--save names the file of --data"));
        }
        gemmnet::io::check_writable(path)
    }

    fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

fn main() -> ExitCode {
    match run(&Options::parse(), &mut std::io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options, out: &mut (impl Write + Send)) -> Result<()> {
    options.check_save()?;
    let (text, steps) = options.text_and_steps()?;
    let (mut net, alphabet) = match &options.load {
        Some(path) => {
            let net = Network::load(path)?;
            let alphabet = Alphabet::of_model(&net, path)?;
            (net, alphabet)
        }
        None => {
            let alphabet = Alphabet::of(text.as_deref().unwrap_or_default());
            // An empty text gets its own error below.
            (model::gpt(alphabet.size().max(1), options.seed)?, alphabet)
        }
    };
    alphabet.attach_to(&mut net);
    let tokens = text.map(|text| alphabet.encode(&text)).transpose()?;
    let data = tokens.as_deref().map(text::training_and_validation).transpose()?;
    let characters = net.param("wte.weight")?.shape()[0];
    if characters != alphabet.size() {
        return Err(Error::shape(
            "the alphabet",
            format!("{characters} characters"),
            alphabet.size(),
        ));
    }
    // A bad prompt is refused before the training, not after it.
    let prompt = options.prompt.as_ref().map_or(Ok(vec![0]), |prompt| alphabet.encode(prompt))?;
    let (mut workspace, sampler) =
        (Workspace::new().threads(options.threads()), Sampler::new(options.seed).temperature(0.8));
    drop(net.generate(&mut workspace, &prompt, sampler.clone())?);

    if let Some([training, _]) = data.as_ref().filter(|_| steps > 0) {
        train(&mut net, training, steps, options, out)?;
    }
    if let Some(path) = &options.save {
        net.save(path)?;
    }
    let drawn = net.generate(&mut workspace, &prompt, sampler)?.take(options.length);
    let sample =
        prompt.iter().copied().map(Ok).chain(drawn).map(|token| Ok(alphabet.decode(token?)));
    writeln!(out, "\n{}\n", sample.collect::<Result<String>>()?).map_err(Error::other)?;
    if let Some([_, validation]) = &data {
        let loss = trainer(steps, options).evaluate(&net, validation)?.loss;
        writeln!(out, "validation loss: {loss:.4}").map_err(Error::other)?;
    }
    Ok(())
}

/// Sets up nanoGPT's recipe. A run of fewer steps than its 2,000 warms up for a twentieth of them.
fn trainer<'a>(steps: usize, options: &Options) -> Trainer<'a> {
    let optimizer = AdamW::new(1e-3).betas(0.9, 0.99).weight_decay(0.1).decay_matrices_only();
    let warm_up = (steps / 20).min(100);
    Trainer::new(CrossEntropy::new(), optimizer)
        .schedule(Schedule::cosine(steps - warm_up, 0.1).warm_up(warm_up))
        .batch_size(12)
        .clip_norm(1.0)
        .seed(options.seed)
        .threads(options.threads())
}

fn train(
    net: &mut Network,
    data: &Dataset<'_>,
    steps: usize,
    options: &Options,
    out: &mut (impl Write + Send),
) -> Result<()> {
    let parameters = net.summary(1)?.parameters();
    writeln!(out, "{parameters} parameters, {} windows of text", data.rows())
        .map_err(Error::other)?;
    let start = Instant::now();
    // An epoch has at least one step, so the callback ends the run.
    let mut trainer = trainer(steps, options).epochs(steps).on_step(|step, _| {
        let is_last = step.step == steps as u64;
        if is_last || step.step.is_multiple_of(100) {
            let (number, loss, seconds) = (step.step, step.loss, start.elapsed().as_secs_f64());
            writeln!(out, "step {number:>5}   loss {loss:.4}   {seconds:6.1} s")
                .map_err(Error::other)?;
        }
        Ok(if is_last { Control::Stop } else { Control::Continue })
    });
    trainer.fit(net, data).map(drop)
}
