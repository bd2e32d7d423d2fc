//! A new shape for each example.

use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::kernels::each;
use crate::layer::{
    AxisEffect, Backward, BackwardReads, Extents, Forward, Layer, Properties, Record, Stepping,
    ValueEffect, View, basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// Keeps the first axis and gives the values of each example a new shape, in row-major order.
#[derive(Clone, Debug)]
pub struct Reshape {
    example: Vec<usize>,
}

impl Reshape {
    /// Makes a layer that gives each example this shape: `&[784]` flattens (B, 28, 28) to (B, 784).
    /// One extent may be [`Shape::ANY`], which takes whatever the others leave.
    pub fn new(example: &[usize]) -> Self {
        Self { example: example.to_vec() }
    }
}

impl Layer for Reshape {
    basics!("Reshape");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x] = exactly(inputs)?;
        let (rows, width) = x.examples();
        let free = self.example.iter().position(|&extent| extent == Shape::ANY);
        let y = match free.map(|axis| (&self.example[..axis], &self.example[axis + 1..])) {
            None => Shape::joined(&[rows], &self.example)?,
            Some((_, after)) if after.contains(&Shape::ANY) => {
                let expected = "a shape with at most one free extent";
                return Err(Error::setting("the shape", expected, Tuple(&self.example)));
            }
            Some((before, after)) => {
                let left = width / Shape::joined(before, after)?.elements().max(1);
                Shape::joined(&Shape::joined(&[rows], before)?, &Shape::joined(&[left], after)?)?
            }
        };
        if y.examples().1 != width {
            let expected = format!("examples that fill {}", Tuple(&self.example));
            return Err(Error::shape("input", expected, x));
        }
        Ok(y)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        pass.output.copy_from_slice(pass.node.input(0).values);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = pass.output_gradient;
        if let Some(dx) = pass.sinks.input(0) {
            each!(dx, [dy] => dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::Reshapes)
            .values(ValueEffect::Moves)
            .backward_reads(BackwardReads::Nothing)
            .view(View::Input)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::of_reshaping(&inputs[0], self.output_shape(inputs).ok())
    }

    fn record(&self) -> Result<Record> {
        Record::new(&ReshapeRecord { example: Extents::new(self.example.iter().copied()) })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        // An extent of 0 copies the input's. A scalar has none, and becomes one row.
        let mut extents = vec![i64::from(node.ranks[0] == 0)];
        extents.extend(self.example.iter().map(|&n| if n == Shape::ANY { -1 } else { n as i64 }));
        let shape = onnx.integers(&extents);
        Ok(onnx.op("Reshape", &[node.inputs[0], &shape]))
    }
}

record!(ReshapeRecord("reshape") { example: Extents } => Reshape::new(&example.to_vec()));
