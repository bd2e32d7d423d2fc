//! Cutting a training pass into stages, so that it holds no more values than its gradients need.
//!
//! A frozen [`stem`] runs first, as a prediction does. The body is the ordinary training plan. Each
//! wide [`head`] then runs with its loss, a block of rows at a time. Most passes are a body alone.

pub(super) mod head;
pub(super) mod stem;

use super::Problem;

use crate::graph::Graph;
use head::Head;
use stem::Stem;

/// A stem or a head with fewer values than this in a batch stays in the body.
const MIN_VALUES_OF_A_STAGE: usize = 4 << 20;

/// Which nodes each stage of a pass computes.
pub(in crate::train) struct Stages {
    pub stem: Option<Stem>,
    /// The head of each target, if it runs in blocks.
    pub heads: Vec<Option<Head>>,
    /// The body starts from the network's inputs, followed by the outputs of the stem.
    pub supplied: Vec<usize>,
    /// The body ends in a node for each target: its output, or the input of its head. Any further
    /// nodes have no target, and run for the statistics that their layers keep.
    pub wanted: Vec<usize>,
}

impl Stages {
    /// Makes a single stage, from the network's inputs to these nodes.
    pub fn whole(graph: &Graph, target_nodes: &[usize]) -> Self {
        Self {
            stem: None,
            heads: vec![None; target_nodes.len()],
            supplied: graph.wiring.inputs.iter().map(|input| input.node).collect(),
            wanted: target_nodes.to_vec(),
        }
    }

    /// Tells whether this node's products run in a head, and not in the body.
    pub fn is_head(&self, node: usize) -> bool {
        self.heads.iter().flatten().any(|head| head.node == node)
    }
}

impl Problem<'_> {
    /// Chooses the stages of a training pass, from the shapes of the largest batch and from which
    /// parameters are frozen.
    pub fn plan_stages(&mut self, graph: &Graph) {
        let nodes = &graph.wiring.nodes;
        let shapes = &self.node_shapes;
        let mut readers = vec![0; nodes.len()];
        for &node in nodes.iter().flat_map(|node| &node.inputs).chain(&self.target_nodes) {
            readers[node] += 1;
        }

        let mut stages = Stages::whole(graph, &self.target_nodes);
        for (target, &node) in self.target_nodes.iter().enumerate() {
            let mut terms = self.terms.iter().filter(|term| term.target == target);
            if readers[node] == 1
                && !self.masks_values(target)
                && terms.all(|term| term.objective.loss.keeps_rows_apart())
                && let Some(head) = Head::at(graph, shapes, node)
            {
                stages.wanted[target] = head.input;
                stages.heads[target] = Some(head);
            }
        }
        stages.wanted.extend(graph.loose_ends(&self.target_nodes));
        stages.stem = Stem::find(graph, shapes, &stages);
        stages.supplied.extend(stages.stem.iter().flat_map(|stem| &stem.outputs));
        self.stages = stages;
    }
}
