//! Building the nodes of a draft that some results need.

mod constants;
mod formulas;
mod params;
mod shapes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::draft::{Draft, Id, Op, Weight};
use crate::error::{Error, Result};
use crate::graph::{GraphBuilder, NodeId};
use crate::layer::{Add, Embedding, Layer, LayerNorm, Linear, MatMul, Permute, Softmax};
use params::SharingKey;

/// A model file allows 255, and a name may still get a number.
const MAX_NAME_BYTES: usize = 240;

pub struct Emitter<'a> {
    draft: &'a mut Draft,
    graph: &'a mut GraphBuilder,
    /// The network's node for each of the file's inputs.
    inputs: &'a [NodeId],
    built: BTreeMap<Id, NodeId>,
    /// The terms that become a part of their reader's formula.
    fused: BTreeSet<Id>,
    node_names: Names,
    param_names: Names,
    /// The first node of each layer that has parameters.
    layers: HashMap<SharingKey, NodeId>,
}

/// The names that are taken.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// Takes a name, with a number after it if it was taken already.
    fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut number = self.0.len();
        while name.is_empty() || !self.0.insert(name.clone()) {
            name = format!("{wanted}_{number}");
            number += 1;
        }
        name
    }
}

impl<'a> Emitter<'a> {
    /// Starts on a graph that has only inputs, of these names.
    pub fn new(
        draft: &'a mut Draft,
        graph: &'a mut GraphBuilder,
        inputs: &'a [NodeId],
        input_names: HashSet<String>,
    ) -> Self {
        Self {
            draft,
            graph,
            inputs,
            built: BTreeMap::new(),
            fused: BTreeSet::new(),
            node_names: Names(input_names),
            param_names: Names::default(),
            layers: HashMap::new(),
        }
    }

    pub fn emit(mut self, results: &[Id]) -> Result<Vec<NodeId>> {
        let readers = readers(self.draft, results);
        self.fused = formulas::fused_terms(self.draft, &readers);
        for &id in readers.keys() {
            // A number is written into the formulas that read it, and built only for other layers.
            if !self.fused.contains(&id) && self.draft.scalar(id).is_none() {
                let name = self.draft[id].name.clone();
                self.node(id).map_err(|error| error.within(format_args!("value `{name}`")))?;
            }
        }
        results.iter().map(|&id| self.node(id)).collect()
    }

    /// Returns the network's node, and builds it if this is its first use.
    fn node(&mut self, id: Id) -> Result<NodeId> {
        if let Some(&built) = self.built.get(&id) {
            return Ok(built);
        }
        if self.draft[id].shape.iter().any(|size| size.is(0)) {
            return Err(Error::invalid("tensors without values are not supported"));
        }
        let built = match self.draft[id].op.clone() {
            Op::Input(input) => self.inputs[input],
            Op::Known(numbers) => self.known(id, &numbers)?,
            Op::Weight(weight) => self.constant(id, weight)?,
            Op::Term(_) => self.formula(id)?,
            Op::Reshape => self.reshape(id)?,
            Op::Expand => self.expand(id)?,
            Op::Slice { axis, start } => self.slice(id, axis, &start)?,
            Op::Transpose(order) => self.apply(id, Permute::new(&order), &[])?,
            Op::MatMul => self.apply(id, MatMul::new(), &[])?,
            Op::Softmax => self.apply(id, Softmax::new(), &[])?,
            Op::Embedding(table) => self.apply(id, embedding(&table), &[table])?,
            Op::Linear { weight, bias } => self.linear(id, weight, bias)?,
            Op::LayerNorm { weight, bias, epsilon } => {
                let layer = LayerNorm::new(weight.values.len()).epsilon(epsilon);
                let layer = layer.with_bias(bias.is_some());
                self.apply(id, layer, &Vec::from_iter([weight].into_iter().chain(bias)))?
            }
            Op::Layer { layer, weights } => {
                let operands = self.operands(id)?;
                self.add_with_weights(id, layer.boxed_clone(), &weights, &operands)?
            }
        };
        self.built.insert(id, built);
        Ok(built)
    }

    fn operands(&mut self, id: Id) -> Result<Vec<NodeId>> {
        self.draft[id].inputs.clone().into_iter().map(|input| self.node(input)).collect()
    }

    /// Adds a layer that reads the node's own inputs.
    fn apply(&mut self, id: Id, layer: impl Layer + Clone, weights: &[Weight]) -> Result<NodeId> {
        let operands = self.operands(id)?;
        self.add_with_weights(id, Box::new(layer), weights, &operands)
    }

    /// Adds a layer without parameters.
    fn add(&mut self, id: Id, layer: impl Layer + Clone, operands: &[NodeId]) -> Result<NodeId> {
        self.add_with_weights(id, Box::new(layer), &[], operands)
    }

    /// A head whose weight is the table of an embedding stays tied to it.
    fn linear(&mut self, id: Id, weight: Weight, bias: Option<Weight>) -> Result<NodeId> {
        let key = SharingKey::new(&embedding(&weight), std::slice::from_ref(&weight))?;
        let Some(&embedding) = self.layers.get(&key) else {
            let extents = weight.values.shape();
            let layer = Linear::new(extents[1], extents[0]).with_bias(bias.is_some());
            return self.apply(id, layer, &Vec::from_iter([weight].into_iter().chain(bias)));
        };
        let x = self.operands(id)?[0];
        let name = self.layer_name(id, "head", &[]);
        let logits = self.graph.tied_head(&name, embedding, x);
        let Some(bias) = bias else { return Ok(logits) };
        let bias = self.constant(id, bias)?;
        self.add(id, Add::new(), &[logits, bias])
    }

    /// Names a layer after the module that its weights come from, or else after its value.
    fn layer_name(&mut self, id: Id, kind: &str, weights: &[Weight]) -> String {
        let node = &self.draft[id];
        let module = weights.iter().find_map(|weight| {
            let name = weight.name.as_deref()?;
            name.strip_suffix(".weight").or_else(|| name.strip_suffix(".bias"))
        });
        let name = match module {
            Some(module) => module.to_owned(),
            None if node.owns_name => node.name.to_string(),
            None => format!("{}/{kind}", node.name),
        };
        // A layer that is applied again gets `#2` after its name.
        let name = name.replace('#', "_");
        let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES));
        self.node_names.take(&name[start..])
    }
}

fn embedding(table: &Weight) -> Embedding {
    Embedding::new(table.values.shape()[0], table.values.shape()[1]).counting_back(true)
}

/// Lists each node that the results need, with those that read it. A result counts as its own reader.
fn readers(draft: &Draft, results: &[Id]) -> BTreeMap<Id, BTreeSet<Id>> {
    let mut readers = BTreeMap::<_, BTreeSet<_>>::new();
    let mut unvisited: Vec<_> = results.iter().map(|&id| (id, id)).collect();
    while let Some((id, reader)) = unvisited.pop() {
        let own = readers.entry(id).or_default();
        if own.is_empty() {
            unvisited.extend(draft[id].inputs.iter().map(|&input| (input, id)));
        }
        own.insert(reader);
    }
    readers
}
