//! Putting layers in place of others that read the same nodes, which copies no weight.

use std::sync::Arc;

use crate::graph::{Graph, GraphBuilder};
use crate::layer::{Layer, StoredLayer};

impl Graph {
    /// Replaces each layer for which `replacement` returns another. That gets the layer's place, and may
    /// move its parameters out.
    ///
    /// A new layer must have the shapes and the effects of the old one, values in all its parameters,
    /// and names for them that the graph has nowhere else.
    pub fn swap_layers<L: Layer + Clone>(
        &mut self,
        mut replacement: impl FnMut(usize, &mut dyn StoredLayer) -> Option<L>,
    ) {
        for (place, named) in self.layers.iter_mut().enumerate() {
            if let Some(new) = replacement(place, &mut *named.layer) {
                named.layer = Box::new(new);
            }
        }
        let wiring = Arc::make_mut(&mut self.wiring);
        // The plans that were compiled for the old layers no longer serve.
        wiring.id = GraphBuilder::new().id();
        wiring.name_params(&self.layers);
        self.measure_params();
    }
}
