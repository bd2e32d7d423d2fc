//! Builds the network that a table gets when the user brings none.

use crate::layer::{
    Activation, Add, Concat, Constant, Dropout, Embedding, Linear, Mul, Reshape, Scale,
};
use crate::network::{GraphBuilder, NodeId};
use crate::table::encode::encoder::Encoder;
use crate::table::encode::variable::Coding;
use crate::{Init, Network, Result};

const HIDDEN: [usize; 2] = [128, 64];
const EMBEDDING_WIDTH: usize = 16;
/// The gate learns this much faster than the layers, so that it shuts out noise before they fit it.
const GATE_SPEED: f32 = 10.0;
/// The gate starts so that no column's training values span more than this.
const WIDEST_SPAN: f64 = 5.0;

/// These parts of the network depend on the table.
#[derive(Clone, Copy)]
pub struct Design {
    pub activation: Activation,
    /// Each hidden layer has a probability of dropout.
    pub dropout: [f32; HIDDEN.len()],
}

/// Builds one network for each of `members`, on one input, and averages their outputs. A member's
/// parameters have the same names whichever others are there.
pub fn build(encoder: &Encoder, design: Design, members: &[usize], seed: u64) -> Result<Network> {
    let features = encoder.codebook.features.iter();
    let starts = features
        .clone()
        .scan(0, |end, feature| Some(std::mem::replace(end, *end + feature.width())));
    let mut gate = vec![1.0; encoder.inputs()];
    let mut embedded = Vec::new();
    for (feature, start) in features.zip(starts) {
        if let Coding::Embedded(vocabulary) = &feature.coding {
            embedded.push((start, vocabulary.len() + 1));
        } else if let Some(scale) = feature.scale()
            && let Some([lowest, highest]) = scale.range
        {
            gate[start] = (WIDEST_SPAN * scale.deviation / (highest - lowest)).min(1.0) as f32;
        }
    }

    let mut graph = Network::graph();
    let input = graph.input("input", &[encoder.inputs()]);
    // An index is no quantity. A fixed row picks each one out, and a fixed mask hides them all.
    let pick =
        Linear::new(encoder.inputs(), 1).no_bias().init(Init::Constant(0.0), Init::Constant(0.0));
    let index =
        |&(at, entries)| (graph.add_named(&format!("pick{at}"), pick.clone(), &[input]), entries);
    let indices: Vec<_> = embedded.iter().map(index).collect();
    let quantities = match indices[..] {
        [] => input,
        _ => multiply(&mut graph, "mask", input, encoder.inputs()),
    };
    let mut sum = None;
    for member in members {
        let output = add_member(
            &mut graph,
            &format!("member{member}"),
            encoder,
            design,
            quantities,
            &indices,
        );
        sum = Some(sum.map_or(output, |sum| graph.add(Add::new(), &[sum, output])));
    }
    let mut mean = sum.expect("there is a member");
    if members.len() > 1 {
        mean = graph.add(Scale::new(1.0 / members.len() as f32), &[mean]);
    }
    graph.output("output", mean);

    let mut network = graph.seed(seed).build()?;
    for &(at, _) in &embedded {
        for (layer, value) in [(format!("pick{at}"), 1.0), ("mask".to_owned(), 0.0)] {
            let weight = network.param_mut(&format!("{layer}.weight"))?;
            weight.value_mut()[[0, at]] = value;
            weight.set_frozen(true);
        }
    }
    for member in members {
        let weight = network.param_mut(&format!("member{member}.gate.weight"))?;
        weight.set(&ndarray::aview1(&gate))?;
        weight.set_learning_rate_multiplier(GATE_SPEED)?;
    }
    Ok(network)
}

/// Adds a gate, the embeddings and the dense layers. `indices` has a node and a number of entries
/// for each embedding.
fn add_member(
    graph: &mut GraphBuilder,
    name: &str,
    encoder: &Encoder,
    design: Design,
    quantities: NodeId,
    indices: &[(NodeId, usize)],
) -> NodeId {
    let mut parts = vec![multiply(graph, &format!("{name}.gate"), quantities, encoder.inputs())];
    for (at, &(index, entries)) in indices.iter().enumerate() {
        // From near zero, a rare category stays close to an unseen one.
        let embedding = Embedding::new(entries, EMBEDDING_WIDTH).init(Init::Normal(0.01));
        let vector = graph.add_named(&format!("{name}.embedding{at}"), embedding, &[index]);
        parts.push(graph.add(Reshape::new(&[EMBEDDING_WIDTH]), &[vector]));
    }
    let mut x = if let [only] = parts[..] { only } else { graph.add(Concat::new(1), &parts) };
    let mut width = encoder.inputs() + indices.len() * EMBEDDING_WIDTH;
    let linear =
        |inputs, outputs| Linear::new(inputs, outputs).init(Init::PyTorch, Init::Constant(0.0));
    for (at, (outputs, dropout)) in HIDDEN.into_iter().zip(design.dropout).enumerate() {
        x = graph.add_named(&format!("{name}.hidden{at}"), linear(width, outputs), &[x]);
        x = graph.add(design.activation, &[x]);
        if dropout > 0.0 {
            x = graph.add(Dropout::new(dropout), &[x]);
        }
        width = outputs;
    }
    graph.add_named(&format!("{name}.head"), linear(width, encoder.outputs()), &[x])
}

/// Multiplies each of the values of a row by a weight of its own, which starts as 1.
fn multiply(graph: &mut GraphBuilder, name: &str, x: NodeId, width: usize) -> NodeId {
    let weights = graph.add_named(name, Constant::new(&[width], Init::Constant(1.0)), &[]);
    graph.add(Mul::new(), &[x, weights])
}
