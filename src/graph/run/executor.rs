//! The plans that a caller has used, and the memory that they run in.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::interruption::Interruption;
use super::packing::Packing;
use super::supply::Supply;
use crate::array::Shape;
use crate::error::Result;
use crate::graph::plan::{Plan, Request, Slot};
use crate::graph::{Graph, NamedLayer};
use crate::layer::{Blob, Blobs, Layout, Param, Scratch, WEIGHT};
use crate::memory::{Buffer, NodeGradients};
use crate::threads::Borders;

/// The plan that was used longest ago makes room for one more than this.
const MAX_PLANS: usize = 16;

/// Runs plans. Its memory grows to fit any graph and batch, and never shrinks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Executor {
    /// The current plan comes first, and the others follow in the order of their last use.
    pub(super) plans: Vec<Plan>,
    pub(super) buffers: Vec<Buffer>,
    /// What each node keeps from forward to backward. Without a backward sweep, all share the first.
    pub(super) saved: Vec<Buffer>,
    pub(super) scratch: Scratch,
    pub(super) packing: Packing,
    pub(super) value_copies: StandardCopies,
    pub(super) gradient_copies: StandardCopies,
    pub interruption: Interruption,
    pub gradients: NodeGradients,
    pub stopwatch: Stopwatch,
}

impl Executor {
    /// Makes the plan for this request the current one, and compiles it unless it is cached.
    #[inline]
    pub fn plan(&mut self, graph: &Graph, request: Request<'_>) -> Result<&mut Plan> {
        match self.plans.iter().position(|plan| plan.serves(graph, request)) {
            Some(0) => {}
            Some(place) => self.plans[..=place].rotate_right(1),
            None => {
                let plan = Plan::compile(graph, request)?;
                self.plans.truncate(MAX_PLANS - 1);
                self.plans.insert(0, plan);
            }
        }
        Ok(&mut self.plans[0])
    }

    #[inline]
    pub fn current_plan(&mut self) -> &mut Plan {
        &mut self.plans[0]
    }

    /// Returns the shape of a node in the current plan.
    pub fn shape(&self, node: usize) -> &Shape {
        self.plans[0].shape(node)
    }

    /// Returns the values of the last forward sweep. `layers` may be empty where no node that will
    /// be read is a view of a weight.
    #[inline]
    pub fn values<'a>(&'a self, layers: &'a [NamedLayer], supply: &'a dyn Supply) -> Values<'a> {
        Values {
            plan: &self.plans[0],
            buffers: &self.buffers,
            packing: &self.packing,
            layers,
            supply,
        }
    }
}

/// The values of a plan's nodes, wherever their slots say that they lie.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(super) plan: &'a Plan,
    pub(super) buffers: &'a [Buffer],
    pub(super) packing: &'a Packing,
    pub(super) layers: &'a [NamedLayer],
    pub(super) supply: &'a dyn Supply,
}

impl<'a> Values<'a> {
    /// Tells whether some layer may mean an infinity, which then is no overflow.
    pub fn allows_infinity(&self) -> bool {
        self.plan.allows_infinity()
    }

    /// Returns the values of a wanted node, with their padding.
    #[inline]
    pub fn of(&self, node: usize) -> Blob<'a> {
        match self.packing.padded(node) {
            Some(values) => Blob { shape: self.plan.shape(node), values },
            None => self.stored(node),
        }
    }

    /// Returns the values of a node as the layers see them, which may be packed.
    #[inline(always)]
    pub fn stored(&self, node: usize) -> Blob<'a> {
        let packed_shape = self.packing.shape(node);
        let values = match self.plan.slots[node] {
            Slot::Buffer(buffer) => self.buffers[buffer].values(),
            Slot::Supplied(array) if packed_shape.is_some() => self.packing.supplied(array),
            Slot::Supplied(array) => self.supply.values(array),
            Slot::Weight(layer) => self.layers[layer].layer.params()[WEIGHT].values(),
            Slot::Unused => unreachable!("a plan computes every node that is read"),
        };
        Blob { shape: packed_shape.unwrap_or_else(|| self.plan.shape(node)), values }
    }
}

impl Blobs for Values<'_> {
    fn blob(&self, node: usize) -> Blob<'_> {
        self.stored(node)
    }

    fn layout(&self, node: usize) -> Layout {
        self.plan.layouts[node]
    }

    fn param(&self, node: usize) -> Option<&Param> {
        let Slot::Weight(layer) = self.plan.slots[node] else { return None };
        let weight = &self.layers[layer].layer.params()[WEIGHT];
        (*weight.shape() == **self.plan.shape(node)).then_some(weight)
    }

    fn packed_borders(&self, node: usize) -> Option<Borders<'_>> {
        self.packing.borders(node)
    }

    fn padded_shape(&self, node: usize) -> &Shape {
        self.plan.shape(node)
    }

    fn kept(&self, node: usize, sequence: usize) -> Option<&[f32]> {
        let Slot::Supplied(array) = self.plan.slots[node] else { return None };
        self.supply.kept(array, sequence)
    }
}

/// A standard copy of what lies channels-last in each node, made when it is first asked for.
#[derive(Clone, Debug, Default)]
pub(super) struct StandardCopies(pub Vec<OnceLock<Vec<f32>>>);

impl StandardCopies {
    /// Forgets every copy, and makes room for those of this many nodes.
    pub fn reset(&mut self, nodes: usize) {
        self.0.clear();
        self.0.resize_with(nodes, OnceLock::new);
    }
}

/// The forward and backward time of each node. It is off while it has no entries.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stopwatch(pub Vec<[Duration; 2]>);

impl Stopwatch {
    pub(super) const FORWARD: usize = 0;
    pub(super) const BACKWARD: usize = 1;

    #[inline]
    pub(super) fn time<R>(&mut self, node: usize, direction: usize, work: impl FnOnce() -> R) -> R {
        let running = self.0.get_mut(node).map(|times| (times, Instant::now()));
        let result = work();
        if let Some((times, start)) = running {
            times[direction] += start.elapsed();
        }
        result
    }
}
