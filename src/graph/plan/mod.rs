//! A graph compiled for one purpose: which nodes to compute, how, and where their values lie.
//!
//! The operations and slots depend on the request alone. The shapes are fitted afterwards, in place, so a
//! batch of a new size costs a walk over the operations and no allocation.

mod actions;
mod layouts;
mod liveness;
mod packable;
mod regions;
mod slots;

use liveness::Needs;

use super::fusions::FoldedNodes;
use super::wiring::GraphId;
use super::{BatchUse, Graph};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{Layout, Layouts};

/// So many rows give sgemm its full speed.
pub(crate) const MAX_CHUNK_ROWS: usize = 256;
/// A chunk has fewer rows where one operation would otherwise read and write more than this.
const MAX_CHUNK_BYTES: usize = 16 << 20;
/// Large filters raise that limit up to this, because each chunk must read them all again.
const MAX_IMAGE_CHUNK_BYTES: usize = 64 << 20;

/// Which values must outlast the forward sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    /// Only the wanted nodes are kept, and only what leads to them is computed.
    Wanted,
    /// What leads to the wanted nodes is computed, and whatever a backward sweep reads is kept. If
    /// weight gradients are streamed into the optimizer after that sweep, so are the gradients that
    /// they are made from.
    ForBackward { streams: bool },
    /// Every node's values and gradient are kept, and none of them borrows from the network.
    Everything,
}

/// What a plan is compiled for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub keep: Keep,
    pub training: bool,
    /// The nodes whose values the caller has, in the order in which it supplies them.
    pub supplied: &'a [usize],
    /// The nodes that the caller will read, or give a gradient.
    pub wanted: &'a [usize],
}

/// Where the values of a node lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// The plan does not need the node.
    Unused,
    /// They lie in this buffer of the executor, which other nodes may use before and after.
    Buffer(usize),
    /// The caller lends them, as its array number so-and-so.
    Supplied(usize),
    /// They are the weight of this layer.
    Weight(usize),
}

/// One application of a layer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub node: usize,
    pub layer: usize,
    pub action: Action,
    pub folded: FoldedNodes,
    pub multiplications: u64,
}

/// What the forward sweep does for an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// It calls the layer, which also computes the node of any epilogue.
    Compute { epilogue: Option<usize> },
    /// It does nothing, because an earlier operation has computed this one, folded in or as its epilogue.
    Fused,
    /// It does nothing, because the values already lie in the slot.
    View,
}

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    graph: GraphId,
    pub(super) keep: Keep,
    training: bool,
    pub(super) supplied: Vec<usize>,
    pub(super) wanted: Vec<usize>,

    pub(super) operations: Vec<Operation>,
    /// What a backward sweep needs of each node, and which parameters were frozen for that.
    needs: Vec<Needs>,
    frozen: Vec<bool>,
    /// Where each node's values lie.
    pub(super) slots: Vec<Slot>,
    pub(super) layouts: Vec<Layout>,
    /// The nodes of each region that can run without its padding.
    pub(super) packable: Vec<Vec<usize>>,
    /// The sums that cannot be folded into an operation, because they have been seen to broadcast.
    broadcasting_sums: Vec<usize>,
    pub(super) buffers: usize,
    /// Which buffer holds each node's gradient, if there will be a backward sweep.
    pub(super) gradient_buffers: Vec<usize>,
    /// Whether every layer has promised that it never waits for anything.
    only_computes: bool,
    /// Whether some layer may mean an infinity.
    allows_infinity: bool,
    /// The most values that one operation of a chunk may read and write.
    chunk_values: usize,

    shapes: Vec<Shape>,
    shapes_are_valid: bool,
    operand_shapes: Vec<Shape>,
    /// The most values with a batch axis that one operation reads and writes.
    widest_operation: usize,
    /// The multiplications of all operations, and as many again as they touch values.
    work: u64,
}

impl Plan {
    pub(super) fn compile(graph: &Graph, request: Request<'_>) -> Result<Self> {
        Self::compile_around(graph, request, Vec::new())
    }

    fn compile_around(
        graph: &Graph,
        request: Request<'_>,
        broadcasting_sums: Vec<usize>,
    ) -> Result<Self> {
        let nodes = &graph.wiring.nodes;
        let Request { keep, training, .. } = request;
        let (operations, slots) = select_operations(graph, request)?;
        let mut plan = Self {
            graph: graph.wiring.id,
            keep,
            training,
            supplied: request.supplied.to_vec(),
            wanted: request.wanted.to_vec(),
            only_computes: operations
                .iter()
                .all(|operation| graph.properties(operation.node).only_computes),
            allows_infinity: operations
                .iter()
                .any(|operation| graph.properties(operation.node).allows_infinity),
            chunk_values: chunk_bytes(graph, &operations) / size_of::<f32>(),
            operations,
            slots,
            needs: Vec::new(),
            frozen: Vec::new(),
            layouts: Vec::new(),
            packable: Vec::new(),
            broadcasting_sums,
            buffers: 0,
            gradient_buffers: Vec::new(),
            shapes: vec![Shape::default(); nodes.len()],
            shapes_are_valid: false,
            operand_shapes: Vec::new(),
            widest_operation: 0,
            work: 0,
        };
        // The caller counts as a reader of each wanted node.
        let mut readers = vec![0; nodes.len()];
        let inputs = plan.operations.iter().flat_map(|operation| &nodes[operation.node].inputs);
        inputs.chain(&plan.wanted).for_each(|&node| readers[node] += 1);

        plan.choose_layouts(graph);
        plan.find_packable(graph);
        plan.choose_actions(graph, &readers);
        plan.find_needs(graph);
        plan.assign_slots(graph, &readers);
        Ok(plan)
    }

    #[inline]
    pub(super) fn serves(&self, graph: &Graph, request: Request<'_>) -> bool {
        (self.graph, self.keep, self.training) == (graph.wiring.id, request.keep, request.training)
            && self.supplied.iter().eq(request.supplied)
            && self.wanted.iter().eq(request.wanted)
            && self.has_current_needs(graph)
    }

    /// Infers and checks every shape, given that of each supplied array, unless nothing has changed.
    #[inline]
    pub fn fit_shapes(
        &mut self,
        graph: &Graph,
        shape_of: impl Fn(usize) -> Result<Shape>,
    ) -> Result<()> {
        for (array, &node) in self.supplied.iter().enumerate() {
            let shape = shape_of(array)?;
            if shape != self.shapes[node] {
                self.shapes[node] = shape;
                self.shapes_are_valid = false;
            }
        }
        if self.shapes_are_valid { Ok(()) } else { self.infer_shapes(graph) }
    }

    fn infer_shapes(&mut self, graph: &Graph) -> Result<()> {
        let nodes = &graph.wiring.nodes;
        self.shapes_are_valid = false;
        self.widest_operation = 0;
        self.work = 0;
        for operation in &mut self.operations {
            let node = &nodes[operation.node];
            let named = &graph.layers[operation.layer];
            node.gather_shapes(&self.shapes, &mut self.operand_shapes);
            let shape = named.layer.output_shape(&self.operand_shapes);
            self.shapes[operation.node] = shape.map_err(|error| error.within(named))?;
            operation.multiplications = named.layer.multiplications(&self.operand_shapes);

            let touched = node.inputs.iter().chain([&operation.node]);
            let batched = touched.filter(|&&node| nodes[node].batch_use != BatchUse::Unbatched);
            let values =
                batched.map(|&node| self.shapes[node].elements()).fold(0, usize::saturating_add);
            if operation.action != Action::Fused {
                self.widest_operation = self.widest_operation.max(values);
            }
            self.work =
                self.work.saturating_add(operation.multiplications).saturating_add(values as u64);
        }
        let mut sums = self.misfolded_sums(graph);
        if sums.is_empty() {
            self.shapes_are_valid = true;
            return Ok(());
        }
        sums.extend(&self.broadcasting_sums);
        let Self { keep, training, ref supplied, ref wanted, .. } = *self;
        let plan = Self::compile_around(graph, Request { keep, training, supplied, wanted }, sums)?;
        *self = Self { shapes: std::mem::take(&mut self.shapes), ..plan };
        self.infer_shapes(graph)
    }

    #[inline]
    pub fn shape(&self, node: usize) -> &Shape {
        &self.shapes[node]
    }

    /// Returns the work of a forward sweep, counted in multiplications.
    #[inline]
    pub fn work(&self) -> u64 {
        self.work
    }

    /// Tells whether a sweep may hold a permit throughout, because no layer waits for anything.
    #[inline]
    pub fn only_computes(&self) -> bool {
        self.only_computes
    }

    #[inline]
    pub fn allows_infinity(&self) -> bool {
        self.allows_infinity
    }

    #[inline]
    pub fn needs(&self, node: usize) -> bool {
        self.slots[node] != Slot::Unused
    }

    /// Iterates over the output's shape and the multiplications of each operation.
    pub fn operation_sizes(&self) -> impl Iterator<Item = (&Shape, u64)> {
        self.operations.iter().map(|own| (&self.shapes[own.node], own.multiplications))
    }

    /// Returns how many of the `rows` that the shapes were fitted to should go through at once.
    /// It depends on the shapes alone, because the bits of a result change with it.
    #[inline]
    pub fn rows_per_chunk(&self, rows: usize) -> usize {
        if self.widest_operation <= self.chunk_values {
            return rows;
        }
        (self.chunk_values / (self.widest_operation / rows.max(1))).max(1)
    }
}

fn chunk_bytes(graph: &Graph, operations: &[Operation]) -> usize {
    let layers = operations.iter().map(|operation| &graph.layers[operation.layer].layer);
    let image_layers =
        layers.filter(|layer| layer.properties().layouts == Layouts::PrefersChannelsLast);
    let filters = image_layers.flat_map(|layer| layer.params()).map(|param| param.len());
    let bytes = filters.sum::<usize>().saturating_mul(2 * size_of::<f32>());
    bytes.clamp(MAX_CHUNK_BYTES, MAX_IMAGE_CHUNK_BYTES)
}

/// Walks back from the wanted nodes to the supplied ones, whose slots it fills in.
fn select_operations(graph: &Graph, request: Request<'_>) -> Result<(Vec<Operation>, Vec<Slot>)> {
    let nodes = &graph.wiring.nodes;
    let mut needed = vec![request.keep == Keep::Everything; nodes.len()];
    request.wanted.iter().for_each(|&node| needed[node] = true);
    let mut operations = Vec::new();
    let mut slots = vec![Slot::Unused; nodes.len()];
    for (array, &node) in request.supplied.iter().enumerate() {
        if std::mem::replace(&mut slots[node], Slot::Supplied(array)) != Slot::Unused {
            let arrays = request.supplied.iter().filter(|&&other| other == node);
            return Err(not_one_array(graph, node, arrays.count()));
        }
    }
    let mut missing = None;
    for (index, node) in nodes.iter().enumerate().rev() {
        match (slots[index], node.layer) {
            _ if !needed[index] => slots[index] = Slot::Unused,
            (Slot::Supplied(_), _) => {}
            (_, None) => missing = Some(index),
            (_, Some(layer)) => {
                node.inputs.iter().for_each(|&input| needed[input] = true);
                let action = Action::Compute { epilogue: None };
                let folded = FoldedNodes::default();
                operations.push(Operation {
                    node: index,
                    layer,
                    action,
                    folded,
                    multiplications: 0,
                });
            }
        }
    }
    operations.reverse();
    missing.map_or(Ok((operations, slots)), |node| Err(not_one_array(graph, node, 0)))
}

fn not_one_array(graph: &Graph, node: usize, arrays: usize) -> Error {
    let node = &graph.wiring.nodes[node];
    let kind = if node.layer.is_some() { "node" } else { "input" };
    Error::shape(format_args!("{kind} `{}`", node.name), "one array", arrays)
}
