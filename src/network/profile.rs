//! The time that each layer takes, as `caffe time` reports it.

use std::fmt;
use std::time::Duration;

use super::{Network, Workspace, text_table};
use crate::error::{Result, require};
use crate::graph::{Cost, Executor, Keep, Request, Supply};
use crate::memory::filled;
use crate::param::Gradients;

/// What [`Network::profile`] measured. It prints as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    nodes: Vec<NodeTime>,
}

/// The mean time of one application of a layer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeTime {
    /// The node's name.
    pub name: String,
    /// The layer's kind.
    pub kind: &'static str,
    /// The time of `forward`. It is zero for a view, and for an activation that the layer
    /// before it computes.
    pub forward: Duration,
    /// The time of `backward`, with the weight gradient and without the optimizer's update.
    pub backward: Duration,
    cost: Cost,
}

impl NodeTime {
    /// Returns the speed of the node's forward products.
    pub fn forward_gflops(&self) -> f64 {
        gflops(self.cost.forward, self.forward.as_secs_f64())
    }

    /// Returns the speed of the node's backward products.
    pub fn backward_gflops(&self) -> f64 {
        gflops(self.cost.backward, self.backward.as_secs_f64())
    }
}

/// Each multiplication of a product comes with an addition.
pub(crate) fn gflops(multiplications: u64, seconds: f64) -> f64 {
    if seconds > 0.0 { 2e-9 * multiplications as f64 / seconds } else { 0.0 }
}

impl Network {
    /// Times each layer over `passes` forward and backward passes on a batch of zeros that no mask
    /// hides, after one to warm up. The workspace gives the threads and the mode. Free axes have the extent that
    /// [`summary`](Self::summary) shows.
    pub fn profile(
        &self,
        workspace: &Workspace,
        batch_size: usize,
        passes: u32,
    ) -> Result<Profile> {
        require::at_least_one("batch size", batch_size)?;
        require::at_least_one("passes", passes as usize)?;
        let graph = &self.graph;
        let wiring = &self.graph.wiring;
        let shapes = graph.trial_shapes(batch_size)?;
        let mode = workspace.mode()?;
        let supplied: &Vec<_> = &wiring.inputs.iter().map(|input| input.node).collect();
        let outputs: &Vec<_> = &wiring.outputs.iter().map(|output| output.node).collect();
        let wanted = &[&outputs[..], &graph.loose_ends(outputs)].concat();
        // A mask of zeros would leave its layers nothing to do.
        let masks: Vec<_> =
            (0..wiring.nodes.len()).filter_map(|node| graph.mask_of(node)).collect();
        let zeros = wiring.inputs.iter().map(|input| {
            filled(f32::from(masks.contains(&input.node)), shapes[input.node].elements(), input)
        });
        let zeros = Zeros(zeros.collect::<Result<_>>()?);

        let mut executor = Executor::default();
        let mut gradients = Gradients::new();
        let keep = Keep::ForBackward { streams: false };
        let plan =
            executor.plan(graph, Request { keep, training: mode.training, supplied, wanted })?;
        plan.fit_shapes(graph, |array| Ok(shapes[supplied[array]]))?;
        for pass in 0..=passes {
            if pass == 1 {
                executor.stopwatch.0.resize(wiring.nodes.len(), Default::default());
            }
            executor.forward(graph, &zeros, &mode)?;
            executor.start_backward(graph, false);
            graph.start_gradients(&mut gradients, |_| true)?;
            for &node in outputs {
                if let Some(sink) = executor.seed(graph, node)? {
                    sink.values.fill(1.0);
                }
            }
            executor.backward(graph, &zeros, &mode, &mut gradients.params)?;
        }
        let timed = wiring.nodes.iter().zip(executor.stopwatch.0).zip(graph.costs(&shapes));
        let nodes = timed.filter_map(|((node, times), cost)| {
            let [forward, backward] = times.map(|total| total / passes);
            let kind = graph.layer_of(node)?.layer.kind();
            Some(NodeTime { name: node.name.clone(), kind, forward, backward, cost })
        });
        Ok(Profile { nodes: nodes.collect() })
    }
}

/// The values of each input.
struct Zeros(Vec<Vec<f32>>);

impl Supply for Zeros {
    fn values(&self, array: usize) -> &[f32] {
        &self.0[array]
    }
}

impl Profile {
    /// Returns the time of each node that applies a layer, in the order of the nodes.
    pub fn nodes(&self) -> &[NodeTime] {
        &self.nodes
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let figure = |value: f64| if value > 0.0 { format!("{value:.1}") } else { "-".to_owned() };
        let micros = |time: Duration| figure(1e6 * time.as_secs_f64());
        let rows = self.nodes.iter().map(|node| {
            let [forward, backward] = [node.forward_gflops(), node.backward_gflops()].map(figure);
            [
                node.name.clone(),
                node.kind.to_owned(),
                micros(node.forward),
                forward,
                micros(node.backward),
                backward,
            ]
        });
        text_table::write(
            f,
            2,
            ["name", "layer", "forward µs", "GFLOP/s", "backward µs", "GFLOP/s"],
            rows,
        )?;
        let forward = micros(self.nodes.iter().map(|node| node.forward).sum());
        let backward = micros(self.nodes.iter().map(|node| node.backward).sum());
        write!(f, "{forward} µs forward, {backward} µs backward")
    }
}
