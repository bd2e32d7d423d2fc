//! A graph's inputs and nodes, with each node after those that it reads.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use prost::bytes::Bytes;

use super::attribute::Attribute;
use super::external::ExternalFiles;
use super::messages::{self, AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto};
use super::tensor::{Element, Tensor};
use super::{decode, is_standard};
use crate::error::{Error, Result};

/// This limit is on the nodes, edges, attributes and tensors of all graphs together.
const MAX_PARTS: usize = 500_000;
const MAX_DEPTH: usize = 8;
/// Each layer that a node becomes copies its name.
const MAX_NAME_BYTES: usize = 4096;

pub struct Graph {
    /// One that has an initializer is a weight, and is not among these.
    pub inputs: Vec<Input>,
    pub initializers: BTreeMap<String, Tensor>,
    /// Those that no output needs are left out.
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
    /// The values that it reads from the graphs around it.
    pub captures: BTreeSet<String>,
}

pub struct Input {
    pub name: String,
    /// A `TypeProto`, which only the outermost graph needs.
    declared_type: Bytes,
}

pub enum InputExtent {
    Fixed(usize),
    /// The name may be empty.
    Free(String),
}

pub struct Node {
    pub name: String,
    /// An operator of another domain than ONNX's own has that in front.
    pub operator: String,
    /// One that is left out has an empty name.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: BTreeMap<String, Attribute>,
}

impl Input {
    pub fn declared(&self) -> Result<(Element, Vec<InputExtent>)> {
        let declared: messages::TypeProto = decode(self.declared_type.clone())?;
        let tensor = declared.tensor_type.ok_or_else(|| Error::invalid("it is not a tensor"))?;
        let tensor: messages::Tensor = decode(tensor)?;
        let element = Element::of(tensor.elem_type().into())?;
        let shape = tensor.shape.ok_or_else(|| Error::invalid("it declares no shape"))?;
        let extents = decode::<messages::TensorShapeProto>(shape)?.dim.into_iter().map(|extent| {
            let extent: messages::Dimension = decode(extent)?;
            // Some exporters write −1 for a free extent.
            Ok(match extent.dim_value.map(usize::try_from) {
                Some(Ok(fixed)) => InputExtent::Fixed(fixed),
                _ => InputExtent::Free(extent.dim_param.unwrap_or_default()),
            })
        });
        Ok((element, extents.collect::<Result<_>>()?))
    }
}

impl Node {
    pub fn subgraphs(&self) -> impl Iterator<Item = &Graph> {
        self.attributes.values().filter_map(|attribute| match attribute {
            Attribute::Graph(graph) => Some(graph),
            _ => None,
        })
    }

    /// Iterates over the values that the node and its subgraphs read.
    pub fn reads(&self) -> impl Iterator<Item = &String> {
        let captures = self.subgraphs().flat_map(|graph| &graph.captures);
        self.inputs.iter().filter(|name| !name.is_empty()).chain(captures)
    }
}

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self.outputs.first().filter(|_| self.name.is_empty()).unwrap_or(&self.name);
        write!(f, "node `{name}` ({})", self.operator)
    }
}

/// Reads the graphs of one file, and counts what they hold.
pub(super) struct Reader<'a> {
    external: ExternalFiles<'a>,
    parts: usize,
    pub values: usize,
}

impl<'a> Reader<'a> {
    pub fn new(external: ExternalFiles<'a>) -> Self {
        Self { external, parts: 0, values: 0 }
    }

    fn count(&mut self, parts: usize) -> Result<()> {
        self.parts += parts;
        if self.parts > MAX_PARTS {
            let subject = "the number of nodes, edges, attributes and tensors";
            return Err(Error::setting(subject, format!("at most {MAX_PARTS}"), "more"));
        }
        Ok(())
    }

    pub fn tensor(&mut self, proto: TensorProto) -> Result<Tensor> {
        let name = proto.name().to_owned();
        let tensor = Tensor::read(proto, &mut self.external);
        let tensor = tensor.map_err(|error| error.within(format_args!("tensor `{name}`")))?;
        self.values += tensor.len();
        Ok(tensor)
    }

    /// Reads a graph that lies within so many others.
    pub fn graph(&mut self, bytes: Bytes, depth: usize) -> Result<Graph> {
        if depth > MAX_DEPTH {
            return Err(Error::setting(
                "the nesting of graphs",
                format!("at most {MAX_DEPTH}"),
                depth,
            ));
        }
        let proto: GraphProto = decode(bytes)?;
        if !proto.sparse_initializer.is_empty() {
            return Err(Error::invalid("sparse initializers are not supported"));
        }
        self.count(proto.node.len() + proto.initializer.len())?;
        self.count(proto.input.len() + proto.output.len())?;

        let mut initializers = BTreeMap::new();
        for bytes in proto.initializer {
            let tensor: TensorProto = decode(bytes)?;
            let name = checked_name(tensor.name())?;
            if initializers.insert(name.clone(), self.tensor(tensor)?).is_some() {
                return Err(defined_twice(&name));
            }
        }
        let mut inputs = Vec::new();
        for bytes in proto.input {
            let input: ValueInfoProto = decode(bytes)?;
            let name = checked_name(input.name())?;
            if !initializers.contains_key(&name) {
                inputs.push(Input { name, declared_type: input.r#type.unwrap_or_default() });
            }
        }
        let outputs = proto.output.into_iter();
        let outputs = outputs.map(|bytes| checked_name(decode::<ValueInfoProto>(bytes)?.name()));
        let outputs = outputs.collect::<Result<_>>()?;
        let nodes = proto.node.into_iter().map(|bytes| self.node(bytes, depth));
        let nodes = nodes.collect::<Result<_>>()?;
        Graph { inputs, initializers, nodes, outputs, captures: BTreeSet::new() }.ordered()
    }

    fn node(&mut self, bytes: Bytes, depth: usize) -> Result<Node> {
        let proto: NodeProto = decode(bytes)?;
        self.count(proto.input.len() + proto.output.len() + proto.attribute.len())?;
        proto.output.iter().try_for_each(|name| checked_name(name).map(drop))?;
        let mut attributes = BTreeMap::new();
        for bytes in &proto.attribute {
            let attribute: AttributeProto = decode(bytes.clone())?;
            attributes.insert(attribute.name().to_owned(), self.attribute(attribute, depth)?);
        }
        let operator = match is_standard(proto.domain()) {
            true => proto.op_type().to_owned(),
            false => format!("{}.{}", proto.domain(), proto.op_type()),
        };
        let name = proto.name.unwrap_or_default();
        Ok(Node { name, operator, inputs: proto.input, outputs: proto.output, attributes })
    }
}

impl Graph {
    /// Keeps the nodes that the outputs need. They stay in the file's order if that is a valid one.
    fn ordered(mut self) -> Result<Self> {
        let mut given: HashSet<_> = self.initializers.keys().collect();
        if let Some(input) = self.inputs.iter().find(|input| !given.insert(&input.name)) {
            return Err(defined_twice(&input.name));
        }
        let mut producers = HashMap::new();
        for (place, node) in self.nodes.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                if given.contains(name) || producers.insert(name, place).is_some() {
                    return Err(defined_twice(name));
                }
            }
        }

        // Each needed node learns its readers, and how many of its operands it has to wait for.
        let mut readers = vec![Vec::new(); self.nodes.len()];
        let mut waits = BTreeMap::new();
        let mut unvisited: Vec<_> = self.outputs.iter().map(|name| (name, None)).collect();
        while let Some((name, reader)) = unvisited.pop() {
            let Some(&place) = producers.get(name) else {
                self.captures.extend((!given.contains(name)).then(|| name.clone()));
                continue;
            };
            readers[place].extend(reader);
            waits.entry(place).or_insert_with(|| {
                let node = &self.nodes[place];
                unvisited.extend(node.reads().map(|name| (name, Some(place))));
                node.reads().filter(|name| producers.contains_key(name)).count()
            });
        }

        let mut ready: BTreeSet<_> =
            waits.extract_if(.., |_, count| *count == 0).map(|(place, _)| place).collect();
        let mut unplaced: Vec<_> = self.nodes.drain(..).map(Some).collect();
        while let Some(place) = ready.pop_first() {
            self.nodes.extend(unplaced[place].take());
            for reader in &readers[place] {
                waits.entry(*reader).and_modify(|count| *count -= 1);
                if waits.get(reader) == Some(&0) {
                    ready.insert(*reader);
                }
            }
        }
        match waits.keys().find_map(|&place| unplaced[place].as_ref()) {
            Some(node) => Err(Error::invalid(format!("{node} waits for a cycle of nodes"))),
            None => Ok(self),
        }
    }
}

fn checked_name(name: &str) -> Result<String> {
    if name.len() > MAX_NAME_BYTES {
        let expected = format!("at most {MAX_NAME_BYTES} bytes");
        return Err(Error::setting("a name", expected, name.len()));
    }
    Ok(name.to_owned())
}

fn defined_twice(name: &str) -> Error {
    Error::invalid(format!("the value `{name}` is defined twice"))
}
