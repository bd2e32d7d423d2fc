//! The values of the wanted nodes, collected chunk by chunk in the user's units.

use std::collections::BTreeMap;

use ndarray::{ArrayD, ArrayView2, ArrayViewD};

use super::feeds::Port;
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::{Meaning, Plan, Values, Wiring};
use crate::layer::Blob;
use crate::loss::{Link, OutputShape};
use crate::memory::{as_array, as_matrix, lengthen, reserve};

/// The values of one wanted node.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeResult {
    pub name: String,
    port: Port,
    pub link: Option<Link>,
    pub meaning: Meaning,
    pub shape: Shape,
    pub values: Vec<f32>,
    /// The shape with the padding of the longest row, if chunks come with less.
    kept_shape: Option<Shape>,
    last_chunk_start: usize,
}

impl NodeResult {
    /// Views each example as one row.
    #[inline]
    pub fn matrix(&self) -> ArrayView2<'_, f32> {
        as_matrix(&self.values, self.shape.examples())
    }

    pub fn output_shape(&self) -> OutputShape {
        OutputShape::new(self.shape, self.meaning.channel_axis)
    }

    /// Returns the values that were appended last.
    #[inline]
    pub fn last_chunk(&self) -> &[f32] {
        &self.values[self.last_chunk_start..]
    }

    /// Appends a chunk, with zeros for any steps that it lacks of the result's shape.
    #[inline]
    fn push(&mut self, chunk: Blob<'_>) {
        self.last_chunk_start = self.values.len();
        let is_short = |&axis: &usize| chunk.shape[axis] != self.shape[axis];
        let Some(axis) = self.kept_shape.and_then(|shape| (1..shape.len()).find(is_short)) else {
            return self.values.extend_from_slice(chunk.values);
        };
        let real: usize = chunk.shape[axis..].iter().product();
        let padded: usize = self.shape[axis..].iter().product();
        for steps in chunk.values.chunks_exact(real) {
            self.values.extend_from_slice(steps);
            self.values.resize(self.values.len() + padded - real, 0.0);
        }
    }
}

/// A result for each wanted node, in memory that is reused from call to call.
#[derive(Clone, Debug, Default)]
pub(super) struct Results {
    pub nodes: Vec<usize>,
    /// Any beyond the number of nodes are spare.
    pub results: Vec<NodeResult>,
}

impl Results {
    /// Starts an empty result for each output.
    #[inline]
    pub fn want_outputs(&mut self, wiring: &Wiring) {
        self.nodes.clear();
        for (index, output) in wiring.outputs.iter().enumerate() {
            self.push(wiring, &output.name, Port::Output(index));
        }
    }

    /// Starts an empty result for each output or node that is named.
    pub fn want(&mut self, wiring: &Wiring, names: &[&str]) -> Result<()> {
        self.nodes.clear();
        if names.is_empty() {
            return Err(Error::setting("the wanted names", "at least one", "none"));
        }
        for name in names {
            self.push(wiring, name, Port::to_read(wiring, name)?);
        }
        Ok(())
    }

    /// Starts an empty result for each of these nodes, in the network's own units.
    pub fn want_nodes(&mut self, wiring: &Wiring, nodes: &[usize]) {
        self.nodes.clear();
        for &node in nodes {
            self.push(wiring, &wiring.nodes[node].name, Port::Node(node));
        }
    }

    #[inline]
    fn push(&mut self, wiring: &Wiring, name: &str, port: Port) {
        lengthen(&mut self.results, self.nodes.len() + 1);
        let result = &mut self.results[self.nodes.len()];
        name.clone_into(&mut result.name);
        result.port = port;
        result.link =
            if let Port::Output(output) = port { wiring.outputs[output].link } else { None };
        result.meaning = wiring.nodes[port.node(wiring)].meaning;
        result.kept_shape = None;
        result.values.clear();
        self.nodes.push(port.node(wiring));
    }

    /// Makes each result keep the examples' shape that it has in this plan, whatever its chunks have.
    pub fn keep_shapes_of(&mut self, plan: &Plan) {
        for (result, &node) in self.results.iter_mut().zip(&self.nodes) {
            result.kept_shape = Some(*plan.shape(node));
        }
    }

    /// Iterates over each node with the shape that its result keeps.
    pub fn kept_shapes(&self) -> impl Iterator<Item = (usize, &Shape)> {
        let results = self.nodes.iter().zip(&self.results);
        results.filter_map(|(&node, result)| Some((node, result.kept_shape.as_ref()?)))
    }

    /// Appends the values of a chunk to results that will hold `all_rows`, if there are more chunks.
    #[inline]
    pub fn append(
        &mut self,
        wiring: &Wiring,
        values: Values<'_>,
        all_rows: Option<usize>,
    ) -> Result<()> {
        for (result, &node) in self.results.iter_mut().zip(&self.nodes) {
            let chunk = values.of(node);
            result.shape = match result.kept_shape {
                Some(shape) => shape.with_extent(0, chunk.shape[0])?,
                None => *chunk.shape,
            };
            if let Some(rows) = all_rows {
                result.shape = result.shape.with_extent(0, rows)?;
            }
            let subject = result.port.subject(wiring);
            reserve(
                &mut result.values,
                result.shape.elements(),
                format_args!("the result of {subject}"),
            )?;
            result.push(chunk);
            if let Some(scaling) = result.port.scaling(wiring) {
                scaling.undo(&mut result.values[result.last_chunk_start..]);
            }
        }
        Ok(())
    }

    pub fn borrowed(&self) -> Predictions<'_> {
        Predictions(&self.results[..self.nodes.len()])
    }

    pub fn into_arrays(self) -> BTreeMap<String, ArrayD<f32>> {
        let array = |NodeResult { name, shape, values, .. }| {
            (name, ArrayD::from_shape_vec(&*shape, values).expect("a result fills its shape"))
        };
        self.results.into_iter().take(self.nodes.len()).map(array).collect()
    }
}

/// The named results of a prediction, which lie in its [`Workspace`](crate::Workspace).
#[derive(Clone, Copy, Debug)]
pub struct Predictions<'w>(&'w [NodeResult]);

impl<'w> Predictions<'w> {
    /// Returns the result of this name, with its full shape.
    pub fn get(&self, name: &str) -> Result<ArrayViewD<'w, f32>> {
        self.find(name).map(|result| as_array(&result.values, &result.shape))
    }

    pub(super) fn find(&self, name: &str) -> Result<&'w NodeResult> {
        let unknown = || Error::unknown_name("result", name, self.0.iter().map(|own| &own.name));
        self.0.iter().find(|result| result.name == name).ok_or_else(unknown)
    }
}
