//! What a prediction would cost, from the shapes of its inputs alone.

use super::feeds::Port;
use super::{Network, Workspace};
use crate::array::AnyArray;
use crate::error::Result;
use crate::graph::{BatchUse, Keep, Request};

/// What [`Network::estimate`] found, for all rows together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// The number of values in all outputs.
    pub output_values: usize,
    /// The number of values in the largest array that a layer gives.
    pub largest_array: usize,
    /// The multiplications in all matrix products.
    pub multiplications: u64,
    /// The multiplications of the layer that has the most.
    pub costliest_layer: u64,
    /// Whether each input and output has a row for each example, and no row affects another. Only
    /// then may the rows be split, or joined with others.
    pub keeps_rows_apart: bool,
}

impl Network {
    /// Checks the names and shapes of these inputs, and tells what
    /// [`predict_named`](Self::predict_named) would cost without computing any value. So a server can
    /// refuse a request that is too large.
    ///
    /// ```
    /// use gemmnet::{Network, Workspace, ndarray::Array2};
    ///
    /// let net = Network::mlp(&[2, 1000]).build()?;
    /// let x = Array2::<f32>::zeros((500, 2));
    /// let estimate = net.estimate(&mut Workspace::new(), &[("input", &x)])?;
    /// assert_eq!((estimate.output_values, estimate.multiplications), (500_000, 1_000_000));
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn estimate(
        &self,
        workspace: &mut Workspace,
        inputs: &[(&str, &dyn AnyArray)],
    ) -> Result<Estimate> {
        let graph = &self.graph;
        let wiring = &*graph.wiring;
        let Workspace { executor, feeds, results, .. } = workspace;
        feeds.bind(wiring, inputs, |name| wiring.input(name).map(Port::Input))?;
        results.want_outputs(wiring);
        let supplied = &feeds.nodes[..];
        let wanted = &results.nodes[..];
        let plan = executor
            .plan(graph, Request { keep: Keep::Wanted, training: false, supplied, wanted })?;
        plan.fit_shapes(graph, |array| Ok(feeds.feeds[array].shape))?;

        let has_rows = |&node: &usize| {
            wiring.nodes[node].batch_use == BatchUse::RowsApart
                && plan.shape(node).first() == plan.shape(wanted[0]).first()
        };
        let sizes = wanted.iter().map(|&node| plan.shape(node).elements());
        let mut estimate = Estimate {
            output_values: sizes.fold(0, usize::saturating_add),
            keeps_rows_apart: supplied.iter().chain(wanted).all(has_rows),
            ..Estimate::default()
        };
        for (shape, multiplications) in plan.operation_sizes() {
            estimate.largest_array = estimate.largest_array.max(shape.elements());
            estimate.multiplications = estimate.multiplications.saturating_add(multiplications);
            estimate.costliest_layer = estimate.costliest_layer.max(multiplications);
        }
        Ok(estimate)
    }
}
