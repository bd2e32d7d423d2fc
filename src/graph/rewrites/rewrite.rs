//! Building a graph again, with other layers in place of some of its nodes.

use std::collections::HashMap;
use std::fmt;

use crate::error::{Error, Result};
use crate::graph::wiring::needed_nodes;
use crate::graph::{Graph, GraphBuilder, NamedLayer, NodeId};
use crate::layer::Layer;

/// The graph that [`Network::rewrite`](crate::Network::rewrite) is making, up to the node that its rule
/// is looking at. Earlier nodes have been replaced already.
pub struct Rewriter<'a> {
    old: &'a Graph,
    /// It gives the nodes their identity, and receives those that remain.
    builder: GraphBuilder,
    nodes: Vec<Draft>,
    /// The rule's own layers. Their numbers go on after those of the old graph's.
    new_layers: Vec<NamedLayer>,
    new_layer_numbers: HashMap<String, usize>,
}

/// A node that the new graph has unless nothing comes to read it.
struct Draft {
    source: Source,
    inputs: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Source {
    /// The old graph's input with this number.
    Input(usize),
    Layer(usize),
}

impl<'a> Rewriter<'a> {
    /// Returns the layer that a node applies, if it is of this type.
    pub fn layer<L: Layer>(&self, node: NodeId) -> Option<&L> {
        self.named_layer(node)?.as_a()
    }

    /// Returns the name of the layer that a node applies. An input has none.
    pub fn layer_name(&self, node: NodeId) -> Option<&str> {
        self.named_layer(node).map(|named| named.name.as_str())
    }

    /// Returns the nodes that a node reads, in the order of its layer's inputs.
    pub fn inputs(&self, node: NodeId) -> Vec<NodeId> {
        let inputs = self.place(node).map_or(&[][..], |place| &self.nodes[place].inputs);
        inputs.iter().map(|&input| self.builder.node_id(input)).collect()
    }

    /// Applies a new layer. If this rewrite has added one of that name before, that one is applied again
    /// instead, so what replaces a shared layer is shared too.
    pub fn add(
        &mut self,
        name: &str,
        layer: impl Layer + Clone,
        inputs: &[NodeId],
    ) -> Result<NodeId> {
        let inputs = inputs.iter().map(|&input| self.place(input)).collect::<Result<_>>()?;
        let next = self.old.layers.len() + self.new_layers.len();
        let number = *self.new_layer_numbers.entry(name.to_owned()).or_insert(next);
        if number == next {
            self.new_layers.push(NamedLayer { name: name.to_owned(), layer: Box::new(layer) });
        }
        Ok(self.push(Source::Layer(number), inputs))
    }

    /// Shows `rule` each node that applies a layer, and builds the graph that results.
    pub(crate) fn run(
        old: &'a Graph,
        mut rule: impl FnMut(&mut Self, NodeId) -> Result<Option<NodeId>>,
    ) -> Result<Graph> {
        let mut rewriter = Self {
            old,
            builder: GraphBuilder::new(),
            nodes: Vec::new(),
            new_layers: Vec::new(),
            new_layer_numbers: HashMap::new(),
        };
        let mut places = Vec::new();
        for (index, node) in old.wiring.nodes.iter().enumerate() {
            let inputs = node.inputs.iter().map(|&input| places[input]).collect();
            let result = match node.layer {
                None => {
                    let input = old.wiring.input_at(index).expect("it has no layer");
                    rewriter.push(Source::Input(input), inputs)
                }
                Some(layer) => {
                    let copy = rewriter.push(Source::Layer(layer), inputs);
                    let replacement = rule(&mut rewriter, copy);
                    replacement.map_err(|error| error.within(&old.layers[layer]))?.unwrap_or(copy)
                }
            };
            places.push(rewriter.place(result)?);
        }
        rewriter.finish(&places)
    }

    /// Builds the nodes that are still of use. `places` holds what became of each old node.
    fn finish(mut self, places: &[usize]) -> Result<Graph> {
        let old = self.old;
        let roots = roots(old).map(|node| places[node]);
        let needed = needed_nodes(self.nodes.len(), roots, |place| &self.nodes[place].inputs);
        let inputs = self.builder.copy_inputs(&old.wiring, "");
        let mut first_uses = vec![None; old.layers.len() + self.new_layers.len()];
        let mut built = vec![None; self.nodes.len()];
        for (place, draft) in self.nodes.iter().enumerate().filter(|&(place, _)| needed[place]) {
            let operands: Vec<_> = draft.inputs.iter().filter_map(|&input| built[input]).collect();
            built[place] = Some(match draft.source {
                Source::Input(input) => inputs[input],
                Source::Layer(layer) => match first_uses[layer] {
                    Some(first) => self.builder.reuse(first, &operands),
                    None => {
                        let NamedLayer { name, layer: copy } = self.numbered_layer(layer).clone();
                        *first_uses[layer].insert(self.builder.add_boxed(&name, copy, &operands))
                    }
                },
            });
        }
        for output in &old.wiring.outputs {
            let node = built[places[output.node]].expect("outputs are needed");
            self.builder.copy_output(output, node);
        }
        let new = self.builder.finish()?;
        check_scaled_outputs(old, &new)?;
        Ok(new)
    }

    fn push(&mut self, source: Source, inputs: Vec<usize>) -> NodeId {
        self.nodes.push(Draft { source, inputs });
        self.builder.node_id(self.nodes.len() - 1)
    }

    fn place(&self, node: NodeId) -> Result<usize> {
        self.builder.place_of(node)
    }

    fn named_layer(&self, node: NodeId) -> Option<&NamedLayer> {
        match self.nodes[self.place(node).ok()?].source {
            Source::Input(_) => None,
            Source::Layer(number) => Some(self.numbered_layer(number)),
        }
    }

    fn numbered_layer(&self, number: usize) -> &NamedLayer {
        let old = &self.old.layers;
        old.get(number).unwrap_or_else(|| &self.new_layers[number - old.len()])
    }
}

impl fmt::Debug for Rewriter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rewriter").field("new_layers", &self.new_layers).finish_non_exhaustive()
    }
}

/// Iterates over the nodes that a graph has for their own sake: its outputs, and any that nothing reads.
fn roots(graph: &Graph) -> impl Iterator<Item = usize> {
    let wiring = &graph.wiring;
    let mut is_root = vec![true; wiring.nodes.len()];
    wiring.nodes.iter().flat_map(|node| &node.inputs).for_each(|&input| is_root[input] = false);
    wiring.outputs.iter().for_each(|output| is_root[output.node] = true);
    (0..is_root.len()).filter(move |&node| is_root[node])
}

/// A scaling has a column for each value, so its output must keep its shape.
fn check_scaled_outputs(old: &Graph, new: &Graph) -> Result<()> {
    for (before, after) in old.wiring.outputs.iter().zip(&new.wiring.outputs) {
        let expected = old.wiring.scaled_extents(before.node);
        if before.scaling.is_some() && new.wiring.scaled_extents(after.node) != expected {
            let expected = format!("{}, as its scaling has", old.wiring.nodes[before.node].pattern);
            return Err(Error::shape(after, expected, new.wiring.nodes[after.node].pattern));
        }
    }
    Ok(())
}
