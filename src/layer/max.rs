//! The largest value along one axis.

use super::{Backward, Blob, BuiltIn, Forward, Layer, Operands, Record, Stepping, built_in, mask};
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::ELEMENT_WORK;
use crate::onnx::Setting::{Int, Ints};
use crate::onnx::{Element, OnnxOperands, Program};

/// Takes the largest value along one axis and drops it, as `torch.max` with a `dim`. The gradient goes to
/// the first of several that are largest, and NaN comes through.
///
/// Axis 0 is the batch, and a second input is a mask, as for [`Mean`](super::Mean).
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

/// The input as items of `count` steps, each of `inner` values.
struct Items<'a> {
    x: &'a [f32],
    mask: Option<&'a [f32]>,
    count: usize,
    inner: usize,
}

impl<'a> Items<'a> {
    fn of(node: &Operands<'a>, axis: usize) -> Result<Self> {
        let (Blob { shape, values }, mask) =
            (node.input(0), mask::read(node, mask::second_input(node.inputs.len()))?);
        Ok(Self { x: values, mask, count: shape[axis], inner: shape[axis + 1..].iter().product() })
    }

    fn len(&self) -> usize {
        self.count * self.inner
    }

    /// Iterates over the number and the values of each step of an item that any mask keeps.
    fn steps(&self, item: usize) -> impl Iterator<Item = (usize, &'a [f32])> {
        let steps = self.x[item * self.len()..][..self.len()].chunks_exact(self.inner).enumerate();
        steps.filter(move |(step, _)| {
            self.mask.is_none_or(|mask| mask[item * self.count + step] != 0.0)
        })
    }
}

impl Layer for Max {
    built_in!("Max");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        mask::reduced_shape(inputs, self.axis)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let all = Items::of(&pass.node, self.axis)?;
        let (threads, items) = (pass.threads(), pass.output.len() / all.inner);
        threads.for_rows(items, all.len() * ELEMENT_WORK, &mut *pass.output, |items, y| {
            for (item, y) in items.zip(y.chunks_exact_mut(all.inner)) {
                let mut steps = all.steps(item);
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
        let (all, threads) = (Items::of(&pass.node, self.axis)?, pass.threads());
        let (y, dy) = (pass.output.values, pass.output_gradient);
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        threads.for_rows(
            y.len() / all.inner,
            all.len() * ELEMENT_WORK,
            dx.into_sum(),
            |items, dx| {
                for (item, dx) in items.zip(dx.chunks_exact_mut(all.len())) {
                    for (column, at) in (item * all.inner..(item + 1) * all.inner).enumerate() {
                        let is_largest =
                            |(_, x): &(usize, &[f32])| x[column] == y[at] || x[column].is_nan();
                        if let Some((step, _)) = all.steps(item).find(is_largest) {
                            dx[step * all.inner + column] += dy[at];
                        }
                    }
                }
            },
        );
        Ok(())
    }
}

impl BuiltIn for Max {
    fn record(&self) -> Record {
        Record::Max { axis: self.axis }
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> String {
        let (x, axis) = (node.inputs[0], self.axis as i64);
        let largest = |onnx: &mut Program, x: &str| {
            onnx.op_with("ReduceMax", &[x], [("axes", Ints(vec![axis])), ("keepdims", Int(0))])
        };
        let Some(mask) = node.inputs.get(1) else { return largest(onnx, x) };
        let mask = onnx.unsqueezed(mask, &Vec::from_iter(axis + 1..=node.last_axis()));
        let has_steps = largest(onnx, &mask);
        let [kept, has_steps] = [mask, has_steps].map(|flags| onnx.cast(&flags, Element::Bool));
        let x = onnx.keep_where(&kept, x, f32::MIN);
        let y = largest(onnx, &x);
        onnx.keep_where(&has_steps, &y, 0.0)
    }

    fn mask_input(&self, inputs: &[Shape]) -> Option<usize> {
        mask::second_input(inputs.len())
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::along(self.axis)
    }
}
