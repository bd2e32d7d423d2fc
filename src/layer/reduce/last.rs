//! The last step along one axis that a mask keeps.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, each};
use crate::layer::sequence::mask::{self, Reduction};
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Operand, Properties, Record, Stepping, ValueEffect,
    basics, record,
};
use crate::memory::Sink;
use crate::onnx::Setting::Int;
use crate::onnx::{Element, OnnxOperands, Program};

/// Takes the last step along one axis and drops the axis.
///
/// Axis 0 is the batch, and a second input is a mask, as for [`Mean`](crate::layer::Mean). The step is
/// then the last that the mask keeps, so the padding may lie on either side. Where it keeps none, the
/// result is 0.
///
/// ```
/// use gemmnet::layer::{Last, Layer};
/// use gemmnet::ndarray::array;
///
/// let x = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// let mask = array![[1, 1, 0], [0, 1, 1]];
/// assert_eq!(Last::new(1).apply(&[&x, &mask])?, array![2.0, 6.0].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Last {
    axis: usize,
}

impl Last {
    /// Makes a layer that takes the last step along `axis`. Axis 1 turns (B, T, F) into (B, F).
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }
}

impl Layer for Last {
    basics!("Last");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        mask::reduced_shape(inputs, self.axis)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        mask::INPUT_AND_MASK
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let all = Reduction::of(&pass.node, self.axis)?;
        for (group, y) in pass.output.chunks_exact_mut(all.width).enumerate() {
            match all.kept_steps(group).next_back() {
                Some((_, x)) => y.copy_from_slice(x),
                None => y.fill(0.0),
            }
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let all = Reduction::of(&pass.node, self.axis)?;
        let parallel = pass.parallel();
        let dy = pass.output_gradient;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        parallel.for_groups(all.borders, all.width * ELEMENT_WORK, dx, |group, dx| {
            let dx = dx.into_sum();
            if let Some((step, _)) = all.kept_steps(group).next_back() {
                let dy = &dy[group * all.width..][..all.width];
                each!(Sink::adding_to(&mut dx[step * all.width..][..all.width]), [dy] => dy);
            }
        });
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::Drops { axis: self.axis }).values(ValueEffect::Keeps)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::reducing(self.axis)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&LastRecord { axis: self.axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let axis = self.axis as i64;
        let Some(mask) = node.inputs.get(1) else {
            let last = onnx.sliced(x, axis, -1..i64::MAX);
            return Ok(onnx.along("Squeeze", &last, &[axis], []));
        };
        // The last step is kept, and no step after it is.
        let axis_name = onnx.integer(axis);
        let kept_so_far = onnx.op("CumSum", &[mask, &axis_name]);
        let kept_in_all = onnx.along("ReduceSum", mask, &[axis], [("keepdims", Int(1))]);
        let kept_later = onnx.op("Sub", &[&kept_in_all, &kept_so_far]);
        let lead = onnx.op("Sub", &[mask, &kept_later]);
        let is_last = onnx.op("Relu", &[&lead]);

        let is_last = onnx.unsqueezed(&is_last, &Vec::from_iter(axis + 1..=node.last_axis()));
        let is_last = onnx.cast(&is_last, Element::Bool);
        let last = onnx.keep_where(&is_last, x, 0.0);
        Ok(onnx.along("ReduceSum", &last, &[axis], [("keepdims", Int(0))]))
    }
}

record!(LastRecord("last") { axis: usize } => Last::new(axis));
