//! Layers wired into a graph, the plans that it compiles into, and the passes that run them.
//!
//! There is no tape: nodes stand in the order they were added, which is topological, so forward is a
//! loop and backward the reverse loop.

mod analysis;
mod builder;
mod facts;
mod formula;
mod fusions;
mod plan;
mod rewrites;
mod run;
mod scopes;
mod wiring;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use analysis::shapes::Cost;
pub(crate) use analysis::steps::Route;
pub(crate) use builder::Inclusion;
pub use builder::{GraphBuilder, NodeId};
pub(crate) use facts::{Meaning, Numbers};
pub(crate) use fusions::StreamedGradient;
pub(crate) use plan::{Keep, MAX_CHUNK_ROWS, Plan, Request};
pub use rewrites::rewrite::Rewriter;
pub(crate) use run::executor::{Executor, Values};
pub(crate) use run::interruption::Interruption;
pub(crate) use run::packing::{ALL_STEPS, RealSteps};
pub(crate) use run::supply::Supply;
pub(crate) use wiring::{BatchUse, GraphId, Input, Node, Output, Wiring, place_of};

use crate::error::{Error, Result};
use crate::layer::{Layer, Operand, Param, Properties, StoredLayer, View};

pub(crate) struct NamedLayer {
    pub name: String,
    pub layer: Box<dyn StoredLayer>,
}

impl NamedLayer {
    /// Returns the layer, if it is of this type.
    pub fn as_a<L: Layer>(&self) -> Option<&L> {
        (&*self.layer as &dyn Any).downcast_ref()
    }

    pub fn is<L: Layer>(&self) -> bool {
        self.as_a::<L>().is_some()
    }
}

impl Clone for NamedLayer {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), layer: self.layer.boxed_clone() }
    }
}

impl fmt::Display for NamedLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer `{}` ({})", self.name, self.layer.kind())
    }
}

impl fmt::Debug for NamedLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Graph {
    pub layers: Vec<NamedLayer>,
    pub wiring: Arc<Wiring>,
}

impl Graph {
    #[inline]
    pub fn layer_of(&self, node: &Node) -> Option<&NamedLayer> {
        node.layer.map(|layer| &self.layers[layer])
    }

    /// Returns what a node's layer promises. An input promises nothing.
    #[inline]
    pub fn properties(&self, node: usize) -> Properties<'_> {
        let named = self.layer_of(&self.wiring.nodes[node]);
        named.map_or(Properties::UNKNOWN, |named| named.layer.properties())
    }

    /// Tells where a node's values already lie, if its layer would only copy them.
    pub fn view(&self, node: usize, training: bool) -> Option<View> {
        let properties = self.properties(node);
        let gives_table =
            properties.table_rows.is_some() && self.wiring.nodes[node].inputs.is_empty();
        if gives_table { Some(View::Weight) } else { properties.view_in(training) }
    }

    /// Records the size and the kind of each parameter, once all have values.
    fn measure_params(&mut self) {
        let dims = self.params().map(Param::stored_dim).collect();
        let is_table = self.find_tables();
        let wiring = Arc::make_mut(&mut self.wiring);
        wiring.param_dims = dims;
        wiring.is_table = is_table;
    }

    /// Tells, for each parameter, whether it is a table that nodes only look rows up in.
    fn find_tables(&self) -> Vec<bool> {
        let looks_up = |named: &NamedLayer| named.layer.properties().table_rows.is_some();
        let mut layers: Vec<_> = self.layers.iter().map(looks_up).collect();
        for node in self.wiring.nodes.iter().filter(|node| node.inputs.is_empty()) {
            node.layer.into_iter().for_each(|layer| layers[layer] = false);
        }
        let params = layers.into_iter().zip(&self.wiring.params_of);
        params.flat_map(|(is_table, own)| std::iter::repeat_n(is_table, own.len())).collect()
    }

    /// Iterates over the parameters, in the order of [`Wiring::param_names`].
    pub fn params(&self) -> impl Iterator<Item = &Param> {
        self.layers.iter().flat_map(|named| named.layer.params())
    }

    pub fn params_mut(&mut self) -> impl Iterator<Item = &mut Param> {
        self.layers.iter_mut().flat_map(|named| named.layer.params_mut())
    }

    /// Checks that the parameters still have their shapes. A user who holds a `&mut Param` can put
    /// any other in its place.
    pub fn check_params(&self) -> Result<()> {
        let Wiring { param_names, param_dims, params_of, .. } = &*self.wiring;
        for (named, own) in self.layers.iter().zip(params_of).filter(|(_, own)| !own.is_empty()) {
            for (param, index) in named.layer.params().iter().zip(own.clone()) {
                let dim = param_dims[index];
                let found = param.stored_dim();
                if found != dim {
                    let [dim, found] = [dim, found].map(|dim| format!("{dim:?}"));
                    return Err(Error::shape(&param_names[index], dim, found));
                }
            }
        }
        Ok(())
    }

    /// Iterates over the nodes that a node reads, each with what its layer takes it for.
    pub fn operands(&self, node: usize) -> impl Iterator<Item = (usize, Operand)> {
        let undeclared = std::iter::repeat(Operand::Real("input"));
        let operands = self.declared_operands(node).iter().copied().chain(undeclared);
        self.wiring.nodes[node].inputs.iter().copied().zip(operands)
    }

    /// Returns what a node's layer says of its operands, which may be nothing.
    pub fn declared_operands(&self, node: usize) -> &[Operand] {
        let nodes = &self.wiring.nodes;
        let shapes: Vec<_> =
            nodes[node].inputs.iter().map(|&input| nodes[input].pattern.sample).collect();
        self.layer_of(&nodes[node]).map_or(&[], |named| named.layer.operands(&shapes))
    }

    /// Returns the node that this node's layer takes as a padding mask, if it takes one.
    pub fn mask_of(&self, node: usize) -> Option<usize> {
        let mask = self.operands(node).find(|(_, operand)| matches!(operand, Operand::Mask(_)));
        mask.map(|(node, _)| node)
    }

    /// Lists the computed nodes that no layer reads and that are not `wanted`. A training pass runs
    /// them too, for the statistics that their layers keep.
    pub fn loose_ends(&self, wanted: &[usize]) -> Vec<usize> {
        let nodes = &self.wiring.nodes;
        let mut is_loose: Vec<_> = nodes.iter().map(|node| node.layer.is_some()).collect();
        for &node in nodes.iter().flat_map(|node| &node.inputs).chain(wanted) {
            is_loose[node] = false;
        }
        (0..nodes.len()).filter(|&node| is_loose[node]).collect()
    }

    /// Returns the fewest rows that a training pass needs.
    pub fn min_training_rows(&self) -> usize {
        self.layers
            .iter()
            .map(|named| named.layer.properties().min_training_rows)
            .fold(1, usize::max)
    }

    /// Returns, for each node whose values some layer takes as indices, the number of choices.
    pub fn index_counts(&self) -> Vec<Option<usize>> {
        let mut counts = vec![None::<usize>; self.wiring.nodes.len()];
        for (index, node) in self.wiring.nodes.iter().enumerate().rev() {
            let properties = self.properties(index);
            let is_view = properties.view_in(true) == Some(View::Input);
            let count = properties.table_rows.or(counts[index].filter(|_| is_view));
            if let Some((count, &source)) = count.zip(node.inputs.first()) {
                let source = &mut counts[source];
                *source = Some(source.map_or(count, |other| other.min(count)));
            }
        }
        counts
    }
}
