//! Times imported models beside their native families, and MobileNetV3 beside ONNX Runtime.
//!
//! The outputs of the two sides must agree.

#[path = "../common/peer.rs"]
mod peer;
#[path = "../common/turns.rs"]
mod turns;

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;
use gemmnet::data::AnyArray;
use gemmnet::ndarray::ArrayD;
use gemmnet::{Error, Network, Result, Workspace, models};
use peer::Peer;
use serde::Deserialize;
use serde_json::json;
use turns::{TURN, Turns, median_milliseconds};

const COMPARED_VALUES: usize = 1000;
/// Both sides round differently, by this share of the largest output.
const TOLERANCE: f32 = 1e-3;
const TEXTS: [&[usize]; 2] = [&[1, 32], &[8, 128]];
const PICTURES: [&[usize]; 2] = [&[1, 3, 224, 224], &[8, 3, 224, 224]];

#[derive(Deserialize)]
struct Turn {
    /// The time of one prediction.
    seconds: f64,
    /// The first values of its first output.
    values: Vec<f32>,
}

type Contender<'a> = Box<dyn FnMut(&[usize]) -> Result<Turn> + 'a>;

/// Makes tokens without padding, or the pixels that `peer.py` makes.
fn input(name: &str, shape: &[usize]) -> ArrayD<f32> {
    let numbers = (0..shape.iter().product()).map(|place: usize| (place * 7919 % 1000) as f32);
    let numbers = ArrayD::from_shape_vec(shape, numbers.collect()).expect("they fill the shape");
    match name {
        "input_ids" => numbers + 1000.0,
        "attention_mask" => ArrayD::ones(shape),
        "token_type_ids" => ArrayD::zeros(shape),
        _ => numbers / 250.0 - 2.0,
    }
}

fn served(mut net: Network, turns: &Turns) -> Result<Contender<'static>> {
    net.optimize_for_serving()?;
    let mut workspace = Workspace::new().threads(turns.threads.get());
    Ok(Box::new(move |shape| {
        let arrays: Vec<_> = net.input_names().map(|name| (name, input(name, shape))).collect();
        let inputs: Vec<_> = arrays.iter().map(|(name, x)| (*name, x as &dyn AnyArray)).collect();
        let wanted = [net.output_names().next().expect("a network has an output")];
        let output = net.predict_part_with(&mut workspace, &inputs, &wanted)?.get(wanted[0])?;
        let values = output.iter().copied().take(COMPARED_VALUES).collect();
        let start = Instant::now();
        let mut count = 0.0;
        while start.elapsed() < TURN {
            net.predict_part_with(&mut workspace, &inputs, &wanted)?;
            count += 1.0;
        }
        Ok(Turn { seconds: start.elapsed().as_secs_f64() / count, values })
    }))
}

/// Prints a row for each shape.
fn race(
    title: &str,
    file: &Path,
    mut other: Contender<'_>,
    shapes: &[&[usize]],
    turns: &Turns,
) -> Result<()> {
    let mut imported = served(Network::load_onnx(file)?, turns)?;
    for shape in shapes {
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..turns.count.get() {
            ours.push(imported(shape)?);
            theirs.push(other(shape)?);
        }
        let expected = &theirs[0].values;
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        if !ours[0].values.iter().zip(expected).all(|(a, b)| (a - b).abs() <= TOLERANCE * largest) {
            return Err(Error::other(format!("{title}: the outputs differ")));
        }
        let [ours, theirs] =
            [ours, theirs].map(|side| median_milliseconds(side.iter().map(|turn| turn.seconds)));
        println!("| {title} | {shape:?} | {ours:.2} | {theirs:.2} | {:.2} |", theirs / ours);
    }
    Ok(())
}

/// Returns the export of one of timm's models, which is kept for the next run.
fn exported(peer: &mut Peer, name: &str, pretrained: bool) -> Result<PathBuf> {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.onnx"));
    if !file.exists() {
        peer.ask::<()>(json!({"export": name, "pretrained": pretrained, "file": file}))?;
    }
    Ok(file)
}

fn main() -> Result<()> {
    let turns = Turns::parse();
    let mut peer = turns.start_peer("onnx_import/peer.py")?;
    let native = |name| served(models::load(models::fetch(name)?)?, &turns);
    println!("| model | against | input | imported, ms | other, ms | speed |");
    println!("|---|---|---|---|---|---|");

    if turns.includes("MiniLM") {
        let file: PathBuf = peer.ask(json!({"download": "Xenova/all-MiniLM-L6-v2"}))?;
        let family = native("sentence-transformers/all-MiniLM-L6-v2")?;
        race("MiniLM | its family", &file, family, &TEXTS, &turns)?;
    }
    if turns.includes("ResNet-18") {
        let file = exported(&mut peer, "resnet18.a1_in1k", true)?;
        let family = native("timm/resnet18.a1_in1k")?;
        race("ResNet-18 | its family", &file, family, &PICTURES, &turns)?;
    }
    if turns.includes("MobileNetV3") {
        let file = exported(&mut peer, "mobilenetv3_large_100", false)?;
        peer.ask::<()>(json!({"open": file}))?;
        let runtime =
            |shape: &[usize]| peer.ask(json!({"shape": shape, "turn": TURN.as_secs_f64()}));
        race("MobileNetV3 | ONNX Runtime", &file, Box::new(runtime), &PICTURES, &turns)?;
    }
    Ok(())
}
