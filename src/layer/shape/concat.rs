//! Joining nodes along an axis.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::kernels::each;
use crate::layer::{
    Backward, Forward, Layer, Layout, Layouts, Properties, Record, Stepping, ValueEffect, basics,
    record,
};
use crate::memory::Sink;
use crate::onnx::{OnnxOperands, Program};

/// Joins any number of inputs along one axis, as `torch.cat`. Axis 0 is the batch.
///
/// Along any other axis, an input that lacks the batch axis or has one row is repeated for every example.
/// So a [`Constant`](crate::layer::Constant) of shape (1, C) or (1, 1, C) is a class token for (B, T, C).
#[derive(Clone, Copy, Debug)]
pub struct Concat {
    axis: usize,
}

impl Concat {
    /// Makes a layer that joins along `axis`. Axis 1 joins the features of (B, F) inputs.
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }

    /// Returns the shape of an input with the axes of the output, unless it has too few.
    fn with_batch_axis(&self, x: &Shape, rank: usize) -> Option<Shape> {
        match rank - x.len() {
            0 => Some(*x),
            1 if self.axis > 0 => Shape::joined(&[1], x).ok(),
            _ => None,
        }
    }

    /// Returns how many values of an input or the output lie together from the joined axis on.
    fn block(&self, layout: Layout, shape: &Shape, output: &Shape) -> usize {
        let shape = self.with_batch_axis(shape, output.len()).expect("the shapes were checked");
        layout.stored(&shape)[layout.stored_axis(self.axis, shape.len())..].iter().product()
    }

    fn joined_shape(&self, inputs: &[Shape]) -> Option<Shape> {
        let axis = self.axis;
        let rank = inputs.iter().map(|x| x.len()).max().filter(|&rank| rank > self.axis)?;
        let mut shapes = inputs.iter().map(|x| self.with_batch_axis(x, rank));
        let first = shapes.next()??;
        shapes.try_fold(first, |joined, x| {
            let x = x?;
            let rows = if joined[0] == 1 { x[0] } else { joined[0] };
            let fits = |at: usize| {
                at == axis || x[at] == joined[at] || at == 0 && (x[0] == 1 || x[0] == rows)
            };
            let extent = joined[axis].saturating_add(x[axis]);
            let joined =
                joined.with_extent(0, rows).and_then(|shape| shape.with_extent(axis, extent));
            joined.ok().filter(|_| (0..rank).all(fits))
        })
    }
}

impl Layer for Concat {
    basics!("Concat");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.joined_shape(inputs).ok_or_else(|| {
            let expected = format!("shapes that have an axis {} and differ in no other", self.axis);
            Error::shape("inputs", expected, format!("{inputs:?}"))
        })
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let layout = pass.node.output_layout();
        let shape = pass.shape;
        let whole = self.block(layout, shape, shape);
        let mut start = 0;
        for index in 0..pass.input_count() {
            let x = pass.node.input(index);
            let block = self.block(layout, x.shape, shape);
            let blocks = x.values.chunks_exact(block.max(1)).cycle();
            for (y, x) in pass.output.chunks_exact_mut(whole).zip(blocks) {
                y[start..][..block].copy_from_slice(x);
            }
            start += block;
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let layout = pass.node.output_layout();
        let shape = pass.output.shape;
        let dy = pass.output_gradient;
        let whole = self.block(layout, shape, shape);
        let mut start = 0;
        for index in 0..pass.input_count() {
            let block = self.block(layout, pass.node.input(index).shape, shape);
            if let Some(Sink { values, accumulate }) = pass.sinks.input(index).filter(|_| block > 0)
            {
                // An input that was repeated gets the sum over its repetitions.
                let blocks = values.len() / block;
                for (at, dy) in dy.chunks_exact(whole).enumerate() {
                    let values = &mut values[at % blocks * block..][..block];
                    let dy = &dy[start..];
                    each!(Sink { values, accumulate: accumulate || at >= blocks }, [dy] => dy);
                }
            }
            start += block;
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Moves).layouts(Layouts::Shared)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::along(self.axis)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&ConcatRecord { axis: self.axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let rank = node.ranks.iter().copied().max().unwrap_or_default();
        let has_batch = |at: usize| node.ranks[at] == rank && onnx.varies(node.inputs[at]);
        let (batched, repeated): (Vec<_>, Vec<_>) =
            (0..node.inputs.len()).partition(|&at| has_batch(at));
        let mut parts: Vec<_> = node.inputs.iter().map(|&input| input.to_owned()).collect();
        for at in repeated.into_iter().filter(|_| self.axis > 0) {
            let mut shape = onnx.integers(&vec![1; rank]);
            if let Some(&batched) = batched.first() {
                let own = onnx.op("Shape", &[node.inputs[batched]]);
                let rows = onnx.sliced(&own, 0, 0..1);
                let ones = onnx.integers(&vec![1; rank - 1]);
                shape = onnx.joined(&[&rows, &ones], 0);
            }
            parts[at] = onnx.op("Expand", &[&parts[at], &shape]);
        }
        Ok(onnx.joined(&parts.iter().map(String::as_str).collect::<Vec<_>>(), self.axis as i64))
    }
}

record!(ConcatRecord("concat") { axis: usize } => Concat::new(axis));
