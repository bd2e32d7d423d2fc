//! The nodes, inputs and outputs of a graph.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::NamedLayer;
use super::facts::{FreeAxis, Meaning, Numbers};
use crate::array::{AnyArray, ByteMeaning, PixelScaling, Scaling, Shape, ShapePattern, Tuple};
use crate::error::{Error, Result};
use crate::loss::Link;

/// An input, or one application of a layer.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: String,
    /// An input has no layer.
    pub layer: Option<usize>,
    pub inputs: Vec<usize>,
    /// The shapes that the node can have, with a batch of two rows as the sample. Free axes that vary
    /// apart have different extents in it.
    pub pattern: ShapePattern,
    pub batch_use: BatchUse,
    pub meaning: Meaning,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node `{}`", self.name)
    }
}

/// How the values of a node depend on the rows of the batch, in evaluation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BatchUse {
    /// They do not depend on the batch.
    Unbatched,
    /// The first axis is the batch, and each row depends on its own example alone.
    RowsApart,
    /// A value may depend on several examples, so the batch cannot be cut into chunks.
    RowsMixed,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub name: String,
    pub node: usize,
    /// The shape of one example or, without a batch axis, of the whole input.
    pub example: ShapePattern,
    /// A name for each free axis of `example`, or for none.
    pub axis_names: Vec<String>,
    pub batched: bool,
    /// An input that may be left out then has this value on its real steps.
    pub default: Option<f32>,
    /// The node of the required input whose shape and padding it then has.
    pub like: Option<usize>,
    pub numbers: Numbers,
    /// What bytes stand for, if the input was trained on some. Any `scaling` comes after that.
    pub bytes: Option<ByteMeaning>,
    pub scaling: Option<Scaling>,
}

impl Input {
    #[inline]
    pub fn pixel_scaling(&self) -> Option<&PixelScaling> {
        match &self.bytes {
            Some(ByteMeaning::Pixels(scaling)) => Some(scaling),
            _ => None,
        }
    }

    /// Tells whether the values reach layers as the whole numbers that they are.
    pub fn holds_whole_numbers(&self) -> bool {
        self.numbers != Numbers::Real && self.scaling.is_none() && self.pixel_scaling().is_none()
    }

    /// Tells whether arrays must be read with [`indices::read`](crate::array::indices::read).
    #[inline]
    pub fn holds_long_indices(&self) -> bool {
        self.numbers == Numbers::LongIndices && self.holds_whole_numbers()
    }

    /// Refuses a scaling of pixels whose channels the examples do not have.
    pub fn check_fit(&self, meaning: &ByteMeaning) -> Result<()> {
        let ByteMeaning::Pixels(scaling) = meaning else { return Ok(()) };
        let example = &self.example.sample;
        let channels = scaling.channels();
        let is_flat = example.len() == 1 && example[0].is_multiple_of(channels);
        if self.batched && (channels == 1 || is_flat || example.first() == Some(&channels)) {
            return Ok(());
        }
        let expected = format!("a batch of examples with {channels} channels, as its pixels have");
        Err(Error::shape(self, expected, self.example))
    }

    /// Refuses pixels that are scaled otherwise than those of training were.
    #[inline]
    pub fn check_units(&self, array: &dyn AnyArray) -> Result<()> {
        match &self.bytes {
            Some(meaning) => meaning.check(array).map_err(|error| error.within(self)),
            None => Ok(()),
        }
    }

    /// Returns the shape of the node for an array of these extents, if that fits. Unless an axis is
    /// free, flat rows fit any example of their size, and the reverse.
    #[inline]
    pub fn shape_for(&self, extents: &[usize]) -> Result<Shape> {
        let own = &self.example.sample;
        let fits_flat = |example: &[usize]| {
            !self.example.has_free_axes()
                && example.len().min(own.len()) <= 1
                && example.iter().product::<usize>() == own.elements()
        };
        match extents {
            _ if !self.batched && self.example.matches(extents) => Shape::new(extents),
            [_, example @ ..] if self.batched && self.example.matches(example) => {
                Shape::new(extents)
            }
            [rows, example @ ..] if self.batched && fits_flat(example) => {
                Shape::joined(&[*rows], own)
            }
            _ => {
                let each = if self.batched { "examples of shape " } else { "" };
                Err(Error::shape(self, format!("{each}{}", self.example), Tuple(extents)))
            }
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "input `{}`", self.name)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub name: String,
    pub node: usize,
    /// The targets' scaling, which predictions undo.
    pub scaling: Option<Scaling>,
    pub link: Option<Link>,
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "output `{}`", self.name)
    }
}

/// Graphs with the same number have the same nodes and layers, and so the same plans.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct GraphId(pub u64);

/// The number is left out, so that a loaded network prints as the one that was saved.
impl fmt::Debug for GraphId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("GraphId")
    }
}

/// All of a graph but its layers. Clones of a network, and its passes, share it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wiring {
    pub id: GraphId,
    pub nodes: Vec<Node>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The full name of each parameter, such as `0.weight`, layer after layer.
    pub param_names: Arc<[String]>,
    /// The rows and columns that each parameter was built with.
    pub param_dims: Vec<(usize, usize)>,
    /// For each parameter, whether it is a table of which only some rows get a gradient.
    pub is_table: Vec<bool>,
    /// Each layer's part of `param_names`.
    pub params_of: Vec<Range<usize>>,
    pub free_axes: Vec<FreeAxis>,
    /// The extent that stands for each free axis where no data gives it.
    pub trial_extents: Vec<usize>,
}

impl Wiring {
    /// Lists the full names of these layers' parameters.
    pub(super) fn name_params(&mut self, layers: &[NamedLayer]) {
        let mut names = Vec::new();
        self.params_of.clear();
        for NamedLayer { name, layer } in layers {
            let first = names.len();
            names.extend(layer.params().iter().map(|param| param.full_name(name)));
            self.params_of.push(first..names.len());
        }
        self.param_names = names.into();
    }

    pub fn has_free_axes(&self) -> bool {
        self.inputs.iter().any(|input| input.example.has_free_axes())
    }

    /// Counts the inputs that cannot be left out, which come before the others.
    pub fn required_inputs(&self) -> usize {
        self.inputs.iter().take_while(|input| input.default.is_none()).count()
    }

    /// Tells whether a batch can go through in chunks on its way to these nodes.
    pub fn keeps_rows_apart(&self, mut nodes: impl Iterator<Item = usize>) -> bool {
        nodes.all(|node| self.nodes[node].batch_use == BatchUse::RowsApart)
    }

    /// Returns the extents that the scaling of a node has a column for: those of an example, after
    /// any free one.
    pub fn scaled_extents(&self, node: usize) -> &[usize] {
        let pattern = &self.nodes[node].pattern;
        let example = pattern.sample.get(1..).unwrap_or_default();
        match self.inputs.iter().find(|input| input.node == node) {
            Some(input) => input.example.fixed_tail(),
            None if !self.has_free_axes() => example,
            None => pattern.fixed_tail(),
        }
    }

    pub fn node(&self, name: &str) -> Result<usize> {
        place_of("node", name, self.nodes.iter().map(|node| &node.name))
    }

    pub fn input(&self, name: &str) -> Result<usize> {
        place_of("input", name, self.inputs.iter().map(|input| &input.name))
    }

    /// Returns the place among the inputs of the one that a node is, if it is one.
    pub fn input_at(&self, node: usize) -> Option<usize> {
        let is_input = self.nodes[node].layer.is_none();
        is_input.then(|| self.inputs.iter().position(|input| input.node == node)).flatten()
    }

    /// Returns the error for a name that is neither an output's nor a node's.
    pub fn unknown_result(&self, name: &str) -> Error {
        let outputs = self.outputs.iter().map(|output| &output.name);
        let nodes = self.nodes.iter().map(|node| &node.name);
        Error::unknown_name("output or node", name, outputs.chain(nodes))
    }

    pub fn output(&self, name: &str) -> Result<usize> {
        place_of("output", name, self.outputs.iter().map(|output| &output.name))
    }
}

pub(crate) fn place_of<'a>(
    kind: &'static str,
    name: &str,
    names: impl Iterator<Item = &'a String> + Clone,
) -> Result<usize> {
    let place = names.clone().position(|known| known == name);
    place.ok_or_else(|| Error::unknown_name(kind, name, names))
}

/// Marks, among `count` nodes in topological order, the `roots` and all that they read.
pub(super) fn needed_nodes<'a>(
    count: usize,
    roots: impl IntoIterator<Item = usize>,
    operands_of: impl Fn(usize) -> &'a [usize],
) -> Vec<bool> {
    let mut needed = vec![false; count];
    roots.into_iter().for_each(|root| needed[root] = true);
    for node in (0..count).rev() {
        if needed[node] {
            operands_of(node).iter().for_each(|&operand| needed[operand] = true);
        }
    }
    needed
}
