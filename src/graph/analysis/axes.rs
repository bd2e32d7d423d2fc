//! The free axes of a graph's inputs, and which of them are one by name.

use std::collections::HashMap;

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::facts::{AxisPlace, FreeAxis};
use crate::graph::{Input, Wiring};

/// Each name costs a few passes over the graph when it is built or loaded.
pub(super) const MAX_AXES: usize = 32;

impl Input {
    /// Refuses names that are not one for each free axis.
    pub(crate) fn check_axis_names(&self, names: &[String]) -> Result<()> {
        if self.default.is_some() {
            return Err(Error::invalid(format!(
                "{self} has the axes of the input that it follows"
            )));
        }
        let count = self.example.free_axes().count();
        if names.len() != count {
            let expected = format!("a name for each of its {count} free axes");
            return Err(Error::shape(self, expected, names.len()));
        }
        match names.iter().find(|name| matches!(name.as_str(), "" | "batch")) {
            Some(name) => Err(Error::invalid(format!("no axis of {self} can be named `{name}`"))),
            None => Ok(()),
        }
    }
}

impl Wiring {
    /// Lists the free axes of the required inputs.
    pub(crate) fn find_free_axes(&self) -> Result<Vec<FreeAxis>> {
        let mut axes: Vec<FreeAxis> = Vec::new();
        let mut numbers = HashMap::new();
        for (input, own) in self.inputs[..self.required_inputs()].iter().enumerate() {
            for (nth, axis) in own.example.free_axes().enumerate() {
                let name = own.axis_names.get(nth);
                let next = axes.len();
                let number = name.map_or(next, |name| *numbers.entry(name).or_insert(next));
                if number == next {
                    axes.push(FreeAxis { name: name.cloned(), places: Vec::new() });
                }
                axes[number].places.push(AxisPlace { input, axis });
            }
        }
        if numbers.len() > MAX_AXES {
            let expected = format!("at most {MAX_AXES}");
            return Err(Error::setting("the number of named axes", expected, numbers.len()));
        }
        Ok(axes)
    }

    /// Returns the name of an axis of an input's node, if it has one.
    #[cfg(feature = "onnx")]
    pub fn axis_name(&self, node: usize, axis: usize) -> Option<&str> {
        let input = &self.inputs[self.input_at(node)?];
        if let Some(like) = input.like {
            return self.axis_name(like, axis);
        }
        let axis = axis.checked_sub(usize::from(input.batched))?;
        let nth = input.example.free_axes().position(|free| free == axis)?;
        input.axis_names.get(nth).map(String::as_str)
    }

    /// Returns the shape of each node that is an input, for so many rows and an extent for each free
    /// axis. The other nodes get an empty shape.
    pub(crate) fn input_shapes(&self, rows: usize, extents: &[usize]) -> Result<Vec<Shape>> {
        let mut examples: Vec<_> = self.inputs.iter().map(|input| input.example.sample).collect();
        for (axis, &extent) in self.free_axes.iter().zip(extents) {
            for place in &axis.places {
                examples[place.input] = examples[place.input].with_extent(place.axis, extent)?;
            }
        }
        let mut shapes = vec![Shape::default(); self.nodes.len()];
        for (input, example) in self.inputs.iter().zip(examples) {
            shapes[input.node] = match input.like {
                Some(like) => shapes[like],
                None if input.batched => Shape::joined(&[rows], &example)?,
                None => example,
            };
        }
        Ok(shapes)
    }

    /// Refuses arrays that differ on axes of one name. `extent_at` has none for an input without one.
    #[inline]
    pub fn check_named_axes(&self, extent_at: impl Fn(AxisPlace) -> Option<usize>) -> Result<()> {
        for axis in self.free_axes.iter().filter(|axis| axis.places.len() > 1) {
            let mut given = axis.places.iter().filter_map(|&at| Some((at.input, extent_at(at)?)));
            let Some((first, expected)) = given.next() else { continue };
            if let Some((input, found)) = given.find(|&(_, extent)| extent != expected) {
                let name = axis.name.as_deref().unwrap_or_default();
                let subject = format!("axis `{name}` of {}", self.inputs[input]);
                let expected = format!("{expected}, as in {}", self.inputs[first]);
                return Err(Error::shape(subject, expected, found));
            }
        }
        Ok(())
    }
}
