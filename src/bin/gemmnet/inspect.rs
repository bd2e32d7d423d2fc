//! `gemmnet inspect`: the layers, shapes and memory of any model that gemmnet opens.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use gemmnet::network::{Summary, SummaryNode};
use gemmnet::table::TableModel;
use gemmnet::tasks::Ability;
use gemmnet::{Network, Result};
use indicatif::DecimalBytes;
use serde::Serialize;

use crate::Global;
use crate::io::stdout::Stdout;
use crate::model::{self, WeightOptions};

const BYTES_PER_VALUE: u64 = size_of::<f32>() as u64;
/// Adam keeps a gradient and two moments for each value that trains.
const COPIES_IN_TRAINING: u64 = 3;

#[derive(Args)]
pub struct Options {
    /// A published model's folder or name, a .safetensors file of gemmnet's, or an .onnx file
    model: PathBuf,
    #[command(flatten)]
    weights: WeightOptions,
    /// The examples in the batch whose shapes are shown
    #[arg(long, value_name = "N", default_value = "1")]
    batch_size: NonZeroUsize,
}

#[derive(Serialize)]
struct Description<'a> {
    inputs: Vec<&'a str>,
    outputs: Vec<&'a str>,
    abilities: Vec<String>,
    table: Option<Columns<'a>>,
    parameters: u64,
    multiplications: u64,
    bytes: Memory,
    layers: Vec<Node<'a>>,
    weights: Vec<Weight<'a>>,
}

#[derive(Serialize)]
struct Columns<'a> {
    columns: Vec<&'a str>,
    target: &'a str,
    classes: Option<&'a [String]>,
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a str,
    kind: &'a str,
    shape: &'a [usize],
    multiplications: u64,
}

#[derive(Serialize)]
struct Weight<'a> {
    name: &'a str,
    shape: &'a [usize],
}

#[derive(Serialize)]
struct Memory {
    weights: u64,
    gradients_and_moments: u64,
    all_outputs: u64,
    largest_output: u64,
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let network = open(options)?;
    let summary = network.summary(options.batch_size.get())?;
    // Only a published model has a head that tells what it can do.
    let abilities = Ability::of(&network).unwrap_or_default();
    let table = TableModel::is_in(&network).then(|| TableModel::from_network(network.clone()));
    let table = table.transpose()?;
    let description = Description::of(&network, &summary, &abilities, table.as_ref());

    let mut out = Stdout::new();
    if global.json {
        out.json(&description)?;
        return out.show();
    }
    out.report(format_args!("{summary}\n"))?;
    out.report(format_args!("inputs: {}", description.inputs.join(", ")))?;
    out.report(format_args!("outputs: {}", description.outputs.join(", ")))?;
    if !abilities.is_empty() {
        out.report(format_args!("it can {}", model::describe(&abilities)))?;
    }
    if let Some(table) = &table {
        out.report(table.encoder().report())?;
    }
    out.report(format_args!(
        "memory for a batch of {}:\n{}",
        options.batch_size, description.bytes
    ))?;
    out.show()
}

fn open(options: &Options) -> Result<Network> {
    let Options { model, weights, .. } = options;
    match weights.load_file(model)? {
        Some(network) => Ok(network),
        None => weights.loader(&model::folder_of(model)?).load(),
    }
}

impl<'a> Description<'a> {
    fn of(
        network: &'a Network,
        summary: &'a Summary,
        abilities: &[Ability],
        table: Option<&'a TableModel>,
    ) -> Self {
        let layers: Vec<_> = summary.nodes().map(Node::of).collect();
        Self {
            inputs: network.input_names().collect(),
            outputs: network.output_names().collect(),
            abilities: abilities.iter().map(Ability::to_string).collect(),
            table: table.map(TableModel::encoder).map(|encoder| Columns {
                columns: encoder.columns(),
                target: encoder.target(),
                classes: encoder.classes(),
            }),
            parameters: summary.parameters(),
            multiplications: summary.multiplications(),
            bytes: Memory::of(network, &layers),
            layers,
            weights: (network.params())
                .map(|(name, param)| Weight { name, shape: param.shape() })
                .collect(),
        }
    }
}

impl<'a> Node<'a> {
    fn of(node: SummaryNode<'a>) -> Self {
        let SummaryNode { name, kind, shape, multiplications, .. } = node;
        Self { name, kind, shape, multiplications }
    }
}

impl Memory {
    fn of(network: &Network, layers: &[Node<'_>]) -> Self {
        let params = || network.params().map(|(_, param)| param);
        let trained = params().filter(|param| param.is_trainable());
        let outputs = || layers.iter().map(|node| bytes_of(node.shape));
        Self {
            weights: params().map(|param| param.bytes() as u64).sum(),
            gradients_and_moments: COPIES_IN_TRAINING
                * trained.map(|param| bytes_of(param.shape())).sum::<u64>(),
            all_outputs: outputs().fold(0, u64::saturating_add),
            largest_output: outputs().max().unwrap_or(0),
        }
    }
}

fn bytes_of(shape: &[usize]) -> u64 {
    shape.iter().map(|&extent| extent as u64).fold(BYTES_PER_VALUE, u64::saturating_mul)
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |bytes, what| format!("{:>12}  {what}", DecimalBytes(bytes).to_string());
        let lines = [
            line(self.weights, "weights"),
            line(self.largest_output, "the largest output of a layer; a prediction holds a few"),
            line(self.all_outputs, "the outputs of all layers, which training may keep"),
            line(self.gradients_and_moments, "gradients and Adam's moments, in training"),
        ];
        f.write_str(&lines.join("\n"))
    }
}
