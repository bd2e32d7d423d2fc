//! Changing the layers of a network that is built already.

use super::{Network, NodeId, Rewriter};
use crate::error::Result;

/// A published model has this attachment for as long as its layers are the published ones.
pub(crate) const PUBLISHED_LAYERS: &str = "config.parameters";

impl Network {
    /// Replaces nodes of the graph by new layers, which are then trained, saved and exported with it.
    ///
    /// `rule` sees each node that applies a layer, in order. It returns `None` to keep the node, or the
    /// node that its readers are to read instead, which may itself read the old one. Layers that are no
    /// longer read go. Inputs, outputs and all that the network carries stay, and after an error so does
    /// everything else. New weights are drawn with the seed 0 unless their layer is
    /// [`seeded`](crate::layer::Layer::seeded). To train further, use a new optimizer.
    ///
    /// ```
    /// use gemmnet::Network;
    /// use gemmnet::layer::{Add, Linear};
    ///
    /// // Adds a branch of rank 2 beside the first Linear.
    /// let mut net = Network::mlp(&[16, 8, 3]).build()?;
    /// net.rewrite(|graph, node| {
    ///     if graph.layer_name(node) != Some("0") {
    ///         return Ok(None);
    ///     }
    ///     let down = graph.add("0.down", Linear::new(16, 2).no_bias(), &graph.inputs(node))?;
    ///     let up = graph.add("0.up", Linear::new(2, 8).no_bias(), &[down])?;
    ///     graph.add("0.sum", Add::new(), &[node, up]).map(Some)
    /// })?;
    /// assert_eq!(net.param("0.up.weight")?.shape(), [8, 2]);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn rewrite(
        &mut self,
        mut rule: impl FnMut(&mut Rewriter<'_>, NodeId) -> Result<Option<NodeId>>,
    ) -> Result<()> {
        let mut has_changed = false;
        let rewritten = Rewriter::run(&self.graph, |graph, node| {
            let replacement = rule(graph, node)?;
            has_changed |= replacement.is_some_and(|replacement| replacement != node);
            Ok(replacement)
        })?;
        if has_changed {
            self.graph = rewritten;
            self.attachments.remove(PUBLISHED_LAYERS);
        }
        Ok(())
    }
}
