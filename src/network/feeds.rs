//! The caller's arrays, matched to the nodes that they are for.

use std::fmt;
use std::ops::Range;

use crate::array::{
    AnyArray, Lengths, PixelScaling, RowSelection, Scaling, Shape, Tuple, check_finite, indices,
};
use crate::error::{Error, Result};
use crate::graph::{Supply, Wiring};
use crate::kernels::ELEMENT_WORK;
use crate::memory::{Buffer, lengthen};
use crate::threads::Threads;

/// Arrays with the names of the nodes that they are for.
pub(super) type NamedArrays<'a> = &'a [(&'a str, &'a dyn AnyArray)];

/// A place where values enter or leave a graph, by its number among those of its kind.
#[derive(Clone, Copy, Debug)]
pub(super) enum Port {
    Input(usize),
    Output(usize),
    /// Any node, whose values are then in the network's own units.
    Node(usize),
}

impl Default for Port {
    fn default() -> Self {
        Self::Node(0)
    }
}

impl Port {
    /// Finds where an array of this name enters: an input or other node, or else an output's node.
    pub fn to_supply(wiring: &Wiring, name: &str) -> Result<Self> {
        let input = wiring.inputs.iter().position(|input| input.name == name).map(Self::Input);
        let port = input.or_else(|| Self::node_named(wiring, name));
        port.or_else(|| Self::output_named(wiring, name)).ok_or_else(|| wiring.unknown_result(name))
    }

    /// Finds where a result of this name leaves: an output, or else any node.
    pub fn to_read(wiring: &Wiring, name: &str) -> Result<Self> {
        let port = Self::output_named(wiring, name).or_else(|| Self::node_named(wiring, name));
        port.ok_or_else(|| wiring.unknown_result(name))
    }

    fn node_named(wiring: &Wiring, name: &str) -> Option<Self> {
        wiring.nodes.iter().position(|node| node.name == name).map(Self::Node)
    }

    fn output_named(wiring: &Wiring, name: &str) -> Option<Self> {
        wiring.outputs.iter().position(|output| output.name == name).map(Self::Output)
    }

    #[inline]
    pub fn node(self, wiring: &Wiring) -> usize {
        match self {
            Self::Input(input) => wiring.inputs[input].node,
            Self::Output(output) => wiring.outputs[output].node,
            Self::Node(node) => node,
        }
    }

    #[inline]
    pub fn scaling(self, wiring: &Wiring) -> Option<&Scaling> {
        match self {
            Self::Input(input) => wiring.inputs[input].scaling.as_ref(),
            Self::Output(output) => wiring.outputs[output].scaling.as_ref(),
            Self::Node(_) => None,
        }
    }

    #[inline]
    fn pixel_scaling(self, wiring: &Wiring) -> Option<&PixelScaling> {
        match self {
            Self::Input(input) => wiring.inputs[input].pixel_scaling(),
            _ => None,
        }
    }

    #[inline]
    fn holds_long_indices(self, wiring: &Wiring) -> bool {
        matches!(self, Self::Input(input) if wiring.inputs[input].holds_long_indices())
    }

    /// Returns what errors call it.
    #[inline]
    pub fn subject(self, wiring: &Wiring) -> &dyn fmt::Display {
        match self {
            Self::Input(input) => &wiring.inputs[input],
            Self::Output(output) => &wiring.outputs[output],
            Self::Node(node) => &wiring.nodes[node],
        }
    }

    /// Returns the shape that the node has for this array, if the array fits.
    #[inline]
    fn shape_for(self, wiring: &Wiring, array: &dyn AnyArray) -> Result<Shape> {
        let extents = &*array.extents();
        match (self, &wiring.nodes[self.node(wiring)].pattern) {
            (Self::Input(input), _) => {
                wiring.inputs[input].check_units(array)?;
                wiring.inputs[input].shape_for(extents)
            }
            (_, pattern) if pattern.matches(extents) => Shape::new(extents),
            (_, pattern) => Err(Error::shape(self.subject(wiring), pattern, Tuple(extents))),
        }
    }
}

/// One array on its way into a node.
#[derive(Clone, Debug, Default)]
pub(super) struct Feed {
    port: Port,
    /// The shape of the node if the whole array went in at once.
    pub shape: Shape,
    /// The place of the array that gives the shape. An input that was left out follows another.
    source: usize,
    /// The steps that the rows now being taken are padded to, if those are fewer than in `shape`.
    pub steps: Option<usize>,
    /// The rows that are read where they lie, unless they were copied.
    lent: Option<Range<usize>>,
    copy: Buffer,
}

/// A feed for each of the caller's arrays, in memory that is reused from call to call.
#[derive(Clone, Debug, Default)]
pub(super) struct Feeds {
    pub nodes: Vec<usize>,
    /// Any beyond the number of nodes are spare.
    pub feeds: Vec<Feed>,
}

impl Feeds {
    /// Finds the port of each array, and checks its shape. After the arrays' feeds come those of the
    /// optional inputs that were left out.
    #[inline]
    pub fn bind(
        &mut self,
        wiring: &Wiring,
        arrays: NamedArrays<'_>,
        find: impl Fn(&str) -> Result<Port>,
    ) -> Result<()> {
        self.nodes.clear();
        lengthen(&mut self.feeds, arrays.len());
        for (place, (name, array)) in arrays.iter().enumerate() {
            let port = find(name)?;
            self.feeds[place].bind(port, port.shape_for(wiring, *array)?, place);
            self.nodes.push(port.node(wiring));
        }
        for (index, input) in wiring.inputs.iter().enumerate() {
            if input.default.is_some() && !self.nodes.contains(&input.node) {
                self.bind_default(wiring, index);
            }
        }
        wiring.check_named_axes(|place| {
            let input = &wiring.inputs[place.input];
            let feed = self.nodes.iter().position(|&node| node == input.node)?;
            self.feeds[feed].shape.get(place.axis + usize::from(input.batched)).copied()
        })
    }

    /// Adds a feed for an optional input, if the input that it is shaped like has one.
    fn bind_default(&mut self, wiring: &Wiring, input: usize) {
        let like = wiring.inputs[input].like;
        if let Some(source) = self.nodes.iter().position(|&node| Some(node) == like) {
            let place = self.nodes.len();
            let shape = self.feeds[source].shape;
            lengthen(&mut self.feeds, place + 1);
            self.feeds[place].bind(Port::Input(input), shape, source);
            self.nodes.push(wiring.inputs[input].node);
        }
    }

    /// Copies all rows of the arrays, and fills in those of the inputs that were left out.
    pub fn copy_all(&mut self, wiring: &Wiring, arrays: NamedArrays<'_>) -> Result<()> {
        let mut feeds = self.feeds[..self.nodes.len()].iter_mut().enumerate();
        feeds.try_for_each(|(place, feed)| match arrays.get(place) {
            Some((_, array)) => feed.copy(wiring, *array, 0..feed.rows()),
            None => feed.fill(wiring, arrays, 0..feed.rows()),
        })
    }

    /// Gives a plan the rows that were last taken.
    #[inline]
    pub fn supply<'a>(&'a self, arrays: NamedArrays<'a>) -> impl Supply + 'a {
        Supplied { feeds: &self.feeds, arrays }
    }
}

/// Feeds that have all copied their rows need no arrays.
impl Supply for Feeds {
    fn values(&self, array: usize) -> &[f32] {
        self.feeds[array].copy.values()
    }
}

impl Feed {
    #[inline]
    fn bind(&mut self, port: Port, shape: Shape, source: usize) {
        self.port = port;
        self.shape = shape;
        self.source = source;
        self.steps = None;
    }

    /// Returns the lengths of the rows, if they differ.
    pub fn lengths<'a>(&self, arrays: NamedArrays<'a>) -> Option<Lengths<'a>> {
        arrays[self.source].1.lengths()
    }

    /// Returns the shape of the node for a chunk of so many rows.
    #[inline]
    pub fn chunk_shape(&self, rows: usize) -> Result<Shape> {
        let shape = self.shape.with_extent(0, rows)?;
        self.steps.map_or(Ok(shape), |steps| shape.with_extent(1, steps))
    }

    /// Returns the number of values of each row that is now being taken.
    #[inline]
    fn row_len(&self) -> usize {
        let whole = self.shape.examples().1;
        self.steps.map_or(whole, |steps| whole / self.shape[1] * steps)
    }

    /// Returns the rows of the array, along its first axis.
    #[inline]
    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(1)
    }

    /// Checks these rows of the array, and copies them unless they can be read where they lie.
    #[inline]
    pub fn lend(
        &mut self,
        wiring: &Wiring,
        array: &dyn AnyArray,
        rows: Range<usize>,
        threads: Threads,
    ) -> Result<()> {
        let is_converted =
            self.port.scaling(wiring).is_some() || self.port.holds_long_indices(wiring);
        match array.in_place(rows.clone()).filter(|_| !is_converted) {
            Some(values) => {
                self.lent = Some(rows.clone());
                let port = self.port;
                let width = self.shape.examples().1;
                // Each thread checks the rows that it is about to multiply, and so fetches them.
                let work = width * ELEMENT_WORK;
                threads.try_for_rows(rows.len(), work, (), |part, ()| {
                    let values = &values[part.start * width..part.end * width];
                    let rows = RowSelection::Span(rows.clone()).part(part);
                    match port.pixel_scaling(wiring) {
                        Some(pixels) => pixels.check_scaled(port.subject(wiring), &rows, values),
                        None => check_finite(port.subject(wiring), &rows, values),
                    }
                })
            }
            None => self.copy(wiring, array, rows),
        }
    }

    /// Copies these rows of the array, scaled and checked.
    pub fn copy(
        &mut self,
        wiring: &Wiring,
        array: &dyn AnyArray,
        rows: Range<usize>,
    ) -> Result<()> {
        let subject = self.port.subject(wiring);
        let rows = RowSelection::Span(rows);
        self.lent = None;
        let values = self.copy.resize(rows.len() * self.row_len(), subject)?;
        let scaling = self.port.scaling(wiring);
        match self.port.pixel_scaling(wiring) {
            Some(pixels) => pixels.read(subject, array, rows.clone(), scaling, values)?,
            None if self.port.holds_long_indices(wiring) => {
                indices::read(subject, array, rows.clone(), values)?
            }
            None => array.read(rows.clone(), scaling, values)?,
        }
        check_finite(subject, &rows, values)
    }

    /// Gives these rows of an input that was left out its default, and the padding of its source.
    pub fn fill(
        &mut self,
        wiring: &Wiring,
        arrays: NamedArrays<'_>,
        rows: Range<usize>,
    ) -> Result<()> {
        let Port::Input(input) = self.port else { unreachable!("only inputs have defaults") };
        let input = &wiring.inputs[input];
        self.lent = None;
        let lengths = self.lengths(arrays);
        let values = self.copy.resize(rows.len() * self.row_len(), input)?;
        values.fill(input.default.unwrap_or_default());
        if let Some(lengths) = lengths {
            lengths.clear_padding(&RowSelection::Span(rows), values);
        }
        Ok(())
    }
}

struct Supplied<'a> {
    feeds: &'a [Feed],
    arrays: NamedArrays<'a>,
}

impl Supply for Supplied<'_> {
    fn values(&self, array: usize) -> &[f32] {
        let Feed { lent, copy, .. } = &self.feeds[array];
        let lent = lent.clone().and_then(|rows| self.arrays[array].1.in_place(rows));
        lent.unwrap_or_else(|| copy.values())
    }
}
