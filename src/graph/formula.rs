//! Adding a formula to a graph.

use super::{GraphBuilder, NodeId};
use crate::formula::Expr;
use crate::layer::Formula;

impl GraphBuilder {
    /// Adds a node that computes a [`Formula`] of other nodes. Its gradient is derived.
    ///
    /// ```
    /// use gemmnet::{Init, Network, layer::Constant};
    ///
    /// let mut graph = Network::graph();
    /// let x = graph.input("x", &[16]);
    /// let beta = graph.add_named("beta", Constant::new(&[16], Init::Constant(1.0)), &[]);
    /// let swish = graph.formula([x, beta], |[x, beta]| x * (beta * x).sigmoid());
    /// graph.output("y", swish);
    /// let summary = graph.build()?.summary(32)?.to_string();
    /// assert!(summary.contains("x·sigmoid(beta·x)"));
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn formula<const N: usize>(
        &mut self,
        inputs: [NodeId; N],
        formula: impl FnOnce([Expr; N]) -> Expr,
    ) -> NodeId {
        self.add(Formula::new(formula), &inputs)
    }

    /// Adds a [`formula`](Self::formula) whose node has this name.
    pub fn formula_named<const N: usize>(
        &mut self,
        name: &str,
        inputs: [NodeId; N],
        formula: impl FnOnce([Expr; N]) -> Expr,
    ) -> NodeId {
        self.add_named(name, Formula::new(formula), &inputs)
    }
}
