//! The batched product of two nodes.

use crate::array::Shape;
use crate::blas::Transpose::{self, NoTrans, Trans};
use crate::blas::{Factor, Matrix, Product};
use crate::error::{Error, Result};
use crate::layer::shape::broadcast::Spread;
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Linear, Operands, Properties, Record, Stepping,
    ValueEffect, basics, exactly, record,
};
use crate::onnx::{OnnxOperands, Program};

/// `Z = X·Y` for X (…, M, K) and Y (…, K, N), whose batch axes broadcast as in `numpy.matmul`.
///
/// ```
/// use gemmnet::layer::{Layer, MatMul};
/// use gemmnet::ndarray::Array3;
///
/// let (queries, keys) = (Array3::<f32>::ones((8, 5, 16)), Array3::<f32>::ones((8, 7, 16)));
/// let scores = MatMul::new().transpose_right().apply(&[&queries, &keys])?;
/// assert_eq!(scores.shape(), [8, 5, 7]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MatMul {
    left: Transpose,
    right: Transpose,
}

impl MatMul {
    /// Makes a layer that multiplies its two inputs as they are.
    pub fn new() -> Self {
        Self { left: NoTrans, right: NoTrans }
    }

    /// Reads the first input as (…, K, M), for `Xᵀ·Y`.
    pub fn transpose_left(self) -> Self {
        Self { left: Trans, ..self }
    }

    /// Reads the second input as (…, N, K), for `X·Yᵀ`.
    pub fn transpose_right(self) -> Self {
        Self { right: Trans, ..self }
    }

    pub(crate) fn transposing(left: bool, right: bool) -> Self {
        let flag = |is_transposed| if is_transposed { Trans } else { NoTrans };
        Self { left: flag(left), right: flag(right) }
    }

    /// Returns Y if the product is a Linear's, `X·Yᵀ` with one matrix for all rows of X. That of a
    /// tied head is.
    fn linear_weight<'a>(&self, node: Operands<'a>) -> Option<Factor<'a>> {
        if (self.left, self.right) != (NoTrans, Trans) {
            return None;
        }
        match node.input_param(1) {
            Some(param) => (param.shape().len() == 2).then(|| param.factor()),
            None => (node.input(1).shape.len() == 2).then(|| node.input(1).matrix().into()),
        }
    }

    /// Views X, Y and Z as stacks of matrices. When every item shares Y, the rows of all items of X form
    /// one matrix, and the batch is one product.
    fn stacks<'a>(&self, operands: [(&'a Shape, &'a [f32]); 3]) -> [Stack<'a>; 3] {
        let [x, y, z] = operands.map(|(shape, values)| {
            let (batch, dim) = shape.split_at(shape.len() - 2);
            Stack { batch, dim: (dim[0], dim[1]), values }
        });
        if self.left == NoTrans && y.batch.iter().all(|&extent| extent == 1) {
            return [x.folded(), y.folded(), z.folded()];
        }
        [x, y, z]
    }
}

impl Default for MatMul {
    fn default() -> Self {
        Self::new()
    }
}

impl Layer for MatMul {
    basics!("MatMul");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [x, y] = exactly(inputs)?;
        let wrong = |expected| Error::shape("operands", expected, format!("{x} and {y}"));
        let (Some((x_batch, &x_dim)), Some((y_batch, &y_dim))) =
            (x.split_last_chunk(), y.split_last_chunk())
        else {
            return Err(wrong("at least two axes each"));
        };
        let read = |flag, [a, b]: [usize; 2]| if flag == Trans { [b, a] } else { [a, b] };
        let [m, k] = read(self.left, x_dim);
        let [y_rows, n] = read(self.right, y_dim);
        if k != y_rows {
            return Err(wrong("(…, M, K) and (…, K, N) once transposed"));
        }
        if i32::try_from(m.max(n).max(k)).is_err() {
            return Err(wrong("matrices whose sides are below 2³¹"));
        }
        let batch = Shape::broadcast(x_batch, y_batch);
        Shape::joined(&batch.ok_or_else(|| wrong("batch axes that are equal or 1"))?, &[m, n])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        if let Some(weight) = self.linear_weight(pass.node) {
            return Linear::forward_with(pass, weight, None);
        }
        let x = pass.node.input(0);
        let y = pass.node.input(1);
        let z_shape = pass.shape;
        let [x, y, z] = self.stacks([(x.shape, x.values), (y.shape, y.values), (z_shape, &[])]);
        // Z = X·Y
        pass.parallel().multiply_stack(&mut *pass.output, 1, |item, _| {
            Product::new(self.left, self.right, x.read_by(&z, item), y.read_by(&z, item))
        })
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        if let Some(weight) = self.linear_weight(pass.node) {
            return Linear::backward_with(pass, weight, |sinks| sinks.input(1));
        }
        let x = pass.node.input(0);
        let y = pass.node.input(1);
        let parallel = pass.parallel();
        let dz = (pass.output.shape, pass.output_gradient);
        let [x, y, dz] = self.stacks([(x.shape, x.values), (y.shape, y.values), dz]);
        // dX = dZ·Yᵀ
        let dx =
            |item| Product::new(NoTrans, self.right.flipped(), dz.item(item), y.read_by(&dz, item));
        // dY = Xᵀ·dZ
        let dy =
            |item| Product::new(self.left.flipped(), NoTrans, x.read_by(&dz, item), dz.item(item));

        for (index, operand, flag) in [(0, &x, self.left), (1, &y, self.right)] {
            let Some(sink) = pass.sinks.input(index) else { continue };
            // A broadcast operand's gradient is the sum over the items that shared it.
            let spread = operand.spread_over(&dz);
            parallel.multiply_stack(sink, spread.readers(), |own, nth| {
                let item = spread.reader(own, nth);
                let gradient = if index == 0 { dx(item) } else { dy(item) };
                if flag == Trans { gradient.transposed() } else { gradient }
            })?;
        }
        Ok(())
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        self.output_shape(inputs).map_or(0, |z| {
            let k = inputs[0][inputs[0].len() - if self.left == Trans { 2 } else { 1 }];
            (z.elements() as u64).saturating_mul(k as u64)
        })
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::MakesFeatures).values(ValueEffect::MultipliesMatrices)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        let is_linear = self.left == NoTrans && inputs[0].len() > 2 && inputs[1].len() == 2;
        if is_linear { Stepping::Alone } else { Stepping::Mixed }
    }

    fn record(&self) -> Result<Record> {
        Record::new(&MatmulRecord {
            transpose_left: self.left == Trans,
            transpose_right: self.right == Trans,
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let [left, right] = [(0, self.left), (1, self.right)].map(|(index, flag)| match flag {
            Trans => onnx.transposed(node.inputs[index], node.ranks[index]),
            NoTrans => node.inputs[index].to_owned(),
        });
        Ok(onnx.op("MatMul", &[&left, &right]))
    }
}

/// Row-major matrices of one size, one after another.
struct Stack<'a> {
    batch: &'a [usize],
    dim: (usize, usize),
    values: &'a [f32],
}

impl<'a> Stack<'a> {
    fn folded(self) -> Self {
        let rows = self.batch.iter().product::<usize>() * self.dim.0;
        Self { batch: &[], dim: (rows, self.dim.1), ..self }
    }

    fn item(&self, index: usize) -> Matrix<'a> {
        let size = self.dim.0 * self.dim.1;
        Matrix::new(&self.values[index * size..], self.dim)
    }

    fn spread_over(&self, result: &Self) -> Spread<'a> {
        Spread { operand: self.batch, result: result.batch }
    }

    /// Returns the matrix that this item of the result reads.
    #[inline(always)]
    fn read_by(&self, result: &Self, item: usize) -> Matrix<'a> {
        self.item(self.spread_over(result).source(item))
    }
}

record! {
    MatmulRecord("matmul") {
        transpose_left: bool,
        transpose_right: bool,
    } => MatMul::transposing(transpose_left, transpose_right)
}
