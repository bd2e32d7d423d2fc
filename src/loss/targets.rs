//! What a batch's outputs should have been.

use ndarray::{ArrayBase, ArrayView2, ArrayViewMut2, Ix2, IxDyn, RawData};

use super::OutputShape;
use crate::array::{Shape, Tuple};
use crate::error::{Error, Result};
use crate::kernels::{ELEMENT_WORK, map_in_place, simd, sum};
use crate::memory::{Buffer, as_matrix};
use crate::threads::Threads;

/// The targets and weights of a batch, with one row for each row of the output.
///
/// The axis of an output's classes gives the columns. That is its last axis, so (B, T, C) has B·T
/// rows, or the channels of a convolution, so (B, C, H, W) has B·H·W rows. Each row has the weight of
/// its example, unless the steps or pixels have their own. [`unfold`](Self::unfold) gives the true
/// shape back.
#[derive(Clone, Copy, Debug)]
pub struct Targets<'a> {
    values: ArrayView2<'a, f32>,
    weights: Option<&'a [f32]>,
    /// The number of rows that share each weight.
    rows_per_weight: usize,
    rows_per_example: usize,
    pub(super) output: OutputShape,
    pub(super) threads: Threads,
}

impl<'a> Targets<'a> {
    /// Takes the targets of all examples in the order of the user's array. If their columns are not
    /// last there, they are moved into `copy`. A built-in loss will use the `threads`.
    pub(crate) fn new(
        output: OutputShape,
        values: &'a [f32],
        weights: Option<&'a [f32]>,
        copy: &'a mut Buffer,
        threads: Threads,
    ) -> Result<Self> {
        let examples = output.shape.examples().0;
        let width = values.len() / examples;
        let rows_per_example = output.rows_per_example();
        if !width.is_multiple_of(rows_per_example) {
            let expected = format!("values for each of an example's {rows_per_example} positions");
            return Err(Error::shape("targets", expected, format!("{width} values")));
        }
        let columns = width / rows_per_example;
        let values = output.as_rows(values, columns, copy, threads)?;
        Ok(Self {
            values: as_matrix(values, (examples * rows_per_example, columns)),
            weights,
            rows_per_weight: rows_per_example,
            rows_per_example,
            output,
            threads,
        })
    }

    /// Replaces the weights of the examples by one for each row.
    pub(crate) fn with_row_weights(self, weights: &'a [f32]) -> Result<Self> {
        if weights.len() != self.values.nrows() {
            let steps = weights.len() / self.output.shape.examples().0;
            let expected =
                format!("an output with {steps} steps, and an axis of classes beside them");
            return Err(Error::shape(
                "targets of different lengths or weights",
                expected,
                Tuple(&self.output.shape),
            ));
        }
        Ok(Self { weights: Some(weights), rows_per_weight: 1, ..self })
    }

    /// Returns the targets. Class indices are one column of whole numbers.
    pub fn values(&self) -> ArrayView2<'a, f32> {
        self.values
    }

    /// Returns the number of columns of the output.
    pub fn output_width(&self) -> usize {
        self.output.classes()
    }

    /// Returns the true shape of the output, with the batch first.
    pub fn output_shape(&self) -> Shape {
        self.output.shape
    }

    /// Gives the output, its gradient or the targets' [`values`](Self::values) the axes of the output's
    /// true shape, without a copy. Labels have the extent 1 on the axis of the classes.
    ///
    /// ```
    /// use gemmnet::loss::{Link, Loss, Targets};
    /// use gemmnet::ndarray::{ArrayView2, ArrayViewMut2};
    ///
    /// /// The square of the error in each example's total.
    /// struct Count;
    ///
    /// impl Loss for Count {
    ///     fn sum(&self, z: ArrayView2<'_, f32>, y: &Targets<'_>, dz: ArrayViewMut2<'_, f32>) -> f64 {
    ///         let errors = &y.unfold(z) - &y.unfold(y.values());
    ///         let mut total = 0.0;
    ///         for (error, mut slopes) in errors.outer_iter().zip(y.unfold(dz).outer_iter_mut()) {
    ///             slopes.fill(2.0 * error.sum());
    ///             total += f64::from(error.sum().powi(2));
    ///         }
    ///         total
    ///     }
    /// }
    /// ```
    ///
    /// # Panics
    /// If `matrix` is not row-major, with a row for each of the targets'.
    pub fn unfold<S: RawData>(&self, matrix: ArrayBase<S, Ix2>) -> ArrayBase<S, IxDyn> {
        let mut extents: Vec<_> = self.output.row_extents().collect();
        let last = extents.len();
        if self.output.class_axis < self.output.shape.len() {
            extents.push(matrix.ncols());
        }
        let mut unfolded = matrix.into_shape_with_order(extents).expect(ROW_MAJOR);
        for axis in (self.output.class_axis..last).rev() {
            unfolded.swap_axes(axis, axis + 1);
        }
        unfolded
    }

    /// Returns the weight of a row. It is 1 unless the data set has weights, and 0 for padding.
    #[inline]
    pub fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row / self.rows_per_weight])
    }

    /// Returns the sum of the weights of all rows.
    pub fn total_weight(&self) -> f64 {
        let sum = |weights: &[f32]| weights.iter().map(|&w| f64::from(w)).sum::<f64>();
        let weighted = |weights| sum(weights) * self.rows_per_weight as f64;
        self.weights.map_or(self.values.nrows() as f64, weighted)
    }

    /// Returns the shape of the targets with the output's axes.
    pub(super) fn true_shape(&self) -> Result<Shape> {
        match self.values.ncols() {
            0 => Err(Error::shape("targets", "at least one column", 0)),
            columns => self.output.with_columns(columns),
        }
    }

    /// Returns any weights, with a shape that broadcasts to the output's.
    pub(super) fn true_weights(&self) -> Result<Option<(Shape, &'a [f32])>> {
        let Some(weights) = self.weights else { return Ok(None) };
        let mut shape = self.output.with_columns(1)?;
        if self.rows_per_weight > 1 {
            shape = (1..shape.len()).try_fold(shape, |shape, axis| shape.with_extent(axis, 1))?;
        }
        Ok(Some((shape, weights)))
    }

    /// Returns the rows and columns of the output, as a loss sees it.
    pub(crate) fn output_dim(&self) -> (usize, usize) {
        (self.values.nrows(), self.output_width())
    }

    pub(crate) fn flat(&self) -> &'a [f32] {
        flat(self.values)
    }

    pub(super) fn check_one_for_each_output(&self) -> Result<()> {
        match self.values.ncols() {
            columns if columns == self.output_width() => Ok(()),
            columns => {
                let expected = format!("{} columns, as the output has", self.output_width());
                Err(Error::shape("targets", expected, columns))
            }
        }
    }

    /// Names the first target that is not `accepted`, by its example and its place in it.
    pub(super) fn check_each(
        &self,
        accepted: impl Fn(f32) -> bool,
        expected: impl std::fmt::Display,
    ) -> Result<()> {
        let values = self.flat();
        // Without an early exit the usual case vectorises.
        if values.iter().fold(true, |all, &value| all & accepted(value)) {
            return Ok(());
        }
        let at = values.iter().position(|&value| !accepted(value)).expect("one is refused");
        // The place is that in the user's array, where the columns may lie on an earlier axis.
        let columns = self.values.ncols();
        let stride = self.output.class_stride();
        let row = at / columns;
        let place = (row / stride * columns + at % columns) * stride + row % stride;
        let width = columns * self.rows_per_example;
        Err(Error::value("targets", (place / width, place % width), expected, values[at]))
    }

    /// Refuses rows that are several distributions side by side, as flattened one-hot steps are. One
    /// softmax over such a row would make the steps compete with each other.
    pub(crate) fn check_not_flattened(&self) -> Result<()> {
        /// Probabilities that were rounded add up to within this of a whole number.
        const ROUNDING: f32 = 0.02;
        let width = self.output_width();
        let holds_several = |row: &[f32]| sum(row) > 2.0 - ROUNDING;
        if self.values.ncols() != width || !self.flat().chunks_exact(width).any(holds_several) {
            return Ok(());
        }
        let is_distribution_or_padding = |block: &[f32]| {
            let total = sum(block);
            total == 0.0 || (total - 1.0).abs() < ROUNDING
        };
        let divides_rows = |&classes: &usize| {
            width.is_multiple_of(classes)
                && self.flat().chunks_exact(classes).all(is_distribution_or_padding)
        };
        let Some(classes) = (2..=width / 2).rev().find(divides_rows) else { return Ok(()) };
        Err(Error::invalid(format!(
            "each row of the targets holds {} distributions, but the loss takes one softmax over the \
             row: give the output a last axis of {classes} classes, which `Trainer` and `Pass::loss` \
             see, or use `BinaryCrossEntropy` for several labels",
            width / classes
        )))
    }

    /// Computes [`Loss::sum`](super::Loss::sum) for a loss that treats each value alone.
    /// `formula(output, target)` gives the loss and its derivative.
    #[inline(always)]
    pub(super) fn sum_each(
        &self,
        output: ArrayView2<'_, f32>,
        gradient: ArrayViewMut2<'_, f32>,
        formula: impl Fn(f32, f32) -> (f32, f32) + Copy + Sync,
    ) -> f64 {
        const BLOCK: usize = 256;
        let (rows, width) = output.dim();
        let output = flat(output);
        let targets = self.flat();
        self.threads.sum_over_rows(
            rows,
            width * 2 * ELEMENT_WORK,
            flat_mut(gradient),
            |rows, gradient| {
                // Unweighted rows form one run, which keeps the vectors full when there is one column.
                let run = self.weights.map_or(gradient.len(), |_| width).max(1);
                let mut total = 0.0;
                let mut losses = [0.0; BLOCK];
                let mut start = rows.start * width;
                for (row, gradient) in rows.zip(gradient.chunks_mut(run)) {
                    let weight = self.weight(row);
                    // Zero times a loss that overflowed would be NaN.
                    if weight == 0.0 {
                        gradient.fill(0.0);
                        start += gradient.len();
                        continue;
                    }
                    for gradient in gradient.chunks_mut(BLOCK) {
                        let known = output[start..].iter().zip(&targets[start..]);
                        let results = losses.iter_mut().zip(gradient.iter_mut());
                        simd!(for ((loss, slope), (&z, &y)) in results.zip(known) {
                            (*loss, *slope) = formula(z, y);
                        });
                        map_in_place(gradient, move |slope| slope * weight);
                        total += f64::from(weight) * f64::from(sum(&losses[..gradient.len()]));
                        start += gradient.len();
                    }
                }
                total
            },
        )
    }
}

/// Checks weights, of which each row has `width`.
pub(crate) fn check_weights(weights: &[f32], width: usize) -> Result<()> {
    weights.iter().position(|weight| !(0.0..=f32::MAX).contains(weight)).map_or(Ok(()), |at| {
        Err(Error::value(
            "weights",
            (at / width, at % width),
            "a finite weight of at least 0",
            weights[at],
        ))
    })
}

const ROW_MAJOR: &str = "a loss is given row-major matrices";

pub(super) fn flat(matrix: ArrayView2<'_, f32>) -> &[f32] {
    matrix.to_slice().expect(ROW_MAJOR)
}

pub(super) fn flat_mut(matrix: ArrayViewMut2<'_, f32>) -> &mut [f32] {
    matrix.into_slice().expect(ROW_MAJOR)
}
