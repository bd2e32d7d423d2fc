//! Every kind of layer record, each alone in a small network, is damaged in every setting.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use gemmnet::formula::Expr;
use gemmnet::layer::*;
use gemmnet::ndarray::array;
use gemmnet::network::Lora;
use gemmnet::{Error, Init, Network, Result, Shape};
use serde_json::{Value, json};

use super::{MEGABYTES, REAL, WHOLE, mutate, places, scale, serve};
use crate::child;
use crate::networks::activations;
use crate::raw::{edited, parts, record, sealed};

const ROW: &[usize] = &[4];
const SEQUENCE: &[usize] = &[5, 4];
const IMAGE: &[usize] = &[4, 5, 6];

/// A user's own layer has a kind of record too.
#[derive(Clone)]
struct Identity;

impl Layer for Identity {
    fn kind(&self) -> &'static str {
        "Identity"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        match inputs {
            [x] => Ok(*x),
            _ => Err(Error::shape("the inputs", 1, inputs.len())),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.input(0);
        pass.output().assign(&x);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = pass.output_gradient();
        if let Some(mut dx) = pass.input_gradient(0) {
            dx += &dy;
        }
        Ok(())
    }
}

/// Returns the file of a network that gives one layer an input of each of these shapes.
fn alone(layer: impl Layer + Clone, examples: &[&[usize]]) -> Vec<u8> {
    let mut graph = Network::graph();
    let mut inputs = Vec::new();
    for (place, example) in examples.iter().enumerate() {
        inputs.push(graph.input(&format!("x{place}"), example));
    }
    let y = graph.add(layer, &inputs);
    graph.output("y", y);
    graph.build().unwrap().to_bytes().unwrap()
}

/// A constant has no rows, so it is added to an input.
fn with_constant() -> Vec<u8> {
    let mut graph = Network::graph();
    let x = graph.input("x", ROW);
    let constant = graph.add(Constant::new(ROW, Init::Normal(1.0)), &[]);
    let y = graph.add(Add::new(), &[x, constant]);
    graph.output("y", y);
    graph.build().unwrap().to_bytes().unwrap()
}

fn with_adapter() -> Vec<u8> {
    let mut net = Network::mlp(&[4, 3]).build().unwrap();
    net.add_adapters(&Lora::new(2).layers(&["0"]).dropout(0.5)).unwrap();
    net.to_bytes().unwrap()
}

fn with_relative_bias() -> Vec<u8> {
    let mut graph = Network::graph();
    let x = graph.input("x", SEQUENCE);
    let bias = graph.add(RelativeBias::new(2, 8, 6), &[]);
    let y = graph.add(Attention::new(2).relative_bias().window(1), &[x, x, x, bias]);
    graph.output("y", y);
    graph.build().unwrap().to_bytes().unwrap()
}

fn every_kind_of_term() -> Formula {
    Formula::new(|[a, b]| {
        let bound = Expr::constant(&array![1.0, 2.0, 3.0, 4.0]);
        a.gt(b).select(a.tanh(), 0.5).clamp(b, bound).logsumexp(-1)
    })
}

/// The table of positions has one row, whatever the batch.
fn with_grid_positions() -> Vec<u8> {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[7, 4]);
    let patches = graph.input("patches", &[4, 2, 3]);
    let table = graph.add(Constant::new(&[1, 5, 4], Init::Normal(1.0)), &[]);
    let y = graph.add(GridPositions::new(2), &[tokens, table, patches]);
    graph.output("y", y);
    graph.build().unwrap().to_bytes().unwrap()
}

/// Settings that a record leaves out at their default have another value here.
pub fn samples() -> Vec<Vec<u8>> {
    register("Identity", |_| Ok(Identity));
    let mut files = vec![
        with_constant(),
        with_grid_positions(),
        with_adapter(),
        alone(Identity, &[ROW]),
        alone(Linear::new(4, 3), &[ROW]),
        alone(MatMul::new().transpose_right(), &[SEQUENCE; 2]),
        alone(Embedding::new(5, 3).padding_index(2), &[ROW]),
        alone(BatchNorm::new(4), &[IMAGE]),
        alone(LayerNorm::new(4).no_bias(), &[ROW]),
        alone(RmsNorm::new(4), &[ROW]),
        alone(GroupNorm::new(2, 4), &[IMAGE]),
        alone(L2Normalize::new(), &[ROW]),
        alone(Dropout::new(0.5), &[ROW]),
        alone(Dropout2d::new(0.5), &[IMAGE]),
        alone(GaussianNoise::new(0.5), &[ROW]),
        alone(Activation::Relu6, &[ROW]),
        alone(Activation::Hardswish, &[ROW]),
        alone(PRelu::new(4), &[IMAGE]),
        alone(Softmax::new(), &[ROW]),
        alone(LogSoftmax::new(), &[ROW]),
        alone(Add::new(), &[ROW; 2]),
        alone(Sub::new(), &[ROW; 2]),
        alone(Mul::new(), &[ROW; 2]),
        alone(Div::new(), &[ROW; 2]),
        alone(Exp::new(), &[ROW]),
        alone(Log::new(), &[ROW]),
        alone(Scale::new(2.0).offset(1.0), &[ROW]),
        alone(StopGradient::new(), &[ROW]),
        alone(Concat::new(1), &[SEQUENCE; 2]),
        alone(Mean::new(1), &[SEQUENCE]),
        alone(Sum::new(1), &[SEQUENCE]),
        alone(Max::new(1), &[SEQUENCE]),
        alone(Last::new(1), &[SEQUENCE]),
        alone(CumSum::new(1), &[SEQUENCE]),
        alone(Gather::new(1), &[SEQUENCE, &[2]]),
        alone(ScatterAdd::new(1, 3), &[SEQUENCE; 2]),
        alone(SegmentMean::like(1), &[SEQUENCE, &[5], ROW]),
        alone(every_kind_of_term(), &[SEQUENCE, &[1, 4]]),
        alone(Reshape::new(&[2, 10]), &[SEQUENCE]),
        alone(Flatten::new(), &[IMAGE]),
        alone(Permute::new(&[0, 2, 1]), &[SEQUENCE]),
        alone(Slice::new(1, 1..3), &[SEQUENCE]),
        alone(Slice::at(1, 1).counted_from_end(), &[SEQUENCE]),
        alone(Slice::between(1, 1, Extent::of(1, 1) / 2 + 1), &[SEQUENCE; 2]),
        alone(Reshape::to([Extent::of(0, 0), Extent::of(0, 1) * 2, 2.into()]), &[SEQUENCE]),
        alone(Expand::to([Extent::of(0, 0), 3.into(), Extent::of(1, 1)]), &[&[1, 4], ROW]),
        alone(Conv1d::new(5, 2, 3).padding(1), &[SEQUENCE]),
        alone(Conv2d::new(4, 2, 3).padding(1), &[IMAGE]),
        alone(Conv2d::new(4, 4, 2).groups(4).same_padding(), &[IMAGE]),
        alone(Conv2d::new(16, 16, 3), &[&[16, 10, 10]]),
        alone(ConvTranspose2d::new(4, 2, 3).stride(2).output_padding(1), &[IMAGE]),
        alone(MaxPool1d::new(2), &[SEQUENCE]),
        alone(MaxPool2d::new(3).padding(1).ceil_mode(), &[IMAGE]),
        alone(AvgPool1d::new(2), &[SEQUENCE]),
        alone(AvgPool2d::new(3).padding(1).ceil_mode(), &[IMAGE]),
        alone(AdaptiveAvgPool2d::new(2), &[IMAGE]),
        alone(Upsample::bilinear(2), &[IMAGE]),
        alone(Pad::zeros(&[1, 2, 0, 1]), &[IMAGE]),
        alone(Pad::reflect(&[1, 2, 0, 1]), &[IMAGE]),
        alone(Attention::new(2).causal().rotary(100.0), &[SEQUENCE; 3]),
        with_relative_bias(),
        alone(PositionIds::new(64, 1), &[ROW]),
        alone(Positions::learned(8, 4), &[SEQUENCE]),
        alone(Positions::sinusoidal(), &[SEQUENCE]),
        alone(Lstm::new(4, 3).bidirectional(), &[SEQUENCE]),
        alone(Gru::new(4, 3), &[SEQUENCE]),
    ];
    files.extend(activations(0.2, 0.7).map(|activation| alone(activation, &[ROW])));
    files
}

/// Returns the JSON pointer of each layer's record in a header.
fn layers(header: &Value) -> Vec<String> {
    let mut pointers = places(header, "");
    pointers.retain(|pointer| pointer.ends_with("/apply/layer"));
    pointers
}

/// A record is its name alone, or an object with its name as the one key.
fn name_of(layer: &Value) -> String {
    let key = || layer.as_object()?.keys().next().map(String::as_str);
    layer.as_str().or_else(key).unwrap().to_owned()
}

/// Returns the names in the registry of records, which the refusal of an unknown one lists.
fn registered_names() -> BTreeSet<String> {
    let file = edited(&alone(Flatten::new(), &[ROW]), |header| {
        record(header, "network")["nodes"][1]["apply"]["layer"] = json!("unknown");
    });
    let refusal = Network::from_bytes(&file).unwrap_err().to_string();
    let (_, list) = refusal.split_once("expected one of").unwrap();
    list.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

/// Returns the values that a damaged file could have in the place of this one.
fn replacements(value: &Value) -> Vec<Value> {
    match value {
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(number) if number.is_f64() => REAL.map(Value::from).to_vec(),
        Value::Number(_) | Value::Null => (0..8).chain(WHOLE).map(Value::from).collect(),
        Value::Array(items) => {
            let shorter = items.iter().skip(1).cloned().collect();
            let longer = items.iter().cycle().take(9 * items.len()).cloned().collect();
            vec![json!([]), shorter, longer]
        }
        Value::String(_) | Value::Object(_) => Vec::new(),
    }
}

#[test]
fn every_record_in_the_registry_has_a_sample() {
    child::alone(|_| {
        let mut sampled = BTreeSet::new();
        for file in samples() {
            serve(&file).unwrap();
            let (header, _) = parts(&file);
            let name = |pointer: &String| name_of(header.pointer(pointer).unwrap());
            sampled.extend(layers(&header).iter().map(name));
        }
        assert_eq!(sampled, registered_names(), "a new kind of record needs a line in `samples`");
    });
}

#[test]
fn every_setting_of_every_record_at_its_extremes_is_refused_or_predicts() {
    child::within_memory(MEGABYTES, |_| {
        let mut panicked = Vec::new();
        for file in samples() {
            let (header, data) = parts(&file);
            for layer in layers(&header) {
                for setting in places(header.pointer(&layer).unwrap(), &layer) {
                    for value in replacements(header.pointer(&setting).unwrap()) {
                        let mut header = header.clone();
                        *header.pointer_mut(&setting).unwrap() = value.clone();
                        let mutant = sealed(header, data);
                        if catch_unwind(|| serve(&mutant).is_ok()).is_err() {
                            panicked.push(format!("{setting} = {value}"));
                        }
                    }
                }
            }
        }
        assert!(panicked.is_empty(), "these caused a panic: {panicked:#?}");
    });
}

#[test]
fn mutated_models_of_every_record_are_refused_or_predict() {
    child::within_memory(MEGABYTES, |_| {
        for file in samples() {
            mutate(&file, 200 * scale(), serve);
        }
    });
}
