//! Picking values along an axis by an input of indices.

use super::indexing::{Indexing, export_shape_with, export_with_axes, index_count};
use crate::array::Shape;
use crate::error::Result;
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Operand, Properties, Record, Stepping, ValueEffect,
    basics, exactly, record,
};
use crate::onnx::Setting::Int;
use crate::onnx::{Element, OnnxOperands, Program};

/// Picks places along one axis of its first input, by the indices in its second.
///
/// The shape of the indices says what each one picks. For values of (B, N, F) and axis 1:
///
/// | indices | output | as in PyTorch |
/// |---|---|---|
/// | (K), one list for all | (B, K, F) | `x.index_select(1, i)` |
/// | (B, K), a list for each example | (B, K, F) | `x.take_along_dim(i[..., None], 1)` |
/// | (B, K, F), an index for each value | (B, K, F) | `x.gather(1, i)` |
///
/// ```
/// use gemmnet::layer::{Gather, Layer};
/// use gemmnet::ndarray::array;
///
/// let values = array![[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]];
/// let chosen = Gather::new(1).apply(&[&values, &array![[2], [0]]])?;
/// assert_eq!(chosen, array![[2.5], [3.5]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    axis: usize,
}

impl Gather {
    /// Makes a layer that picks along `axis`. Axis 0 is the batch.
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }
}

impl Layer for Gather {
    basics!("Gather");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [values, indices] = exactly(inputs)?;
        values.with_extent(self.axis, index_count(&values, &indices, self.axis)?)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[Operand::Real("values"), Operand::Index("indices")]
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0);
        let indexing = Indexing::new(pass.node.input(1), x.shape, self.axis)?;
        indexing.gather(pass.parallel(), x.values, (&mut *pass.output).into());
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let indexing = Indexing::new(pass.node.input(1), pass.node.input(0).shape, self.axis)?;
        let parallel = pass.parallel();
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        indexing.scatter(parallel, pass.output_gradient, dx, &mut pass.scratch.work[0])
    }

    fn mixes_rows(&self, _inputs: &[Shape]) -> bool {
        self.axis == 0
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().values(ValueEffect::Keeps).backward_reads(BackwardReads::Inputs)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::along(self.axis)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&GatherRecord { axis: self.axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let axis = [("axis", Int(self.axis as i64))];
        let mut indices = onnx.cast(node.inputs[1], Element::Int64);
        if node.ranks[1] == 1 {
            return Ok(onnx.op_with("Gather", &[x, &indices], axis));
        }
        if node.ranks[1] < node.ranks[0] {
            let one = onnx.integers(&[1]);
            let shape = export_shape_with(onnx, x, self.axis, &one);
            indices = export_with_axes(onnx, &indices, node.ranks[1], node.ranks[0], self.axis);
            indices = onnx.op("Expand", &[&indices, &shape]);
        }
        Ok(onnx.op_with("GatherElements", &[x, &indices], axis))
    }
}

record!(GatherRecord("gather") { axis: usize } => Gather::new(axis));
