//! The largest value along one axis.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::ELEMENT_WORK;
use crate::layer::sequence::mask::{self, Reduction};
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Operand, Properties, Record, Stepping, ValueEffect,
    basics, record,
};
use crate::onnx::Setting::{Int, Ints};
use crate::onnx::{Element, OnnxOperands, Program};

/// Takes the largest value along one axis and drops it, as `torch.max` with a `dim`. The gradient goes to
/// the first of several that are largest, and NaN comes through.
///
/// Axis 0 is the batch, and a second input is a mask, as for [`Mean`](crate::layer::Mean).
#[derive(Clone, Copy, Debug)]
pub struct Max {
    axis: usize,
}

impl Max {
    /// Makes a layer that takes the largest along `axis`. Axis 1 turns (B, T, F) into (B, F).
    pub fn new(axis: usize) -> Self {
        Self { axis }
    }
}

impl Layer for Max {
    basics!("Max");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        mask::reduced_shape(inputs, self.axis)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        mask::INPUT_AND_MASK
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let all = Reduction::of(&pass.node, self.axis)?;
        let work = all.group_len() * ELEMENT_WORK;
        pass.parallel().for_rows(all.borders.groups(), work, &mut *pass.output, |groups, y| {
            for (group, y) in groups.zip(y.chunks_exact_mut(all.width)) {
                let mut steps = all.kept_steps(group);
                match steps.next() {
                    Some((_, first)) => y.copy_from_slice(first),
                    None => y.fill(0.0),
                }
                for (_, x) in steps {
                    y.iter_mut()
                        .zip(x)
                        .for_each(|(y, &x)| *y = if x > *y || x.is_nan() { x } else { *y });
                }
            }
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let all = Reduction::of(&pass.node, self.axis)?;
        let parallel = pass.parallel();
        let y = pass.output.values;
        let dy = pass.output_gradient;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        parallel.for_groups(all.borders, all.width * ELEMENT_WORK, dx, |group, dx| {
            let dx = dx.into_sum();
            for (column, at) in (group * all.width..(group + 1) * all.width).enumerate() {
                let is_largest = |x: &[f32]| x[column] == y[at] || x[column].is_nan();
                if let Some((step, _)) = all.kept_steps(group).find(|(_, x)| is_largest(x)) {
                    dx[step * all.width + column] += dy[at];
                }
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
        Record::new(&MaxRecord { axis: self.axis })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let axis = self.axis as i64;
        let largest = |onnx: &mut Program, x: &str| {
            onnx.op_with("ReduceMax", &[x], [("axes", Ints(vec![axis])), ("keepdims", Int(0))])
        };
        let Some(mask) = node.inputs.get(1) else { return Ok(largest(onnx, x)) };
        let mask = onnx.unsqueezed(mask, &Vec::from_iter(axis + 1..=node.last_axis()));
        let has_steps = largest(onnx, &mask);
        let [kept, has_steps] = [mask, has_steps].map(|flags| onnx.cast(&flags, Element::Bool));
        let x = onnx.keep_where(&kept, x, f32::MIN);
        let y = largest(onnx, &x);
        Ok(onnx.keep_where(&has_steps, &y, 0.0))
    }
}

record!(MaxRecord("max") { axis: usize } => Max::new(axis));
