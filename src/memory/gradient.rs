//! Where gradients flow to.
//!
//! An unwanted gradient is skipped, the first writer overwrites and later ones accumulate. That is
//! all that fan-out and shared weights need: there are no split layers, and nothing is zeroed first.

use std::fmt::Display;

use super::{Buffer, lengthen};
use crate::error::Result;

/// Values to overwrite or to add to.
pub struct Sink<'a> {
    /// The values, which are stale unless they are to be added to.
    pub values: &'a mut [f32],
    /// Whether to add to them.
    pub accumulate: bool,
}

impl<'a> Sink<'a> {
    /// Makes a sink that adds to `values`.
    pub fn adding_to(values: &'a mut [f32]) -> Self {
        Self { values, accumulate: true }
    }

    /// Returns the `beta` of a product that goes into this sink.
    pub fn beta(&self) -> f32 {
        f32::from(self.accumulate)
    }

    /// Returns the values for a writer that can only add, zeroed if it is the first.
    pub fn into_sum(self) -> &'a mut [f32] {
        if !self.accumulate {
            self.values.fill(0.0);
        }
        self.values
    }

    /// Cuts the sink into rows of `width` values.
    pub fn rows(self, width: usize) -> impl Iterator<Item = Sink<'a>> {
        let Self { values, accumulate } = self;
        let rows = values.chunks_exact_mut(width);
        rows.map(move |values| Sink { values, accumulate })
    }
}

impl<'a> From<&'a mut [f32]> for Sink<'a> {
    fn from(values: &'a mut [f32]) -> Self {
        Self { values, accumulate: false }
    }
}

/// The gradients of a graph's nodes, in buffers that several nodes may use in turn.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeGradients {
    nodes: Vec<NodeGradient>,
    buffers: Vec<Buffer>,
}

#[derive(Clone, Copy, Debug)]
struct NodeGradient {
    buffer: usize,
    is_wanted: bool,
    is_written: bool,
}

impl NodeGradients {
    /// Forgets every gradient. The nodes are then declared, in order, by [`push`](Self::push).
    pub fn clear(&mut self) {
        self.nodes.clear();
    }

    /// Declares the gradient of the next node, and the buffer that will hold it.
    pub fn push(&mut self, buffer: usize, is_wanted: bool) {
        lengthen(&mut self.buffers, buffer + 1);
        self.nodes.push(NodeGradient { buffer, is_wanted, is_written: false });
    }

    pub fn is_wanted(&self, node: usize) -> bool {
        self.nodes[node].is_wanted
    }

    /// Makes room for a gradient of `len` values, which must precede [`sink`](Self::sink).
    pub fn reserve(&mut self, node: usize, len: usize, subject: impl Display) -> Result<()> {
        if let NodeGradient { buffer, is_wanted: true, .. } = self.nodes[node] {
            self.buffers[buffer].resize(len, format_args!("the gradient of {subject}"))?;
        }
        Ok(())
    }

    /// Returns the place for a contribution to a gradient, unless nobody wants it.
    pub fn sink(&mut self, node: usize) -> Option<Sink<'_>> {
        let node = &mut self.nodes[node];
        let accumulate = std::mem::replace(&mut node.is_written, node.is_wanted);
        node.is_wanted.then(|| Sink { accumulate, values: self.buffers[node.buffer].values_mut() })
    }

    /// Returns the sinks of several nodes, unless two of them share a buffer.
    pub fn sinks<const N: usize>(
        &mut self,
        nodes: [Option<usize>; N],
    ) -> Option<[Option<Sink<'_>>; N]> {
        let wanted = nodes.map(|node| node.filter(|&node| self.is_wanted(node)));
        let places = wanted.map(|node| node.map(|node| self.nodes[node].buffer));
        let spans = places.map(|place| place.map_or(0..0, |place| place..place + 1));
        let mut buffers = self.buffers.get_disjoint_mut(spans).ok()?.into_iter();
        Some(wanted.map(|node| {
            let buffer = buffers.next()?.first_mut()?;
            let accumulate = std::mem::replace(&mut self.nodes[node?].is_written, true);
            Some(Sink { values: buffer.values_mut(), accumulate })
        }))
    }

    pub fn written(&self, node: usize) -> Option<&[f32]> {
        let node = self.nodes.get(node).filter(|node| node.is_written)?;
        Some(self.buffers[node.buffer].values())
    }

    pub fn written_mut(&mut self, node: usize) -> Option<&mut [f32]> {
        let node = self.nodes.get(node).filter(|node| node.is_written)?;
        Some(self.buffers[node.buffer].values_mut())
    }

    /// Lets `read` see the gradient of a node while it writes those of others.
    pub fn while_reading<R>(
        &mut self,
        node: usize,
        read: impl FnOnce(&[f32], &mut Self) -> R,
    ) -> R {
        let index = self.nodes[node].buffer;
        let buffer = std::mem::take(&mut self.buffers[index]);
        let result = read(buffer.values(), self);
        self.buffers[index] = buffer;
        result
    }

    /// Hands the gradient of a view to its source, if the two share a buffer, and tells whether
    /// they do.
    pub fn hand_over(&mut self, view: usize, source: usize) -> bool {
        let is_shared = self.nodes[view].buffer == self.nodes[source].buffer;
        if is_shared {
            self.nodes[source].is_written = self.nodes[source].is_wanted;
        }
        is_shared
    }
}
