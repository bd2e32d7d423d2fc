//! Times a prediction of a model of each family beside PyTorch, on one input and on 16.
//!
//! It downloads the models. The two sides take turns, so that a change in the machine's load
//! falls on both, and their outputs must agree.

#[path = "../common/peer.rs"]
mod peer;

use std::error::Error;
use std::num::NonZero;
use std::time::{Duration, Instant};

use clap::Parser;
use gemmnet::data::AnyArray;
use gemmnet::ndarray::ArrayD;
use gemmnet::{Network, Workspace, models};
use peer::Peer;
use serde_json::json;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// Each model comes with the shape of one input: a number of tokens, or a picture's three axes.
const MODELS: &[(&str, &[usize])] = &[
    ("sentence-transformers/all-MiniLM-L6-v2", &[64]),
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", &[64]),
    ("FacebookAI/roberta-base", &[64]),
    ("FacebookAI/xlm-roberta-base", &[64]),
    ("sentence-transformers/all-mpnet-base-v2", &[64]),
    ("answerdotai/ModernBERT-base", &[64]),
    ("distilbert/distilgpt2", &[64]),
    ("google/vit-base-patch16-224", &[3, 224, 224]),
    ("facebook/dinov2-small", &[3, 224, 224]),
    ("microsoft/resnet-50", &[3, 224, 224]),
];
const BATCHES: [usize; 2] = [1, 16];
/// A turn repeats a prediction until this has passed.
const TURN: Duration = Duration::from_millis(200);
/// gemmnet's threads spin for a while before they sleep.
const PAUSE: Duration = Duration::from_millis(50);
/// Both sides round differently, by this share of the largest output.
const TOLERANCE: f32 = 1e-3;

#[derive(Parser)]
struct Options {
    /// Times only the models whose names contain one of these.
    names: Vec<String>,
    /// A Python that has PyTorch and transformers.
    #[arg(long, default_value = "python3")]
    python: String,
    /// The threads of each side.
    #[arg(long, default_value = "1")]
    threads: NonZero<usize>,
    /// The turns that each side takes, of which the median counts.
    #[arg(long, default_value = "5")]
    turns: NonZero<usize>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Makes the inputs that `peer.py` makes.
fn inputs(shape: &[usize]) -> Outcome<Vec<(&'static str, ArrayD<f32>)>> {
    let numbers = (0..shape.iter().product()).map(|place: usize| (place * 7919 % 1000) as f32);
    let numbers = ArrayD::from_shape_vec(shape, numbers.collect())?;
    Ok(match shape {
        [_, _] => vec![("input_ids", numbers + 1000.0), ("attention_mask", ArrayD::ones(shape))],
        _ => vec![("pixel_values", numbers / 250.0 - 2.0)],
    })
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// Returns the seconds that one prediction takes here and in PyTorch.
fn race(net: &Network, peer: &mut Peer, shape: &[usize], options: &Options) -> Outcome<[f64; 2]> {
    let arrays = inputs(shape)?;
    let inputs: Vec<_> = arrays.iter().map(|(name, x)| (*name, x as &dyn AnyArray)).collect();
    let mut workspace = Workspace::new().threads(options.threads.get());
    let name = net.output_names().next().ok_or("the network has no output")?;

    let expected = peer.ask::<Vec<f32>>(json!({"shape": shape}))?;
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let found = net.predict_named_with(&mut workspace, &inputs)?.get(name)?;
    if !found
        .iter()
        .zip(&expected)
        .all(|(ours, theirs)| (ours - theirs).abs() <= TOLERANCE * largest)
    {
        return Err(format!("`{name}` differs from PyTorch's").into());
    }

    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..options.turns.get() {
        let start = Instant::now();
        let mut count = 0.0;
        while start.elapsed() < TURN {
            net.predict_named_with(&mut workspace, &inputs)?;
            count += 1.0;
        }
        ours.push(start.elapsed().as_secs_f64() / count);
        std::thread::sleep(PAUSE);
        theirs.push(peer.ask(json!({"turn": TURN.as_secs_f64()}))?);
    }
    Ok([ours, theirs].map(median))
}

fn main() -> Outcome<()> {
    let options = Options::parse();
    let mut command = Peer::command(&options.python, "families/peer.py");
    let mut peer = Peer::start(command.arg(options.threads.to_string()))?;
    println!("| model | input | gemmnet, ms | PyTorch, ms | speed-up |\n|---|---|---|---|---|");
    for (model, example) in MODELS {
        if !options.names.is_empty() && !options.names.iter().any(|name| model.contains(name)) {
            continue;
        }
        let folder = models::fetch(model)?;
        let mut net = models::load(&folder)?;
        net.optimize_for_serving()?;
        let head = format!("{:?}", models::head(&net)?);
        peer.ask::<()>(json!({"folder": folder, "head": head}))?;
        for batch in BATCHES {
            let shape = [&[batch], *example].concat();
            let [ours, theirs] = race(&net, &mut peer, &shape, &options)?.map(|time| time * 1e3);
            println!("| {model} | {shape:?} | {ours:.1} | {theirs:.1} | {:.2} |", theirs / ours);
        }
    }
    Ok(())
}
