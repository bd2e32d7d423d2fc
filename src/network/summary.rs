//! Every shape of a network, with its parameters and multiplications.

use std::fmt;

use super::Network;
use super::text_table::{self, grouped};
use crate::array::Shape;
use crate::error::{Result, require};
use crate::graph::{Cost, Graph, NamedLayer, Node, place_of};
use crate::layer::Param;
use crate::loss::{Link, OutputShape};
use crate::param::Role;

/// What [`Network::summary`] found. It prints as a table: X is an input, W and b a weight and a bias,
/// Z the output of a Linear or a convolution, A that of any other layer, and P the output probabilities.
/// The equation of each formula follows.
#[derive(Clone, Debug)]
pub struct Summary {
    lines: Vec<Line>,
    equations: Vec<String>,
    cost: Cost,
}

/// An input of a network, or a use of one of its layers, as a [`Summary`] lists it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SummaryNode<'a> {
    /// The node's name.
    pub name: &'a str,
    /// The kind of its layer, or `input`.
    pub kind: &'a str,
    /// The shape of its output.
    pub shape: &'a [usize],
    /// The multiplications in its matrix products, in a forward pass.
    pub multiplications: u64,
}

#[derive(Clone, Debug)]
struct Line {
    name: String,
    kind: &'static str,
    symbol: &'static str,
    shape: Shape,
    parameters: u64,
    multiplications: u64,
}

impl Line {
    fn new(name: &str, kind: &'static str, symbol: &'static str, shape: Shape) -> Self {
        Self { name: name.to_owned(), kind, symbol, shape, parameters: 0, multiplications: 0 }
    }

    fn of_param(layer: &NamedLayer, param: &Param) -> Result<Self> {
        let symbol = match param.name() {
            "weight" => "W",
            "bias" => "b",
            _ => "",
        };
        let name = param.full_name(&layer.name);
        let matrix: [usize; 2] = param.stored_dim().into();
        let extents = if param.shape().len() > 2 { param.shape() } else { &matrix };
        let line = Self::new(&name, "", symbol, Shape::new(extents)?);
        Ok(Self { parameters: param.len() as u64, ..line })
    }
}

impl Network {
    /// Lists the shape of every array for a batch of this size, and counts the parameters and
    /// multiplications. A free axis has the extent 64, or another if the network cannot take that.
    pub fn summary(&self, batch_size: usize) -> Result<Summary> {
        require::at_least_one("batch size", batch_size)?;
        let graph = &self.graph;
        let mut lines = Vec::new();
        let shapes = graph.trial_shapes(batch_size)?;
        let costs = graph.costs(&shapes);
        let is_dense = |node| graph.properties(node).weight_gradient.is_some();
        for (index, node) in graph.wiring.nodes.iter().enumerate() {
            let shape = shapes[index];
            let Some(named) = graph.layer_of(node) else {
                lines.push(Line::new(&node.name, "input", "X", shape));
                continue;
            };
            let first_use = node.name == named.name;
            for param in
                named.layer.params().iter().filter(|p| first_use && p.role == Role::Learned)
            {
                lines.push(Line::of_param(named, param)?);
            }
            let has_weight = !named.layer.params().is_empty();
            let symbol =
                if is_dense(index) || has_weight && costs[index].forward > 0 { "Z" } else { "A" };
            let line = Line::new(&node.name, named.layer.kind(), symbol, shape);
            lines.push(Line { multiplications: costs[index].forward, ..line });
        }
        for output in &graph.wiring.outputs {
            let shape = shapes[output.node];
            let kind = match output.link {
                Some(Link::Softmax) => "softmax",
                Some(Link::Sigmoid) => "sigmoid",
                None if is_dense(output.node) && OutputShape::new(shape, None).classes() > 1 => {
                    "softmax"
                }
                _ => continue,
            };
            lines.push(Line::new(&format!("{} probabilities", output.name), kind, "P", shape));
        }
        let equations =
            graph.wiring.nodes.iter().filter_map(|node| equation(graph, node)).collect();
        Ok(Summary { lines, equations, cost: costs.into_iter().sum() })
    }
}

fn equation(graph: &Graph, node: &Node) -> Option<String> {
    // A node that is named by its index would pass for a number.
    let symbol = |node: &Node| match node.name.starts_with(|first: char| first.is_ascii_digit()) {
        true => format!("#{}", node.name),
        false => node.name.clone(),
    };
    let inputs: Vec<_> =
        node.inputs.iter().map(|&input| symbol(&graph.wiring.nodes[input])).collect();
    let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
    Some(format!("{} = {}", symbol(node), graph.layer_of(node)?.layer.equation(&inputs)?))
}

impl Summary {
    /// Returns the shape on the line with this name: a node's, a parameter's, or `output probabilities`.
    pub fn shape(&self, name: &str) -> Result<Shape> {
        Ok(self.lines[place_of("array", name, self.lines.iter().map(|line| &line.name))?].shape)
    }

    /// Iterates over the nodes, in the order in which they are computed.
    pub fn nodes(&self) -> impl Iterator<Item = SummaryNode<'_>> {
        let nodes = self.lines.iter().filter(|line| matches!(line.symbol, "X" | "Z" | "A"));
        nodes.map(|line| SummaryNode {
            name: &line.name,
            kind: line.kind,
            shape: &line.shape,
            multiplications: line.multiplications,
        })
    }

    /// Returns the number of learned values, frozen ones included.
    pub fn parameters(&self) -> u64 {
        self.lines.iter().map(|line| line.parameters).sum()
    }

    /// Returns the multiplications in the matrix products of a forward pass.
    pub fn multiplications(&self) -> u64 {
        self.cost.forward
    }

    /// Returns the multiplications in the matrix products of a whole training step.
    pub fn step_multiplications(&self) -> u64 {
        self.cost.step()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |count| if count == 0 { String::new() } else { grouped(count) };
        let rows = self.lines.iter().map(|line| {
            let [name, kind, symbol] = [&line.name, line.kind, line.symbol].map(str::to_owned);
            [
                name,
                kind,
                symbol,
                line.shape.to_string(),
                count(line.parameters),
                count(line.multiplications),
            ]
        });
        text_table::write(
            f,
            4,
            ["name", "layer", "", "shape", "parameters", "multiplications"],
            rows,
        )?;
        self.equations.iter().try_for_each(|equation| writeln!(f, "{equation}"))?;
        let [parameters, forward, step] =
            [self.parameters(), self.multiplications(), self.step_multiplications()].map(grouped);
        write!(
            f,
            "{parameters} parameters; {forward} multiplications forward, {step} a training step"
        )
    }
}
