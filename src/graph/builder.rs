//! Putting a graph together, node by node.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::wiring::GraphId;
use super::{BatchUse, Graph, Input, Meaning, NamedLayer, Node, Output, Wiring};
use crate::array::ShapePattern;
use crate::error::{Error, Result, require};
use crate::layer::{self, Layer, StoredLayer};
use crate::random::{Key, Purpose};

/// A node of the [`GraphBuilder`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId {
    builder: u64,
    index: usize,
}

/// Builds a network with named inputs and outputs, fan-out and shared layers. Mistakes are reported
/// by [`build`](Self::build).
///
/// ```
/// use gemmnet::Network;
/// use gemmnet::layer::{Activation, Add, Linear};
///
/// let mut graph = Network::graph();
/// let x = graph.input("x", &[16]);
/// let z = graph.add_named("fc1", Linear::new(16, 16), &[x]);
/// let a = graph.add(Activation::Relu, &[z]);
/// let residual = graph.add(Add::new(), &[x, a]);
/// graph.output("y", residual);
/// let net = graph.seed(7).build()?;
/// assert_eq!(net.param("fc1.weight")?.shape(), [16, 16]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct GraphBuilder {
    id: u64,
    layers: Vec<NamedLayer>,
    /// How many nodes apply each layer.
    uses: Vec<usize>,
    wiring: Wiring,
    seed: u64,
    /// What the names of new layers start with.
    prefix: String,
    first_error: Option<Error>,
}

impl GraphBuilder {
    pub(crate) fn new() -> Self {
        static BUILDERS: AtomicU64 = AtomicU64::new(0);
        Self {
            id: BUILDERS.fetch_add(1, Ordering::Relaxed),
            layers: Vec::new(),
            uses: Vec::new(),
            wiring: Wiring::default(),
            seed: 0,
            prefix: String::new(),
            first_error: None,
        }
    }

    /// Adds an input whose examples have this shape. The batch is one more axis, in front. An extent
    /// of [`Shape::ANY`](crate::Shape::ANY) may differ from batch to batch.
    pub fn input(&mut self, name: &str, example: &[usize]) -> NodeId {
        self.push_input(name, example, true)
    }

    /// Adds an input of this shape with no batch axis, such as a matrix that every example is
    /// multiplied by. A [`Trainer`](crate::Trainer) cannot feed one; a custom loop can.
    pub fn fixed_input(&mut self, name: &str, shape: &[usize]) -> NodeId {
        self.push_input(name, shape, false)
    }

    /// Applies a new layer, named by its index among the layers, as in `nn.Sequential`.
    pub fn add(&mut self, layer: impl Layer + Clone, inputs: &[NodeId]) -> NodeId {
        self.add_named(&self.layers.len().to_string(), layer, inputs)
    }

    /// Applies a new layer. Its node has the same name, and its parameters are `name.weight` and so on.
    pub fn add_named(
        &mut self,
        name: &str,
        layer: impl Layer + Clone,
        inputs: &[NodeId],
    ) -> NodeId {
        self.add_boxed(&format!("{}{name}", self.prefix), Box::new(layer), inputs)
    }

    /// Calls `build`, and puts `name` and a dot before the name of each layer that it adds, as a module
    /// does in PyTorch. Inputs and outputs keep their own names.
    ///
    /// ```
    /// use gemmnet::{Network, layer::Linear};
    ///
    /// let mut graph = Network::graph();
    /// let mut x = graph.input("x", &[4]);
    /// for block in ["first", "second"] {
    ///     x = graph.scope(block, |graph| graph.add_named("fc", Linear::new(4, 4), &[x]));
    /// }
    /// graph.output("y", x);
    /// assert!(graph.build()?.param("second.fc.weight").is_ok());
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn scope<T>(&mut self, name: &str, build: impl FnOnce(&mut Self) -> T) -> T {
        let inner = format!("{}{name}.", self.prefix);
        let outer = std::mem::replace(&mut self.prefix, inner);
        let result = build(self);
        self.prefix = outer;
        result
    }

    /// Applies the layer of `node` again, with shared weights. The new nodes are `name#2`, `name#3`…
    pub fn reuse(&mut self, node: NodeId, inputs: &[NodeId]) -> NodeId {
        let layer = self.index_of(node).and_then(|index| self.wiring.nodes[index].layer);
        let Some(layer) = layer else {
            self.fail(Error::invalid("`reuse` needs the node of a layer, not of an input"));
            return node;
        };
        self.uses[layer] += 1;
        self.push_node(
            format!("{}#{}", self.layers[layer].name, self.uses[layer]),
            Some(layer),
            inputs,
        )
    }

    /// Makes a node an output. Outputs have names of their own, apart from those of nodes.
    pub fn output(&mut self, name: &str, node: NodeId) {
        if let Some(node) = self.index_of(node) {
            let name = name.to_owned();
            self.wiring.outputs.push(Output { name, node, scaling: None, link: None });
        }
    }

    /// Sets the seed of the first weights, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds an input that may be left out, such as a mask. It is shaped as the first input, and holds
    /// `default` when no array is given for it. Where the first input is
    /// [`Ragged`](crate::data::Ragged) it is padded with zeros alike, so a default of 1 gives that
    /// input's own mask. Such inputs come after all others, and in an ONNX model they are required.
    pub fn optional_input(&mut self, name: &str, default: f32) -> NodeId {
        let id = self.push_node(name.to_owned(), None, &[]);
        if let Err(error) = require::finite(&format!("the default of input `{name}`"), default) {
            self.fail(error);
        }
        match self.wiring.inputs.first().cloned() {
            Some(first) => {
                let (name, node, default) = (name.to_owned(), id.index, Some(default));
                self.wiring.inputs.push(Input { name, node, default, ..first });
            }
            None => self.fail(Error::invalid("the first input cannot be optional")),
        }
        id
    }

    pub(crate) fn add_boxed(
        &mut self,
        name: &str,
        layer: Box<dyn StoredLayer>,
        inputs: &[NodeId],
    ) -> NodeId {
        self.layers.push(NamedLayer { name: name.to_owned(), layer });
        self.uses.push(1);
        self.push_node(name.to_owned(), Some(self.layers.len() - 1), inputs)
    }

    /// Checks the graph, and draws the parameters that have no values yet.
    pub(crate) fn finish(self) -> Result<Graph> {
        let Self { id, layers, mut wiring, seed, first_error, .. } = self;
        wiring.id = GraphId(id);
        first_error.map_or(Ok(()), Err)?;
        if wiring.inputs.is_empty() || wiring.outputs.is_empty() {
            return Err(Error::invalid("a network needs at least one input and one output"));
        }
        if let Some(input) =
            wiring.inputs[wiring.required_inputs()..].iter().find(|own| own.default.is_none())
        {
            return Err(Error::invalid(format!(
                "{input} must be added before the optional inputs"
            )));
        }
        let mut param_names = Vec::new();
        for NamedLayer { name, layer } in &layers {
            let first = param_names.len();
            param_names
                .extend(layer.params().iter().map(|param| format!("{name}.{}", param.name())));
            wiring.params_of.push(first..param_names.len());
        }
        check_unique("node", wiring.nodes.iter().map(|node| &node.name))?;
        check_unique("output", wiring.outputs.iter().map(|output| &output.name))?;
        check_unique("parameter", param_names.iter())?;
        wiring.param_names = param_names.into();

        let mut graph = Graph { layers, wiring: Arc::new(wiring) };
        graph.run_trials()?;
        graph.infer_meanings();
        for (named, index) in graph.layers.iter_mut().zip(0..) {
            let key = Key::new(seed, Purpose::Weights).child(index);
            layer::initialize(&mut *named.layer, key).map_err(|error| error.within(&named))?;
        }
        let dims = graph.params().map(|param| param.value().dim()).collect();
        let is_table = graph.find_tables();
        let wiring = Arc::make_mut(&mut graph.wiring);
        (wiring.param_dims, wiring.is_table) = (dims, is_table);
        Ok(graph)
    }

    fn push_input(&mut self, name: &str, extents: &[usize], batched: bool) -> NodeId {
        let id = self.push_node(name.to_owned(), None, &[]);
        match ShapePattern::declared(extents) {
            Ok(example) => {
                self.wiring.inputs.push(Input {
                    name: name.to_owned(),
                    node: id.index,
                    example,
                    batched,
                    default: None,
                    bytes: None,
                    scaling: None,
                });
            }
            Err(error) => self.fail(error.within(format_args!("input `{name}`"))),
        }
        id
    }

    fn push_node(&mut self, name: String, layer: Option<usize>, inputs: &[NodeId]) -> NodeId {
        let inputs: Vec<_> = inputs.iter().filter_map(|&input| self.index_of(input)).collect();
        let index = self.wiring.nodes.len();
        self.wiring.nodes.push(Node {
            name,
            layer,
            inputs,
            pattern: ShapePattern::default(),
            batch_use: BatchUse::Unbatched,
            meaning: Meaning::default(),
        });
        NodeId { builder: self.id, index }
    }

    fn index_of(&mut self, node: NodeId) -> Option<usize> {
        if node.builder != self.id {
            self.fail(Error::invalid("a node comes from a different builder"));
        }
        (node.builder == self.id).then_some(node.index)
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }
}

fn check_unique<'a>(kind: &str, mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|&name| name.is_empty() || !seen.insert(name)) {
        Some(name) => {
            Err(Error::invalid(format!("each {kind} needs a name of its own, found `{name}`")))
        }
        None => Ok(()),
    }
}
