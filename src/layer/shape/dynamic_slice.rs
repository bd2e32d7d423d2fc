//! A part of one axis, whose ends are computed from the shapes of the inputs.

use super::extent::{self, Expression};
use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    Backward, Extent, Forward, Layer, Operand, Operands, Properties, Record, Slice, ValueEffect,
    record,
};
use crate::onnx::{OnnxOperands, Program};

/// Takes a range of one axis that is computed in each pass. [`Slice::between`] makes one.
#[derive(Clone, Debug)]
pub struct DynamicSlice {
    pub(crate) axis: usize,
    pub(crate) start: Expression,
    pub(crate) end: Expression,
}

impl Slice {
    /// Makes a layer that keeps the places from `start` up to `end` on an axis of its first input. Up to
    /// three further inputs lend only their extents, so `between(2, 0, Extent::of(1, 2))` crops an image
    /// to the height of another.
    pub fn between(axis: usize, start: impl Into<Extent>, end: impl Into<Extent>) -> DynamicSlice {
        DynamicSlice { axis, start: start.into().0, end: end.into().0 }
    }
}

impl DynamicSlice {
    fn slice_for(&self, inputs: &[Shape]) -> Result<Slice> {
        Ok(Slice::new(self.axis, self.start.evaluate(inputs)?..self.end.evaluate(inputs)?))
    }

    fn slice_in(&self, node: &Operands<'_>) -> Result<Slice> {
        let mut shapes = [Shape::default(); extent::OPERANDS.len()];
        let shapes = &mut shapes[..node.inputs.len()];
        shapes.iter_mut().enumerate().for_each(|(place, shape)| *shape = *node.input(place).shape);
        self.slice_for(shapes)
    }
}

impl Layer for DynamicSlice {
    fn kind(&self) -> &'static str {
        "DynamicSlice"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let x = extent::first_input(inputs)?;
        self.slice_for(inputs)?.output_shape(&[x])
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &extent::OPERANDS
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        self.slice_in(&pass.node)?.forward(pass)
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        self.slice_in(&pass.node)?.backward(pass)
    }

    /// A range that moves with the size of the batch would differ from chunk to chunk.
    fn keeps_rows_apart(&self) -> bool {
        !self.start.reads_batch() && !self.end.reads_batch()
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Moves)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&DynamicSliceRecord {
            axis: self.axis,
            start: self.start.clone(),
            end: self.end.clone(),
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let start = self.start.export(onnx, node);
        let end = self.end.export(onnx, node);
        let axis = onnx.integers(&[self.axis as i64]);
        Ok(onnx.op("Slice", &[node.inputs[0], &start, &end, &axis]))
    }
}

record! {
    DynamicSliceRecord("dynamic_slice") {
        axis: usize,
        start: Expression,
        end: Expression,
    } => DynamicSlice { axis, start, end }
}
