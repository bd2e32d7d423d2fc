//! The sum and the mean over one axis.

use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, add_rows, each, map_in_place, sum, sum_columns};
use crate::layer::sequence::mask::{self, Reduction};
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Operand, Properties, Record, Stepping, ValueEffect,
    basics, delegate_layer, record,
};
use crate::memory::Sink;
use crate::onnx::Setting::{Int, Ints};
use crate::onnx::{OnnxOperands, Program};
use crate::threads::Threads;

/// Averages over one axis and drops it, as `torch.mean`. Axis 0 is the batch.
///
/// A second input is a mask with the axes up to that one, such as (B, T) for axis 1. Only the steps
/// where it is 1 count, and where there are none the mean is 0.
#[derive(Clone, Copy, Debug)]
pub struct Mean {
    axis: usize,
    divides: bool,
}

/// Adds up one axis and drops it, as `torch.sum`. Axis 0 is the batch, and a second input is a mask, as
/// for [`Mean`].
#[derive(Clone, Copy, Debug)]
pub struct Sum(Mean);

delegate_layer!(Sum);

impl Sum {
    /// Makes a layer that adds along `axis`. Axis 1 turns (B, T, F) into (B, F).
    pub fn new(axis: usize) -> Self {
        Self(Mean { axis, divides: false })
    }
}

impl Mean {
    /// Makes a layer that averages over `axis`. Axis 1 turns (B, T, F) into (B, F).
    pub fn new(axis: usize) -> Self {
        Self { axis, divides: true }
    }

    /// Returns what the sum of a group is divided by.
    #[inline]
    fn divisor(&self, all: &Reduction<'_>, group: usize) -> f32 {
        match all.mask(group) {
            _ if !self.divides => 1.0,
            Some(mask) => sum(mask).max(1.0),
            None => all.borders.rows(group).len() as f32,
        }
    }
}

/// Writes the sum of the rows of `x` that any mask keeps.
fn add_up(y: &mut [f32], x: &[f32], mask: Option<&[f32]>) {
    let width = y.len();
    if width == 1 && mask.is_none() {
        y[0] = sum(x);
        return;
    }
    y.fill(0.0);
    match mask {
        None => add_rows(Threads::ONE, y, x),
        Some(mask) => sum_columns(Threads::ONE, mask.len(), y, |steps, columns, y| {
            for step in steps.filter(|&step| mask[step] != 0.0) {
                let x = &x[step * width + columns.start..];
                each!(Sink::adding_to(y), [x] => x);
            }
        }),
    }
}

impl Layer for Mean {
    basics!();

    fn kind(&self) -> &'static str {
        if self.divides { "Mean" } else { "Sum" }
    }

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
                add_up(y, all.values(group), all.mask(group));
                if self.divides {
                    let divisor = self.divisor(&all, group);
                    map_in_place(y, move |sum| sum / divisor);
                }
            }
        });
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let dy = pass.output_gradient;
        let all = Reduction::of(&pass.node, self.axis)?;
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        parallel.for_groups(all.borders, all.width * ELEMENT_WORK, dx, |group, dx| {
            let mask = all.mask(group);
            let dy = &dy[group * all.width..][..all.width];
            let share = self.divisor(&all, group).recip();
            if let (&[dy], None) = (dy, mask) {
                return each!(dx, [] => dy * share);
            }
            for (step, dx) in dx.rows(all.width).enumerate() {
                let share = mask.map_or(share, |mask| mask[step] * share);
                each!(dx, [dy] => dy * share);
            }
        });
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        let values = if self.divides { ValueEffect::Keeps } else { ValueEffect::Rescales };
        Properties::new().axes(AxisEffect::Drops { axis: self.axis }).values(values)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::reducing(self.axis)
    }

    fn record(&self) -> Result<Record> {
        let axis = self.axis;
        if self.divides {
            Record::new(&MeanRecord { axis })
        } else {
            Record::new(&SumRecord { axis })
        }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let axis = self.axis as i64;
        let add_up = |onnx: &mut Program, x: &str| {
            onnx.along("ReduceSum", x, &[axis], [("keepdims", Int(0))])
        };
        let Some(mask) = node.inputs.get(1) else {
            return Ok(match self.divides {
                true => onnx.op_with(
                    "ReduceMean",
                    &[x],
                    [("axes", Ints(vec![axis])), ("keepdims", Int(0))],
                ),
                false => add_up(onnx, x),
            });
        };
        let mask = onnx.unsqueezed(mask, &Vec::from_iter(axis + 1..=node.last_axis()));
        let kept = onnx.op("Mul", &[x, &mask]);
        let total = add_up(onnx, &kept);
        if !self.divides {
            return Ok(total);
        }
        let count = add_up(onnx, &mask);
        let count = onnx.with_scalar("Max", &count, 1.0);
        Ok(onnx.op("Div", &[&total, &count]))
    }
}

record!(MeanRecord("mean") { axis: usize } => Mean::new(axis));
record!(SumRecord("sum") { axis: usize } => Sum::new(axis));
