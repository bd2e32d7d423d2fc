//! The forms in which a layer's work can be done by its neighbour, or by the trainer.

use crate::blas::{Matrix, MatrixMut, Product};

/// A function of each value alone, which the layer before it can apply while its results are in cache.
pub trait Elementwise: Sync {
    /// Writes the function of `x` to `y` or, without an `x`, applies it to `y` in place.
    fn evaluate(&self, y: &mut [f32], x: Option<&[f32]>);

    /// Tells whether the gradient needs the input, so that training must not overwrite it.
    fn gradient_reads_input(&self) -> bool;
}

impl dyn Elementwise + '_ {
    /// Applies the function to a finished tile, in place unless there is a tile `to` write.
    #[inline]
    pub(crate) fn finish(&self, mut tile: MatrixMut<'_>, to: Option<MatrixMut<'_>>) {
        match to {
            Some(mut to) => to.runs().zip(tile.runs()).for_each(|(y, x)| self.evaluate(y, Some(x))),
            None => tile.runs().for_each(|y| self.evaluate(y, None)),
        }
    }
}

/// The function `(x − mean) · gain + shift`, with three numbers for each channel.
pub trait Normalization: Sync {
    /// Writes each channel's mean, gain and shift.
    fn write(&self, mean: &mut [f32], gain: &mut [f32], shift: &mut [f32]);
}

/// The later layers that a layer computes along with its own, in this order and before any epilogue.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Folds<'a> {
    /// The normalization of each channel.
    pub normalization: Option<&'a dyn Normalization>,
    /// The values to add, which have the shape and the layout of the output.
    pub residual: Option<&'a [f32]>,
}

/// Declares a weight's gradient from the output's gradient and the input, each as rows of features.
pub type WeightGradient = for<'a> fn(Matrix<'a>, Matrix<'a>) -> Product<'a>;
