//! A graph to and from its description in a file, within limits that keep a load quick.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;

use super::reader::TensorFile;
use super::schema::{Model, Node, Output};
use crate::error::{Error, Result};
use crate::graph::{Graph, NodeId};
use crate::layer::{Extents, LayerRecord, LearnedPositionsRecord, StoredLayer, View, construct};
use crate::network::Network;

/// This limit is on nodes, edges and outputs together.
const MAX_PARTS: usize = 250_000;
/// Each reuse of a layer copies its name.
const MAX_NAME_BYTES: usize = 255;
/// A few small tensors can broadcast to any size, which the first prediction would then allocate.
const MAX_VALUES_FOR_TWO_ROWS: usize = 1 << 30;

/// Returns the nodes and the outputs, to compare with another graph's as text.
pub(crate) fn printable(graph: &Graph) -> Result<(Vec<impl Debug>, impl Debug)> {
    describe(graph)
}

pub(super) fn describe(graph: &Graph) -> Result<(Vec<Node>, Vec<Output>)> {
    let wiring = &graph.wiring;
    let inputs: HashMap<_, _> = wiring.inputs.iter().map(|input| (input.node, input)).collect();
    let mut first_uses = HashMap::new();
    let nodes = wiring.nodes.iter().enumerate().map(|(index, node)| {
        let name = node.name.clone();
        let Some(layer) = node.layer else {
            let input = inputs[&index];
            let extents = Extents::new(input.example.extents());
            return Ok(match input.default.zip(input.like) {
                Some((default, like)) if like == wiring.inputs[0].node => {
                    Node::OptionalInput { name, default }
                }
                Some((default, like)) => Node::OptionalInputLike { name, default, like },
                None if input.batched => Node::Input { name, example: extents },
                None => Node::FixedInput { name, shape: extents },
            });
        };
        let inputs = node.inputs.clone();
        let first_use = *first_uses.entry(layer).or_insert(index);
        if first_use < index {
            return Ok(Node::Reuse { node: first_use, inputs });
        }
        let named = &graph.layers[layer];
        let layer = named.layer.record().map_err(|error| error.within(named))?;
        Ok(Node::Apply { name, layer, inputs })
    });
    let outputs = wiring.outputs.iter();
    let outputs = outputs.map(|output| Output { name: output.name.clone(), node: output.node });
    Ok((nodes.collect::<Result<_>>()?, outputs.collect()))
}

/// Returns the name of each parameter that was given one, under its usual name.
pub(super) fn given_names(graph: &Graph) -> BTreeMap<String, String> {
    let mut names = BTreeMap::new();
    for named in &graph.layers {
        for param in named.layer.params() {
            if let Some(given) = &param.given_name {
                names.insert(param.usual_name(&named.name), given.clone());
            }
        }
    }
    names
}

/// Builds the network with the file's weights. It draws none, and allocates only what the file holds.
pub(super) fn rebuild(model: &Model, file: &TensorFile<'_>) -> Result<Network> {
    let Model { nodes, outputs, axes, .. } = model;
    check_description(nodes, outputs)?;
    let mut layers = layers_with_weights(model, file)?.into_iter();
    let mut graph = Network::graph();
    let mut ids = Vec::new();
    for node in nodes {
        let operands = node.inputs().iter().map(|&place| earlier(&ids, place));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let id = match node {
            Node::Input { name, example } => graph.input(name, &example.to_vec()),
            Node::FixedInput { name, shape } => graph.fixed_input(name, &shape.to_vec()),
            Node::OptionalInput { name, default } => graph.optional_input(name, *default),
            Node::OptionalInputLike { name, default, like } => {
                graph.optional_input_like(name, earlier(&ids, *like)?, *default)
            }
            Node::Reuse { node, .. } => graph.reuse(earlier(&ids, *node)?, &operands),
            Node::Apply { name, .. } => {
                graph.add_boxed(name, layers.next().expect("one was declared"), &operands)
            }
        };
        if let Node::Input { name, .. }
        | Node::FixedInput { name, .. }
        | Node::OptionalInput { name, .. }
        | Node::OptionalInputLike { name, .. } = node
            && let Some(names) = axes.get(name)
        {
            graph.name_axes(id, names);
        }
        ids.push(id);
    }
    for output in outputs {
        graph.output(&output.name, earlier(&ids, output.node)?);
    }
    let network = graph.build()?;
    check_size(&network.graph)?;
    Ok(network)
}

fn earlier(ids: &[NodeId], place: usize) -> Result<NodeId> {
    let undefined = || Error::invalid(format!("node {place} is used before it is defined"));
    ids.get(place).copied().ok_or_else(undefined)
}

fn layers_with_weights(model: &Model, file: &TensorFile<'_>) -> Result<Vec<Box<dyn StoredLayer>>> {
    let mut declared = Vec::new();
    let mut names = Vec::new();
    for node in &model.nodes {
        if let Node::Apply { name, layer, .. } = node {
            let mut layer = construct(layer, name)?;
            for param in layer.params_mut() {
                param.given_name = model.given_names.get(&param.usual_name(name)).cloned();
                names.push(param.full_name(name));
            }
            declared.push(layer);
        }
    }
    let params = declared.iter().flat_map(|layer| layer.params());
    file.check_params(names.iter().map(String::as_str).zip(params))?;
    for (name, param) in names.iter().zip(declared.iter_mut().flat_map(|layer| layer.params_mut()))
    {
        param.adopt(file.stored(name, param, false)?);
    }
    Ok(declared)
}

pub(super) fn check_description(nodes: &[Node], outputs: &[Output]) -> Result<()> {
    let edges: usize = nodes.iter().map(|node| node.inputs().len()).sum();
    let parts = nodes.len() + edges + outputs.len();
    at_most("the number of nodes, edges and outputs", parts, MAX_PARTS)?;
    nodes.iter().try_for_each(|node| match node {
        Node::Apply { name, .. } => at_most("the length of a name", name.len(), MAX_NAME_BYTES),
        _ => Ok(()),
    })
}

pub(super) fn check_size(graph: &Graph) -> Result<()> {
    let is_weight = |node| graph.properties(node).view_in(false) == Some(View::Weight);
    let computed = graph.wiring.nodes.iter().enumerate().filter(|&(index, _)| !is_weight(index));
    let values =
        computed.map(|(_, node)| node.pattern.sample.elements()).fold(0, usize::saturating_add);
    at_most("the number of values in a pass of two rows", values, MAX_VALUES_FOR_TWO_ROWS)
}

fn at_most(what: &str, found: usize, limit: usize) -> Result<()> {
    match found <= limit {
        true => Ok(()),
        false => Err(Error::setting(what, format!("at most {limit} in a model file"), found)),
    }
}

impl Node {
    /// Leaves out of this node what it has gained since a checkpoint described it as `saved`.
    pub(super) fn forget_additions_since(&mut self, saved: &Self) {
        let Self::Apply { layer, inputs, .. } = self else { return };
        let Self::Apply { layer: saved_layer, inputs: saved_inputs, .. } = saved else { return };
        if saved_layer.is_earlier_form_of(layer) {
            layer.clone_from(saved_layer);
        }
        // GPT-2's positions took no mask in the files of release 0.2.
        if layer.name() == LearnedPositionsRecord::NAME {
            inputs.truncate(saved_inputs.len());
        }
    }

    fn inputs(&self) -> &[usize] {
        match self {
            Self::Input { .. }
            | Self::FixedInput { .. }
            | Self::OptionalInput { .. }
            | Self::OptionalInputLike { .. } => &[],
            Self::Apply { inputs, .. } | Self::Reuse { inputs, .. } => inputs,
        }
    }
}
