//! Putting a graph together, node by node.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::scopes::Scopes;
use super::wiring::GraphId;
use super::{BatchUse, Graph, Input, Meaning, NamedLayer, Node, Numbers, Output, Wiring};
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
    scopes: Scopes,
    first_error: Option<Error>,
    pub(crate) inclusions: Vec<Inclusion>,
    /// The output of an included network that each of these nodes stands for.
    pub(super) included_outputs: HashMap<NodeId, Output>,
    /// What the included networks carry.
    pub(crate) attachments: BTreeMap<String, String>,
}

/// What a builder has copied of one graph so far.
#[derive(Debug)]
pub(crate) struct Inclusion {
    /// The names of the copied layers start with this and a dot.
    pub name: String,
    /// The node that first applied each of the graph's layers.
    pub(super) first_uses: Vec<Option<NodeId>>,
    /// The copy of each of the graph's nodes, for each list of operands that it has been given.
    pub(super) copies: HashMap<(usize, Vec<NodeId>), NodeId>,
}

impl Inclusion {
    pub fn new(name: String, graph: &Graph) -> Self {
        Self { name, first_uses: vec![None; graph.layers.len()], copies: HashMap::new() }
    }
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
            scopes: Scopes::default(),
            first_error: None,
            inclusions: Vec::new(),
            included_outputs: HashMap::new(),
            attachments: BTreeMap::new(),
        }
    }

    /// Adds an input whose examples have this shape. The batch is one more axis, in front. An extent
    /// of [`Shape::ANY`](crate::Shape::ANY) may differ from batch to batch.
    pub fn input(&mut self, name: &str, example: &[usize]) -> NodeId {
        self.push_input(name, example, true)
    }

    /// Adds an input of this shape with no batch axis, such as a matrix that every example is
    /// multiplied by. [`Dataset::fixed_input`](crate::Dataset::fixed_input) gives it to a trainer.
    pub fn fixed_input(&mut self, name: &str, shape: &[usize]) -> NodeId {
        self.push_input(name, shape, false)
    }

    /// Names the free axes of an input, in order. Axes of one name must have one extent in a batch, and
    /// the network must let axes of different names differ. An ONNX model shows the names.
    ///
    /// ```
    /// use gemmnet::{Network, Shape, layer::Attention};
    ///
    /// let mut graph = Network::graph();
    /// let [source, target] = ["source", "target"].map(|name| graph.input(name, &[Shape::ANY, 8]));
    /// graph.name_axes(source, &["source_steps"]);
    /// graph.name_axes(target, &["target_steps"]);
    /// let mask = graph.input("source_mask", &[Shape::ANY]);
    /// graph.name_axes(mask, &["source_steps"]);
    /// let y = graph.add(Attention::new(2), &[target, source, source, mask]);
    /// graph.output("y", y);
    /// graph.build()?;
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn name_axes(&mut self, input: NodeId, names: &[impl AsRef<str>]) {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        let Some(place) = self.input_place(input) else {
            return self.fail(Error::invalid("`name_axes` needs an input of the same builder"));
        };
        match self.wiring.inputs[place].check_axis_names(&names) {
            Ok(()) => self.wiring.inputs[place].axis_names = names,
            Err(error) => self.fail(error),
        }
    }

    /// Applies a new layer, named by a number as in `nn.Sequential`: its index among all layers or, within
    /// a [`scope`](Self::scope), among that scope's own layers and scopes.
    pub fn add(&mut self, layer: impl Layer + Clone, inputs: &[NodeId]) -> NodeId {
        let number = self.scopes.next_number().unwrap_or(self.layers.len());
        self.add_named(&number.to_string(), layer, inputs)
    }

    /// Applies a new layer. Its node has the same name, and its parameters are `name.weight` and so on.
    pub fn add_named(
        &mut self,
        name: &str,
        layer: impl Layer + Clone,
        inputs: &[NodeId],
    ) -> NodeId {
        self.check_operands(inputs);
        self.add_boxed(&self.scoped(name), Box::new(layer), inputs)
    }

    /// Calls `build`, and puts `name` and a dot before the name of each layer that it adds, as a module
    /// does in PyTorch. [`add`](Self::add) counts from 0 in each scope. Inputs and outputs keep their own
    /// names.
    ///
    /// ```
    /// use gemmnet::{Network, layer::Linear};
    ///
    /// let mut graph = Network::graph();
    /// let mut x = graph.input("x", &[4]);
    /// for block in ["first", "second"] {
    ///     x = graph.scope(block, |graph| graph.add(Linear::new(4, 4), &[x]));
    /// }
    /// graph.output("y", x);
    /// assert!(graph.build()?.param("second.0.weight").is_ok());
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn scope<T>(&mut self, name: &str, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scopes.enter(name);
        let result = build(self);
        self.scopes.leave(outer);
        result
    }

    /// Applies the layer of `node` again, with shared weights. The new nodes are `name#2`, `name#3`…
    pub fn reuse(&mut self, node: NodeId, inputs: &[NodeId]) -> NodeId {
        self.check_operands(inputs);
        self.apply_again(node, inputs)
    }

    pub(super) fn apply_again(&mut self, node: NodeId, inputs: &[NodeId]) -> NodeId {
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
        let included = self.included_outputs.get(&node);
        let scaling = included.and_then(|output| output.scaling.clone());
        let link = included.and_then(|output| output.link);
        if let Some(node) = self.index_of(node) {
            self.wiring.outputs.push(Output { name: name.to_owned(), node, scaling, link });
        }
    }

    /// Sets the seed of the first weights, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Adds an input that may be left out, such as a mask. It is shaped as the first input, and holds
    /// `default` when no array is given for it. Where the first input is
    /// [`Ragged`](crate::data::Ragged) it is padded with zeros alike, so a default of 1 gives that
    /// input's own mask. In an ONNX model such an input is required.
    pub fn optional_input(&mut self, name: &str, default: f32) -> NodeId {
        match self.wiring.inputs.first() {
            Some(first) => self.optional_input_like(name, self.node_id(first.node), default),
            None => self.failed_node(Error::invalid("the first input cannot be optional")),
        }
    }

    /// Adds an [`optional_input`](Self::optional_input) that is shaped and padded as the input `like`.
    pub fn optional_input_like(&mut self, name: &str, like: NodeId, default: f32) -> NodeId {
        if let Err(error) = require::finite(&format!("the default of input `{name}`"), default) {
            self.fail(error);
        }
        let Some(like) = self.input_of(like) else {
            return self.failed_node(Error::invalid(format!(
                "optional input `{name}` must be shaped like an input of the same builder"
            )));
        };
        let input = Input {
            name: name.to_owned(),
            axis_names: Vec::new(),
            default: Some(default),
            like: like.like.or(Some(like.node)),
            bytes: None,
            scaling: None,
            ..like.clone()
        };
        self.push_described_input(input)
    }

    /// Adds an input of another graph, with `prefix` before its name and those of its axes. An optional one follows `like`.
    pub(super) fn copy_input(
        &mut self,
        input: &Input,
        prefix: &str,
        like: Option<NodeId>,
    ) -> NodeId {
        self.push_described_input(Input {
            name: format!("{prefix}{}", input.name),
            axis_names: input.axis_names.iter().map(|name| format!("{prefix}{name}")).collect(),
            like: like.map(|like| like.index),
            ..input.clone()
        })
    }

    /// Makes a node an output with the name, the link and the scaling of another graph's.
    pub(super) fn copy_output(&mut self, output: &Output, node: NodeId) {
        self.wiring.outputs.push(Output { node: node.index, ..output.clone() });
    }

    /// Returns the input that a node is, if it is one.
    pub(super) fn input_of(&self, node: NodeId) -> Option<&Input> {
        self.input_place(node).map(|place| &self.wiring.inputs[place])
    }

    fn input_place(&self, node: NodeId) -> Option<usize> {
        let index = self.place_of(node).ok()?;
        self.wiring.inputs.binary_search_by_key(&index, |input| input.node).ok()
    }

    pub(crate) fn id(&self) -> GraphId {
        GraphId(self.id)
    }

    /// Returns a name with those of the enclosing scopes before it.
    pub(crate) fn scoped(&self, name: &str) -> String {
        self.scopes.full_name(name)
    }

    pub(crate) fn add_boxed(
        &mut self,
        name: &str,
        layer: Box<dyn StoredLayer>,
        inputs: &[NodeId],
    ) -> NodeId {
        self.scopes.note(name);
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
        wiring.inputs.sort_by_key(|input| input.default.is_some());
        wiring.name_params(&layers);
        check_unique("node", wiring.nodes.iter().map(|node| &node.name))?;
        check_unique("output", wiring.outputs.iter().map(|output| &output.name))?;
        check_unique("parameter", wiring.param_names.iter())?;

        let mut graph = Graph { layers, wiring: Arc::new(wiring) };
        graph.run_trials()?;
        graph.infer_meanings();
        graph.infer_numbers();
        for (named, index) in graph.layers.iter_mut().zip(0..) {
            let key = Key::new(seed, Purpose::Weights).child(index);
            layer::initialize(&mut *named.layer, key).map_err(|error| error.within(&named))?;
        }
        graph.measure_params();
        Ok(graph)
    }

    fn push_input(&mut self, name: &str, extents: &[usize], batched: bool) -> NodeId {
        match ShapePattern::declared(extents) {
            Ok(example) => self.push_described_input(Input {
                name: name.to_owned(),
                node: 0,
                example,
                axis_names: Vec::new(),
                batched,
                default: None,
                like: None,
                numbers: Numbers::Real,
                bytes: None,
                scaling: None,
            }),
            Err(error) => self.failed_node(error.within(format_args!("input `{name}`"))),
        }
    }

    /// Adds an input, and gives it its node.
    fn push_described_input(&mut self, input: Input) -> NodeId {
        let id = self.push_node(input.name.clone(), None, &[]);
        self.wiring.inputs.push(Input { node: id.index, ..input });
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
        self.node_id(index)
    }

    pub(super) fn node_id(&self, index: usize) -> NodeId {
        NodeId { builder: self.id, index }
    }

    pub(super) fn place_of(&self, node: NodeId) -> Result<usize> {
        if node.builder != self.id {
            return Err(Error::invalid("a node comes from a different builder"));
        }
        Ok(node.index)
    }

    fn index_of(&mut self, node: NodeId) -> Option<usize> {
        self.place_of(node).map_err(|error| self.fail(error)).ok()
    }

    fn check_operands(&mut self, inputs: &[NodeId]) {
        if let Err(error) = inputs.iter().try_for_each(|&input| self.check_unscaled(input)) {
            self.fail(error);
        }
    }

    /// Keeps an error for `build`, and returns a node that the caller can go on with until then.
    pub(crate) fn failed_node(&mut self, error: Error) -> NodeId {
        self.fail(error);
        self.push_node(String::new(), None, &[])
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
