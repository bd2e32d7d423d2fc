//! The state of one sequence that is being continued, which the caller owns.

use std::sync::Arc;

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::{Graph, GraphId};
use crate::layer::Cache;
use crate::param::Revision;

/// What a network remembers of one text or conversation: each attention's keys and values, each
/// recurrent layer's states, and whatever [`Network::start`](crate::Network::start) has computed.
///
/// [`Network::advance`](crate::Network::advance) appends steps to any number of sequences at once.
/// A clone goes on by itself, and shares only what was computed at the start.
///
/// ```
/// use gemmnet::layer::{Embedding, Gru, Linear};
/// use gemmnet::network::Sequence;
/// use gemmnet::{Network, Shape, Workspace, ndarray::array};
///
/// let net = Network::sequential(&[Shape::ANY])
///     .layer(Embedding::new(50, 8))
///     .layer(Gru::new(8, 16))
///     .layer(Linear::new(16, 50))
///     .build()?;
/// let mut workspace = Workspace::new();
/// let mut first = Sequence::new();
/// net.advance(&mut workspace, &mut [&mut first], &array![[3, 1, 4]])?;
/// let mut second = first.clone();
/// second.truncate(1);
/// let logits = net.advance(&mut workspace, &mut [&mut first, &mut second], &array![[1], [5]])?;
/// assert_eq!((logits.dim(), first.steps(), second.steps()), ((2, 50), 4, 2));
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    pub(super) cache: Cache,
    pub(super) source: Option<Arc<Source>>,
    /// The graph and the weights that the cache and the source came from.
    graph: GraphId,
    revisions: Vec<Revision>,
}

/// What was computed once, from the inputs that a sequence was started with.
#[derive(Debug)]
pub(super) struct Source {
    /// The nodes of those inputs, in ascending order.
    pub inputs: Vec<usize>,
    /// The values of each node that the route keeps.
    pub kept: Vec<KeptNode>,
}

/// The values of a node for a batch of one sequence.
#[derive(Debug)]
pub(super) struct KeptNode {
    pub shape: Shape,
    pub values: Vec<f32>,
}

impl Sequence {
    /// Makes a sequence with no steps, for a network that needs one input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns how many steps it holds, which is the position of the next.
    pub fn steps(&self) -> usize {
        self.cache.steps
    }

    /// Makes room for `steps` steps in all, so that no step up to there allocates. A sequence that has
    /// never been advanced takes the memory with its first step. Without this, the room doubles
    /// whenever it runs out.
    pub fn reserve(&mut self, steps: usize) -> Result<()> {
        self.cache.reserve(steps)
    }

    /// Forgets all but the first `steps` steps. It keeps its memory, and what it was started with.
    pub fn truncate(&mut self, steps: usize) {
        self.cache.truncate(steps);
    }

    /// Returns the input nodes that it was started with.
    pub(super) fn fixed_inputs(&self) -> &[usize] {
        self.source.as_ref().map_or(&[], |source| &source.inputs)
    }

    /// Ties an empty sequence to a graph's weights, and refuses one that came from others.
    pub(crate) fn attach(&mut self, graph: &Graph) -> Result<()> {
        let revisions = || graph.params().map(|param| param.revision);
        if self.steps() == 0 && self.source.is_none() {
            self.graph = graph.wiring.id;
            self.revisions.clear();
            self.revisions.extend(revisions());
        }
        if self.graph == graph.wiring.id && revisions().eq(self.revisions.iter().copied()) {
            return Ok(());
        }
        Err(Error::invalid("its cache came from other weights, so it must start anew"))
    }
}
