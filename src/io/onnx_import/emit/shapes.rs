//! Layers whose settings are sizes. Each gets a fixed form where it has one, since plans know more of those.

use super::Emitter;
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::graph::NodeId;
use crate::io::onnx_import::draft::Id;
use crate::io::onnx_import::size::{Axis, Size};
use crate::layer::{Expand, Extent, Reshape, Slice};

/// Sizes as a layer computes them, and the nodes that it reads.
struct Measures {
    extents: Vec<Extent>,
    operands: Vec<NodeId>,
}

impl Emitter<'_> {
    pub(super) fn reshape(&mut self, id: Id) -> Result<NodeId> {
        let shape = self.draft.shape(id);
        let input_shape = self.draft.shape(self.draft[id].inputs[0]);
        let Some((rows, example)) = shape.split_first() else {
            let list = self.operands(id)?;
            let list = self.add(id, Reshape::to([1.into()]), &list)?;
            return self.add(id, Slice::at(0, 0), &[list]);
        };
        let free_axes = example.iter().filter(|size| size.fixed().is_none()).count();
        let always_fits = Size::product(&shape) == Size::product(&input_shape);
        if input_shape.first() == Some(rows) && free_axes <= 1 && always_fits {
            let example: Vec<_> =
                example.iter().map(|size| size.fixed().unwrap_or(Shape::ANY)).collect();
            return self.apply(id, Reshape::new(&example), &[]);
        }
        let Measures { extents, operands } = self.measure(id, &shape)?;
        self.add(id, Reshape::to(extents), &operands)
    }

    pub(super) fn expand(&mut self, id: Id) -> Result<NodeId> {
        let Measures { extents, operands } = self.measure(id, &self.draft.shape(id))?;
        self.add(id, Expand::to(extents), &operands)
    }

    pub(super) fn slice(&mut self, id: Id, axis: usize, start: &Size) -> Result<NodeId> {
        let extent = &self.draft[self.draft[id].inputs[0]].shape[axis];
        let end = start + &self.draft[id].shape[axis];
        let layer =
            match (start.fixed(), end.fixed(), (extent - start).fixed(), (extent - &end).fixed()) {
                (Some(start), Some(end), ..) => Slice::new(axis, start..end),
                (Some(start), _, _, Some(0)) => Slice::new(axis, start..),
                (Some(0), _, _, Some(after)) => Slice::new(axis, after..).counted_from_end(),
                (_, _, Some(reach), Some(after)) => {
                    Slice::new(axis, after..reach).counted_from_end()
                }
                _ => {
                    let Measures { extents, operands } = self.measure(id, &[start.clone(), end])?;
                    let layer = Slice::between(axis, extents[0].clone(), extents[1].clone());
                    return self.add(id, layer, &operands);
                }
            };
        self.apply(id, layer, &[])
    }

    /// Writes sizes by the extents of a node's input if they are among those, or else by the network's inputs.
    fn measure(&mut self, id: Id, sizes: &[Size]) -> Result<Measures> {
        let mut operands = self.operands(id)?;
        let own = &self.draft[self.draft[id].inputs[0]].shape;
        let own_extent = |size: &Size| {
            let axis = own.iter().position(|own| own == size && size.fixed().is_none())?;
            Some(Extent::of(0, axis))
        };
        let mut of_axis = |axis: Axis| {
            own_extent(&Size::of_axis(axis)).unwrap_or_else(|| {
                let input = self.inputs[axis.input];
                if !operands.contains(&input) {
                    operands.push(input);
                }
                Extent::of(operands.iter().take_while(|&&other| other != input).count(), axis.axis)
            })
        };
        let extents =
            sizes.iter().map(|size| own_extent(size).or_else(|| size.extent(&mut of_axis)));
        let extents = extents.collect::<Option<_>>();
        let extents = extents.ok_or_else(|| Error::invalid("an extent overflows"))?;
        Ok(Measures { extents, operands })
    }
}
