//! The network's inputs. A file does not say which axis is the batch, so there are a few ways to read them.

use std::collections::{BTreeMap, HashMap};

use super::file::{Element, Input, InputExtent};
use super::size::{Axis, Size};
use crate::array::Shape;
use crate::error::Result;
use crate::graph::{GraphBuilder, NodeId};

/// Which inputs have the batch as their first axis.
#[derive(Clone, Copy, PartialEq)]
pub enum Batch {
    /// Those whose first axis is fixed at this extent, which is then let vary.
    Widened(usize),
    /// Those whose first axis is free.
    Free,
    /// None, as for a model that has its steps first.
    Absent,
}

#[derive(Clone, Copy)]
pub struct Reading {
    pub batch: Batch,
    /// Exporters may give different names to axes that must be equal. Those are left without.
    pub names_axes: bool,
}

/// An input as the file declares it.
pub struct Declared<'a> {
    pub name: &'a str,
    pub element: Element,
    extents: Vec<InputExtent>,
}

/// The network's inputs, and their shapes.
pub struct Inputs {
    pub nodes: Vec<NodeId>,
    pub shapes: Vec<Vec<Size>>,
}

impl<'a> Declared<'a> {
    pub fn read(input: &'a Input) -> Result<Self> {
        let name = &input.name;
        let (element, extents) =
            input.declared().map_err(|error| error.within(format_args!("input `{name}`")))?;
        Ok(Self { name, element, extents })
    }

    /// Returns the extent of the first axis if the file fixes it, and there are examples beside it.
    pub fn fixed_rows(&self) -> Option<usize> {
        match self.extents[..] {
            [InputExtent::Fixed(rows), _, ..] => Some(rows),
            _ => None,
        }
    }

    fn first_axis_name(&self) -> Option<&str> {
        if let InputExtent::Free(name) = self.extents.first()? { Some(name) } else { None }
    }
}

impl Reading {
    /// Adds the inputs to a graph. A free axis among the `fixed` ones gets that extent.
    pub fn add_inputs(
        self,
        graph: &mut GraphBuilder,
        declared: &[Declared<'_>],
        fixed: &BTreeMap<Axis, usize>,
    ) -> Inputs {
        // Where a name says which is the batch, another free first axis is that of a list.
        let is_batch_name = |name: &str| name.to_lowercase().contains("batch");
        let names_batch = declared.iter().filter_map(Declared::first_axis_name).any(is_batch_name);
        let mut first_places = HashMap::new();
        let mut inputs = Inputs { nodes: Vec::new(), shapes: Vec::new() };
        for (number, input) in declared.iter().enumerate() {
            let has_batch = match (self.batch, input.extents.first()) {
                (Batch::Widened(rows), Some(&InputExtent::Fixed(own))) => own == rows,
                (Batch::Free, Some(InputExtent::Free(name))) => !names_batch || is_batch_name(name),
                _ => false,
            };
            let mut shape = Vec::new();
            let mut axis_names = Vec::new();
            for (axis, extent) in input.extents.iter().enumerate() {
                let is_batch = has_batch && axis == 0;
                let name = match extent {
                    InputExtent::Fixed(_) if is_batch => String::new(),
                    InputExtent::Fixed(extent) => {
                        shape.push((*extent).into());
                        continue;
                    }
                    InputExtent::Free(name) if matches!(&**name, "" | "?") => {
                        format!("{}_{axis}", input.name)
                    }
                    // The graph keeps this name for the first axis.
                    InputExtent::Free(name) if name == "batch" => "batch_size".to_owned(),
                    InputExtent::Free(name) => name.clone(),
                };
                let place =
                    *first_places.entry(name.clone()).or_insert(Axis { input: number, axis });
                match fixed.get(&place).filter(|_| !is_batch) {
                    Some(&extent) => shape.push(extent.into()),
                    None => {
                        shape.push(Size::of_axis(place));
                        axis_names.extend((!is_batch).then_some(name));
                    }
                }
            }

            let extents: Vec<_> =
                shape.iter().map(|size: &Size| size.fixed().unwrap_or(Shape::ANY)).collect();
            let node = match has_batch {
                true => graph.input(input.name, &extents[1..]),
                false => graph.fixed_input(input.name, &extents),
            };
            if self.names_axes {
                graph.name_axes(node, &axis_names);
            }
            inputs.nodes.push(node);
            inputs.shapes.push(shape);
        }
        inputs
    }
}
