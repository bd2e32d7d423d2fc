//! Forward and backward as separate calls, for custom loops.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewD};

use super::feeds::Port;
use super::{Network, Workspace};
use crate::array::{AnyArray, RowSelection, Tuple, check_finite, read_all};
use crate::error::{Error, Result};
use crate::graph::{Graph, Keep, Request, Wiring};
use crate::kernels::each;
use crate::layer::Mode;
use crate::loss::{Loss, mean_of};
use crate::memory::as_array;
use crate::param::{Gradients, Role};

/// The values of one forward pass and, after [`backward`](Self::backward), their gradients.
///
/// It borrows its workspace, so a second forward pass cannot spoil a pending backward pass.
///
/// ```
/// use gemmnet::loss::Mse;
/// use gemmnet::optim::{Adam, Optimizer};
/// use gemmnet::{Gradients, Network, Workspace, ndarray::array};
///
/// let mut net = Network::mlp(&[2, 8, 1]).build()?;
/// let (mut workspace, mut gradients, mut adam) = (Workspace::new(), Gradients::new(), Adam::new(0.01));
/// let (x, y) = (array![[0.0, 1.0], [1.0, 1.0]], array![1.0, 0.0]);
///
/// let pass = net.forward(&mut workspace, &x)?;
/// let (_loss, d_output) = pass.loss("output", &Mse::new(), &y, None)?;
/// pass.backward(&net, &[("output", &d_output)], &mut gradients)?;
/// gradients.clip_norm(0.5);
/// adam.step(&mut net, &gradients)?;
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Debug)]
pub struct Pass<'w> {
    workspace: &'w mut Workspace,
    wiring: Arc<Wiring>,
    mode: Mode,
}

impl Network {
    /// Runs a network of one input on a whole batch, in the workspace's mode.
    pub fn forward<'w>(
        &self,
        workspace: &'w mut Workspace,
        x: &(impl AnyArray + ?Sized),
    ) -> Result<Pass<'w>> {
        self.forward_named(workspace, &[(self.sole_input("forward_named")?, &x)])
    }

    /// Runs a network of named inputs on a whole batch, in the workspace's mode.
    pub fn forward_named<'w>(
        &self,
        workspace: &'w mut Workspace,
        inputs: &[(&str, &dyn AnyArray)],
    ) -> Result<Pass<'w>> {
        let graph = &self.graph;
        let wiring = &self.graph.wiring;
        let mode = workspace.mode()?;
        let Workspace { executor, feeds, results, .. } = workspace;
        feeds.bind(wiring, inputs, |name| wiring.input(name).map(Port::Input))?;
        results.want_outputs(wiring);
        let supplied = &feeds.nodes[..];
        let wanted = &results.nodes[..];
        let request = Request { keep: Keep::Everything, training: mode.training, supplied, wanted };
        let plan = executor.plan(graph, request)?;
        // The pass outlives the arrays, so it copies them.
        feeds.copy_all(wiring, inputs)?;
        plan.fit_shapes(graph, |array| Ok(feeds.feeds[array].shape))?;
        workspace.count_pass();
        workspace.revisions.clear();
        workspace.revisions.extend(graph.params().map(|param| param.revision));

        let Workspace { executor, feeds, results, .. } = workspace;
        executor.forward(graph, feeds, &mode)?;
        results.append(wiring, executor.values(&[], feeds), None)?;
        executor.gradients.clear();
        Ok(Pass { workspace, wiring: Arc::clone(&self.graph.wiring), mode })
    }
}

impl Pass<'_> {
    /// Returns an output in the user's units, with each example flattened to a row.
    pub fn output(&self, name: &str) -> Result<ArrayView2<'_, f32>> {
        Ok(self.workspace.results.results[self.wiring.output(name)?].matrix())
    }

    /// Returns the mean loss of an output and its gradient, with an optional weight for each example or
    /// for each of its steps.
    ///
    /// The loss sees the output as a [`Trainer`](crate::Trainer) shows it. A (B, T, C) output has a
    /// softmax of C classes, and a label, for each of B · T steps, and a convolution's (B, C, H, W) has
    /// them for each of B · H · W pixels.
    pub fn loss(
        &self,
        output: &str,
        loss: &dyn Loss,
        targets: &dyn AnyArray,
        weights: Option<&[f32]>,
    ) -> Result<(f64, Array2<f32>)> {
        let index = self.wiring.output(output)?;
        self.wiring.check_link(&self.wiring.outputs[index], loss.link())?;
        let result = &self.workspace.results.results[index];
        mean_of(loss, &result.values, result.output_shape(), targets, weights)
    }

    /// Returns the values of any node, as the layers saw them: a standardised input is standardised.
    pub fn data(&self, node: &str) -> Result<ArrayViewD<'_, f32>> {
        let Workspace { executor, feeds, .. } = &*self.workspace;
        let index = self.wiring.node(node)?;
        Ok(as_array(executor.standard_values(index, feeds)?, executor.shape(index)))
    }

    /// Returns the gradient of a node. That of an input needs [`Workspace::input_gradients`], and is
    /// in the user's units.
    pub fn gradient(&self, node: &str) -> Result<ArrayViewD<'_, f32>> {
        let index = self.wiring.node(node)?;
        let executor = &self.workspace.executor;
        let values = executor.standard_gradient(index).ok_or_else(|| {
            Error::invalid(format!(
                "no gradient reached node `{node}`: it needs a backward pass from an output after it, \
                 and a trainable parameter before it or `Workspace::input_gradients`"
            ))
        })?;
        Ok(as_array(values?, executor.shape(index)))
    }

    /// Overwrites `gradients` with those of the parameters, given the gradients of some outputs.
    /// It is an error if a weight on the way has changed since the forward pass.
    pub fn backward(
        mut self,
        network: &Network,
        output_gradients: &[(&str, &dyn AnyArray)],
        gradients: &mut Gradients,
    ) -> Result<Self> {
        self.check_network(&network.graph, output_gradients)?;
        network.graph.start_gradients(gradients, |_| true)?;
        self.add_gradients(network, output_gradients, gradients)
    }

    /// Computes the gradients that [`backward`](Self::backward) does, and adds them to `gradients`.
    pub fn accumulate(
        mut self,
        network: &Network,
        output_gradients: &[(&str, &dyn AnyArray)],
        gradients: &mut Gradients,
    ) -> Result<Self> {
        let graph = &network.graph;
        self.check_network(graph, output_gradients)?;
        if gradients.params.iter().all(|gradient| gradient.writers == 0) {
            graph.start_gradients(gradients, |_| true)?;
        } else if !Arc::ptr_eq(&gradients.names, &graph.wiring.param_names) {
            return Err(Error::invalid("these gradients belong to a different network"));
        }
        self.add_gradients(network, output_gradients, gradients)
    }

    /// Checks that this is the network of the forward pass, with the same weights wherever the
    /// gradients of these outputs flow.
    fn check_network(
        &mut self,
        graph: &Graph,
        output_gradients: &[(&str, &dyn AnyArray)],
    ) -> Result<()> {
        let wiring = &self.wiring;
        let Workspace { revisions, reached, .. } = &mut *self.workspace;
        if !Arc::ptr_eq(wiring, &graph.wiring) {
            return Err(Error::invalid("this pass was made by a different network"));
        }
        reached.clear();
        reached.resize(wiring.nodes.len(), false);
        for (name, _) in output_gradients {
            reached[wiring.outputs[wiring.output(name)?].node] = true;
        }
        for (index, node) in wiring.nodes.iter().enumerate().rev() {
            let Some(layer) = node.layer.filter(|_| reached[index]) else { continue };
            let params =
                graph.layers[layer].layer.params().iter().zip(wiring.params_of[layer].clone());
            for (param, at) in params {
                if param.role == Role::Learned && param.revision != revisions[at] {
                    return Err(Error::invalid(format!(
                        "`{}` has changed since the forward pass, so its gradients would be wrong: \
                         call `backward` before the optimizer's step, or `forward` again",
                        wiring.param_names[at]
                    )));
                }
            }
            if graph.properties(index).passes_gradient {
                node.inputs.iter().for_each(|&input| reached[input] = true);
            }
        }
        Ok(())
    }

    fn add_gradients(
        mut self,
        network: &Network,
        output_gradients: &[(&str, &dyn AnyArray)],
        gradients: &mut Gradients,
    ) -> Result<Self> {
        let graph = &network.graph;
        gradients.threads = Some(self.mode.threads);
        self.workspace.executor.start_backward(graph, self.workspace.input_gradients);
        for &(name, gradient) in output_gradients {
            self.seed(graph, name, gradient)?;
        }
        let Workspace { executor, feeds, .. } = &mut *self.workspace;
        executor.backward(graph, feeds, &self.mode, &mut gradients.params)?;
        for input in &self.wiring.inputs {
            if let (Some(scaling), Some(diff)) =
                (&input.scaling, executor.gradients.written_mut(input.node))
            {
                scaling.map(diff, |slope, _, deviation| slope / deviation);
            }
        }
        Ok(self)
    }

    fn seed(&mut self, graph: &Graph, name: &str, gradient: &dyn AnyArray) -> Result<()> {
        let output = &self.wiring.outputs[self.wiring.output(name)?];
        let Workspace { executor, output_gradient, .. } = &mut *self.workspace;
        let shape = *executor.shape(output.node);
        let (rows, width) = shape.examples();
        if *gradient.extents() != *shape && *gradient.extents() != [rows, width] {
            return Err(Error::shape(
                format!("gradient of {output}"),
                shape,
                Tuple(&gradient.extents()),
            ));
        }
        let values =
            output_gradient.resize(shape.elements(), format_args!("the gradient of {output}"))?;
        read_all(gradient, values)?;
        check_finite(format_args!("gradient of {output}"), &RowSelection::Span(0..rows), values)?;
        if let Some(scaling) = &output.scaling {
            scaling.map(values, |slope, _, deviation| slope * deviation);
        }
        if let Some(sink) = executor.seed(graph, output.node)? {
            each!(sink, [values] => values);
        }
        Ok(())
    }
}
