//! Compares a LoRA step on SmolLM2 with PEFT's: its results, its time and its peak memory.
//!
//! Both sides start from one adapter, and take AdamW steps on one batch in `f32`.

#[path = "../common/peer.rs"]
mod peer;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use clap::{Parser, Subcommand};
use gemmnet::io::StateDict;
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array2, ArrayViewD, s};
use gemmnet::network::Lora;
use gemmnet::optim::{AdamW, Optimizer, Sgd};
use gemmnet::{Dataset, Error, Network, Result, Trainer, models};
use peer::Peer;
use serde_json::json;
use tempfile::TempDir;

const RANK: usize = 8;
const ROWS: usize = 4;
const TOKENS: usize = 256;
/// Both sides round differently, by this share of a tensor's largest value.
const TOLERANCE: f32 = 1e-4;

#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    measure: Measure,
    /// A Llama-style model's name or folder.
    #[arg(long, global = true, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The layers that get adapters, such as `q_proj,v_proj`. By default all do.
    #[arg(long, global = true, value_delimiter = ',')]
    layers: Vec<String>,
    /// A Python that has PyTorch, transformers and PEFT.
    #[arg(long, global = true, default_value = "python3")]
    python: String,
    /// The threads of each side.
    #[arg(long, global = true, default_value = "1")]
    threads: NonZero<usize>,
    /// `cargo bench` passes this.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Measure {
    /// Each side opens the other's adapter, and the logits and the gradients must agree.
    Results,
    /// The sides take steps in turn, after one to warm up.
    Speed {
        /// The steps that each side takes, of which the median counts.
        #[arg(long, default_value = "5")]
        steps: NonZero<usize>,
    },
    /// The most that each process has had resident, after loading and two steps. It needs Linux.
    Memory,
}

/// The model, the adapter and the batch that both sides start from.
struct Start {
    base: PathBuf,
    adapter: TempDir,
    net: Network,
    /// Each row has one token more than the inputs, for the last target.
    tokens: Array2<usize>,
    threads: usize,
    python: String,
}

impl Start {
    fn new(options: &Options) -> Result<Self> {
        let base = models::fetch(&options.model)?;
        let mut net = models::load(&base)?;
        let lora = Lora::new(RANK).alpha(16.0);
        net.add_adapters(&if options.layers.is_empty() {
            lora
        } else {
            lora.layers(&options.layers)
        })?;
        // While B is zero, so is the gradient of A.
        for (_, up) in net.params_mut().filter(|(name, _)| name.ends_with("lora_B.weight")) {
            for (value, place) in up.value_mut().iter_mut().zip(0_u16..) {
                *value = 0.01 * f32::from(place).sin();
            }
        }
        let adapter = tempfile::tempdir().map_err(Error::other)?;
        net.save_adapter(&adapter)?;

        let manual = concat!(include_str!("../../README.md"), include_str!("../../docs/guide.md"));
        let mut ids = models::Tokenizer::of(&net)?.ids(manual)?;
        ids.truncate(ROWS * (TOKENS + 1));
        let tokens = Array2::from_shape_vec((ROWS, TOKENS + 1), ids).map_err(Error::other)?;
        let threads = options.threads.get();
        Ok(Self { base, adapter, net, tokens, threads, python: options.python.clone() })
    }

    fn data(&self) -> Result<Dataset<'static>> {
        let inputs = self.tokens.slice(s![.., ..-1]).to_owned();
        let targets = self.tokens.slice(s![.., 1..]).to_owned();
        Dataset::builder().input("input_ids", inputs).target("logits", targets).build()
    }

    /// Returns a trainer whose every call of `fit` is one step.
    fn trainer(&self, optimizer: impl Optimizer + 'static) -> Trainer<'static> {
        Trainer::new(CrossEntropy::new(), optimizer).batch_size(ROWS).threads(self.threads)
    }

    fn peer_command(&self) -> Command {
        let mut command = Peer::command(&self.python, "lora/peer.py");
        command.arg(self.threads.to_string());
        command
    }

    fn start_peer(&self, mut command: Command) -> Result<Peer> {
        let mut peer = Peer::start(&mut command)?;
        let tokens: Vec<_> = self.tokens.outer_iter().map(|row| row.to_vec()).collect();
        peer.ask::<()>(
            json!({"base": self.base, "adapter": self.adapter.path(), "tokens": tokens}),
        )?;
        Ok(peer)
    }

    fn compare_results(mut self) -> Result<()> {
        let folder = tempfile::tempdir().map_err(Error::other)?;
        self.start_peer(self.peer_command())?.ask::<()>(json!({"results": folder.path()}))?;
        let expected = StateDict::read(folder.path().join("results.safetensors"))?;
        let gap = |name: &str, found: ArrayViewD<'_, f32>| {
            let expected = expected.tensor(name)?;
            let largest = |largest: f32, value: &f32| value.abs().max(largest);
            Ok::<_, Error>((&found - &expected).fold(0.0, largest) / expected.fold(0.0, largest))
        };
        let first_row = self.tokens.slice(s![..1, ..-1]);
        let logits_gap = |net: &Network| {
            gap("logits", net.predict_named(&[("input_ids", &first_row)])?["logits"].view())
        };
        let ours = logits_gap(&self.net)?;
        let reopened = logits_gap(&models::Loader::new(&folder).base(&self.base).load()?)?;

        // A step of plain descent shows the trainer's gradient, and a large one loses none of its bits.
        let rate = 1024.0;
        let trainable = self.net.params().filter(|(_, param)| param.is_trainable());
        let before: Vec<_> =
            trainable.map(|(name, own)| (name.to_owned(), own.value().to_owned())).collect();
        let data = self.data()?;
        self.trainer(Sgd::new(rate)).fit(&mut self.net, &data)?;
        let mut gradients = 0.0_f32;
        for (name, before) in &before {
            let gradient = (before - &self.net.param(name)?.value()) / rate;
            gradients = gradients.max(gap(name, gradient.view().into_dyn())?);
        }
        println!(
            "| compared with PEFT | largest gap, as a share of the largest value |\n|---|---|"
        );
        println!("| logits, with our adapter | {ours:.1e} |");
        println!("| logits, with the adapter that PEFT saved | {reopened:.1e} |");
        println!("| the worst of {} gradients | {gradients:.1e} |", before.len());
        match [ours, reopened, gradients].iter().all(|&gap| gap <= TOLERANCE) {
            true => Ok(()),
            false => Err(Error::other("the results differ from PEFT's")),
        }
    }

    fn compare_speed(mut self, steps: usize) -> Result<()> {
        let mut peer = self.start_peer(self.peer_command())?;
        let data = self.data()?;
        let mut trainer = self.trainer(AdamW::new(1e-4));
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..=steps {
            let start = Instant::now();
            trainer.fit(&mut self.net, &data)?;
            ours.push(start.elapsed().as_secs_f64());
            theirs.push(peer.ask(json!("step"))?);
        }
        eprintln!("gemmnet: {ours:.2?}\nPEFT: {theirs:.2?}");
        let ours = median(&mut ours[1..]);
        let theirs = median(&mut theirs[1..]);
        println!("| gemmnet, s | PEFT, s | speed-up |\n|---|---|---|");
        println!("| {ours:.2} | {theirs:.2} | {:.2} |", theirs / ours);
        Ok(())
    }

    fn compare_memory(mut self) -> Result<()> {
        // With these settings Python is faster, but keeps memory that it has freed.
        let mut command = self.peer_command();
        command.env_remove("MALLOC_MMAP_THRESHOLD_").env_remove("MALLOC_TRIM_THRESHOLD_");
        let mut peer = self.start_peer(command)?;
        let data = self.data()?;
        let mut trainer = self.trainer(AdamW::new(1e-4));
        for _ in 0..2 {
            trainer.fit(&mut self.net, &data)?;
            peer.ask::<f64>(json!("step"))?;
        }
        let ours =
            peak_megabytes(&std::fs::read_to_string("/proc/self/status").map_err(Error::other)?)?;
        let theirs = peak_megabytes(&peer.ask::<String>(json!("status"))?)?;
        println!("| gemmnet, MB | PEFT, MB | share |\n|---|---|---|");
        println!("| {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
        Ok(())
    }
}

fn median(seconds: &mut [f64]) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// Reads the peak of the resident set from a process's `status`.
fn peak_megabytes(status: &str) -> Result<f64> {
    let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
    let kibibytes = words.nth(1).and_then(|word| word.parse::<f64>().ok());
    kibibytes.map(|count| count * 1024.0 / 1e6).ok_or_else(|| Error::other("there is no `VmHWM`"))
}

fn main() -> Result<()> {
    let options = Options::parse();
    let start = Start::new(&options)?;
    match options.measure {
        Measure::Results => start.compare_results(),
        Measure::Speed { steps } => start.compare_speed(steps.get()),
        Measure::Memory => start.compare_memory(),
    }
}
